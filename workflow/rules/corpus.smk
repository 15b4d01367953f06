# Each rule's work is in src/lengthlab/stages/.
ARRAYS = ("source.values", "source.offsets", "target.values", "target.offsets")


# Compute nodes often have no network, so this runs on the submitting host.
rule download:
    output:
        "results/downloads/{job}/settings.json",
    log:
        f"{OUT}/logs/download/{{job}}.log",
    localrule: True
    conda:
        ENVIRONMENT
    threads: DEMAND.download.threads
    resources:
        mem_mb=DEMAND.download.mem_mb,
        runtime=DEMAND.download.runtime,
        gpu=0,
    shell:
        JOB_COMMAND


rule read:
    input:
        needs("text"),
    output:
        f"{OUT}/text/{{job}}/pairs.tsv",
    log:
        f"{OUT}/logs/read/{{job}}.log",
    conda:
        ENVIRONMENT
    threads: DEMAND.prepare.threads
    resources:
        mem_mb=DEMAND.prepare.mem_mb,
        runtime=DEMAND.prepare.runtime,
        gpu=0,
    shell:
        JOB_COMMAND


# Drops copies, empty and over-long pairs from the training text, and cuts it into shards.
use rule read as clean with:
    input:
        needs("cleaned"),
    output:
        f"{OUT}/cleaned/{{job}}/counts.json",
    log:
        f"{OUT}/logs/clean/{{job}}.log",


use rule read as tokenise with:
    input:
        needs("tokenised"),
    output:
        multiext(f"{OUT}/tokenised/{{job}}/", "words.tsv", "source.counts", "target.counts"),
    log:
        f"{OUT}/logs/tokenise/{{job}}.log",


use rule read as learn_bpe with:
    input:
        needs("subwords"),
    output:
        f"{OUT}/subwords/{{job}}/vocabulary.json",
    log:
        f"{OUT}/logs/learn_bpe/{{job}}.log",


use rule read as learn_spacing with:
    input:
        needs("spacing"),
    output:
        f"{OUT}/spacing/{{job}}/spacing.json",
    log:
        f"{OUT}/logs/learn_spacing/{{job}}.log",


use rule read as encode with:
    input:
        needs("encoded"),
    output:
        multiext(f"{OUT}/encoded/{{job}}/", *ARRAYS),
    log:
        f"{OUT}/logs/encode/{{job}}.log",


use rule read as gather with:
    input:
        needs("corpora"),
    output:
        multiext(f"{OUT}/corpora/{{job}}/", *ARRAYS, "summary.json"),
    log:
        f"{OUT}/logs/gather/{{job}}.log",


# Truncates, buckets, joins or tags the training split.
use rule read as view with:
    input:
        needs("views"),
    output:
        multiext(f"{OUT}/views/{{job}}/", *ARRAYS, "summary.json"),
    log:
        f"{OUT}/logs/view/{{job}}.log",


use rule read as find_overlap with:
    input:
        needs("overlap"),
    output:
        f"{OUT}/overlap/{{job}}/overlap.json",
    log:
        f"{OUT}/logs/find_overlap/{{job}}.log",
