rule train:
    input:
        needs("models"),
    output:
        multiext(f"{OUT}/models/{{job}}/", "weights.safetensors", "model.json"),
    log:
        f"{OUT}/logs/train/{{job}}.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.train.threads
    resources:
        mem_mb=DEMAND.train.mem_mb,
        runtime=DEMAND.train.runtime,
        gpu=GPU,
    script:
        "../scripts/job.py"
