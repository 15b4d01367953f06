# corpus -> view -> model -> decode -> scores -> tables, figures and report
#
# Each job makes one folder, results/<name>/<stage>/<label>_<fingerprint>/. The fingerprint
# covers every setting and every byte of input that the content depends on. A folder that
# exists is therefore current, and undoing an edit brings its results back.


# A config with its own name and studies stands alone. Any other amends the quick run's.
if not {"name", "studies"} <= set(config):

    configfile: "config.yaml" if Path("config.yaml").exists() else workflow.source_path("config.yaml")


include: "workflow/rules/common.smk"
include: "workflow/rules/corpus.smk"
include: "workflow/rules/experiments.smk"
include: "workflow/rules/summaries.smk"


rule all:
    default_target: True
    input:
        rules.tabulate.output,
        rules.plot.output,
        rules.report.output,
        made("pretrained", "models", "decodes", "scores"),


# Partial targets. With the markers, they too put outdated tables and figures out of sight.
rule corpora:
    input:
        made("corpora", "views", "overlap"),
        MARKERS,


rule models:
    input:
        made("models", "pretrained"),
        MARKERS,


rule scores:
    input:
        made("scores"),
        MARKERS,
