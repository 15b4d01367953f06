# The translation experiments of Variš & Bojar 2021 at full size.
# CzEng needs a personal login: set CZENG_USER and CZENG_PASSWORD, or name your own copy:
#   corpora: {czeng20-en-cs: {base: czeng20-en-cs, train: {czeng: data/czeng20-train.gz}}}
# Where the paper is silent, it follows the authors' code; docs/method.md explains each setting.
name: varis-bojar

recipes:
  fairseq-authors:
    base: fairseq
    dev_metric: sacrebleu
    dev_beam: 5
    dev_length_cap: [1.2, 10]
    keep: last

studies:
  lengths:
    kind: buckets
    corpora: [czeng20-en-cs]
    recipe: fairseq-authors
    edges: [10, 20, 30, 40, 50, 60, 70, 80]
    join_from: [10, 20, 30]
    join_to: 60
    tuning: {max_epochs: 30}
    tuning_optimiser: kept
    max_length: 200  # the authors' cap

resources:
  train: {threads: 2, mem_mb: 16000, runtime: 1440}
  decode: {threads: 2, mem_mb: 16000, runtime: 1440}
