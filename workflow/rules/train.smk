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
    script:
        "../scripts/job.py"


rule train:
    input:
        needs("models"),
        unchecked_views,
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
