rule tabulate:
    input:
        as_inputs(PLAN.results),
        if_outdated("tabulate"),
    output:
        report(f"{OUT}/scores.csv", category="Tables"),
        report(f"{OUT}/claims.csv", category="Tables"),
        report(
            directory(f"{OUT}/tables"),
            patterns=["{study}/{table}.csv"],
            category="Tables",
            subcategory="{study}",
        ),
    log:
        f"{OUT}/logs/tabulate.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.report.threads
    resources:
        mem_mb=DEMAND.report.mem_mb,
        runtime=DEMAND.report.runtime,
        gpu=0,
    script:
        "../scripts/job.py"


rule plot:
    input:
        rules.tabulate.output,
        if_outdated("plot"),
    output:
        report(
            directory(f"{OUT}/figures"),
            patterns=["{study}/{figure}.png"],
            category="Figures",
            subcategory="{study}",
        ),
    log:
        f"{OUT}/logs/plot.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.report.threads
    resources:
        mem_mb=DEMAND.report.mem_mb,
        runtime=DEMAND.report.runtime,
        gpu=0,
    script:
        "../scripts/job.py"


rule report:
    input:
        rules.tabulate.output,
        rules.plot.output,
        if_outdated("report"),
    output:
        report(f"{OUT}/report.html", category="Report"),
        f"{OUT}/provenance.json",
    log:
        f"{OUT}/logs/report.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.report.threads
    resources:
        mem_mb=DEMAND.report.mem_mb,
        runtime=DEMAND.report.runtime,
        gpu=0,
    script:
        "../scripts/job.py"


# Not part of `all`: a small copy of the results, fit to commit.
rule publish:
    input:
        rules.tabulate.output,
        rules.plot.output,
        rules.report.output,
        if_outdated("publish"),
    output:
        directory(PLAN.published),
    log:
        f"{OUT}/logs/publish.log",
    conda:
        ENVIRONMENT
    threads: 1
    resources:
        mem_mb=DEMAND.report.mem_mb,
        runtime=DEMAND.report.runtime,
        gpu=0,
    script:
        "../scripts/job.py"
