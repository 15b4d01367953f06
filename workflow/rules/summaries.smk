# Each rule's work is in src/lengthlab/summaries/.


rule make_tables:
    input:
        inputs_of(TABLES),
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
    shell:
        JOB_COMMAND


use rule make_tables as draw_figures with:
    input:
        inputs_of(FIGURES),
    output:
        directory(FIGURES.path),
    log:
        f"{OUT}/logs/draw_figures.log",


use rule make_tables as write_report with:
    input:
        inputs_of(REPORT),
    output:
        directory(REPORT.path),
    log:
        f"{OUT}/logs/write_report.log",


# These rules copy the fingerprinted summaries to the names that users open.


localrules:
    retire,
    tabulate,
    plot,
    report,


# It runs first, and moves aside the copies that belong to other settings.
rule retire:
    input:
        before_marker,
    output:
        f"{OUT}/.state/current/{{summary}}",
    log:
        f"{OUT}/logs/retire/{{summary}}.log",
    priority: 1
    conda:
        ENVIRONMENT
    shell:
        JOB_COMMAND


use rule retire as tabulate with:
    input:
        TABLES.path,
        TABLES.marker,
    output:
        report(f"{OUT}/scores.csv", category="Tables"),
        report(f"{OUT}/claims.csv", category="Tables"),
        report(
            directory(f"{OUT}/tables"),
            patterns=["{study}/{table}.csv"],
            category="Tables",
            subcategory="{study}",
        ),
        f"{OUT}/manifest.json",
    log:
        f"{OUT}/logs/tabulate.log",


use rule retire as plot with:
    input:
        FIGURES.path,
        FIGURES.marker,
        rules.tabulate.output,
    output:
        report(
            directory(f"{OUT}/figures"),
            patterns=["{study}/{figure}.png"],
            category="Figures",
            subcategory="{study}",
        ),
    log:
        f"{OUT}/logs/plot.log",


use rule retire as report with:
    input:
        REPORT.path,
        REPORT.marker,
        rules.plot.output,
    output:
        report(f"{OUT}/report.html", category="Report"),
        f"{OUT}/provenance.json",
    log:
        f"{OUT}/logs/report.log",


# Not part of `all`: a small copy of the results, fit to commit. It holds the config from the
# frozen plan, which is new in each run, so even a folder that came with a clone is made again.
use rule make_tables as publish with:
    input:
        rules.tabulate.output,
        rules.plot.output,
        rules.report.output,
        RUN.plan_file,
    output:
        directory(PLAN.published),
    log:
        f"{OUT}/logs/publish.log",
    threads: 1
