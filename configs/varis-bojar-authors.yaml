# Amends varis-bojar.yaml, to follow the authors' code where the paper is silent:
#   snakemake --cores 8 --configfile configs/varis-bojar.yaml configs/varis-bojar-authors.yaml
# docs/method.md explains each setting.
corpora:
  czeng20-en-cs: {base: czeng20-en-cs, pad_outputs: 8, normalise_references: true}

recipes:
  fairseq-authors:
    base: fairseq
    dev_metric: sacrebleu
    dev_beam: 5
    dev_length_cap: [1.2, 10]
    keep: last

studies:
  lengths:
    recipe: fairseq-authors
    tuning_optimiser: kept
