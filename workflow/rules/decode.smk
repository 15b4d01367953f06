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
rule decode_shard:
    input:
        needs("shards"),
    output:
        f"{OUT}/shards/{{job}}/shard.json",
    log:
        f"{OUT}/logs/decode_shard/{{job}}.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.decode.threads
    resources:
        mem_mb=DEMAND.decode.mem_mb,
        runtime=DEMAND.decode.runtime,
        gpu=gpus_for("shards"),
    script:
        "../scripts/job.py"
