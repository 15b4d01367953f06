# Each rule's work is in src/lengthlab/stages/.


# Compute nodes often have no network, so this runs on the submitting host.
rule fetch:
    output:
        f"{OUT}/pretrained/{{job}}/origin.json",
    log:
        f"{OUT}/logs/fetch/{{job}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: DEMAND.download.threads
    resources:
        mem_mb=DEMAND.download.mem_mb,
        runtime=DEMAND.download.runtime,
        gpu=0,
    shell:
        JOB_COMMAND


use rule read as train with:
    input:
        needs("models"),
        unchecked_views,
    output:
        multiext(f"{OUT}/models/{{job}}/", "weights.safetensors", "model.json"),
    log:
        f"{OUT}/logs/train/{{job}}.log",
    threads: DEMAND.train.threads
    resources:
        mem_mb=DEMAND.train.mem_mb,
        runtime=DEMAND.train.runtime,
        gpu=GPU,


use rule read as decode with:
    input:
        needs("decodes"),
    output:
        f"{OUT}/decodes/{{job}}/outputs.npz",
    log:
        f"{OUT}/logs/decode/{{job}}.log",
    threads: DEMAND.decode.threads
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=gpus_for("decodes"),


# With `decode_shards`, these jobs do the decoding, and the rule above puts their outputs together.
use rule read as decode_shard with:
    input:
        needs("shards"),
    output:
        f"{OUT}/shards/{{job}}/shard.json",
    log:
        f"{OUT}/logs/decode_shard/{{job}}.log",
    threads: DEMAND.decode.threads
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=gpus_for("shards"),


# It follows the example sentences' references through a model, for the report.
use rule read as story with:
    input:
        needs("stories"),
    output:
        f"{OUT}/stories/{{job}}/story.json",
    log:
        f"{OUT}/logs/story/{{job}}.log",
    threads: DEMAND.decode.threads
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=0,


use rule read as score with:
    input:
        needs("scores"),
    output:
        f"{OUT}/scores/{{job}}/statistics.npz",
    log:
        f"{OUT}/logs/score/{{job}}.log",
    threads: DEMAND.score.threads
    resources:
        mem_mb=DEMAND.score.mem_mb,
        runtime=DEMAND.score.runtime,
        gpu=0,


# It tries remedies for a probed model's faults, and writes the settings to deploy.
use rule read as advise with:
    input:
        needs("advice"),
    output:
        f"{OUT}/advice/{{job}}/advice.json",
    log:
        f"{OUT}/logs/advise/{{job}}.log",
    threads: DEMAND.decode.threads
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=gpus_for("advice"),


# A model or decode that is finished under another name is copied, on the submitting host.
ruleorder: reuse_model > train
ruleorder: reuse_decode > decode


rule reuse_model:
    output:
        multiext(f"{OUT}/models/{{job}}/", "weights.safetensors", "model.json"),
    log:
        f"{OUT}/logs/reuse_model/{{job}}.log",
    wildcard_constraints:
        job=RUN.reused("models"),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB_COMMAND


rule reuse_decode:
    output:
        f"{OUT}/decodes/{{job}}/outputs.npz",
    log:
        f"{OUT}/logs/reuse_decode/{{job}}.log",
    wildcard_constraints:
        job=RUN.reused("decodes"),
    localrule: True
    conda:
        ENVIRONMENT
    shell:
        JOB_COMMAND
