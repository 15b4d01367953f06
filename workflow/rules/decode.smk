rule decode:
    input:
        needs_until_finished("decodes"),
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
        gpu=decode_gpus,
    script:
        "../scripts/job.py"
