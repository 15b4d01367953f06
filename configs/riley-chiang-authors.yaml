# Amends riley-chiang.yaml, to follow the authors' code where the paper is silent:
#   snakemake --cores 8 --configfile configs/riley-chiang.yaml configs/riley-chiang-authors.yaml
# docs/method.md explains each setting.
recipes:
  without-tears-authors: {base: without-tears, sort_by: source}

studies:
  continuum:
    recipe: without-tears-authors
