rule make_tables:
    input:
        as_inputs(TABLES.needs()),
    output:
        directory(TABLES.path),
    log:
        f"{OUT}/logs/make_tables.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.report.threads
    resources:
        mem_mb=DEMAND.report.mem_mb,
        runtime=DEMAND.report.runtime,
        gpu=0,
    script:
        "../scripts/job.py"


use rule make_tables as draw_figures with:
    input:
        as_inputs(FIGURES.needs()),
    output:
        directory(FIGURES.path),
    log:
        f"{OUT}/logs/draw_figures.log",


use rule make_tables as write_report with:
    input:
        as_inputs(REPORT.needs()),
    output:
        directory(REPORT.path),
    log:
        f"{OUT}/logs/write_report.log",
