rule decode:
    input:
        needs("decodes"),
    output:
        f"{OUT}/decodes/{{job}}/outputs.npz",
    log:
        f"{OUT}/logs/decode/{{job}}.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.decode.threads
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=gpus_for("decodes"),
    script:
        "../scripts/job.py"


# With `decode_shards`, these jobs do the decoding, and the rule above puts their outputs together.
use rule decode as decode_shard with:
    input:
        needs("shards"),
    output:
        f"{OUT}/shards/{{job}}/shard.json",
    log:
        f"{OUT}/logs/decode_shard/{{job}}.log",
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=gpus_for("shards"),


# It follows the example sentences' references through a model, for the report.
use rule decode as story with:
    input:
        needs("stories"),
    output:
        f"{OUT}/stories/{{job}}/story.json",
    log:
        f"{OUT}/logs/story/{{job}}.log",
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=0,
