rule score:
    input:
        needs("scores"),
    output:
        f"{OUT}/scores/{{job}}/statistics.npz",
    log:
        f"{OUT}/logs/score/{{job}}.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.score.threads
    resources:
        mem_mb=DEMAND.score.mem_mb,
        runtime=DEMAND.score.runtime,
        gpu=0,
    script:
        "../scripts/job.py"
