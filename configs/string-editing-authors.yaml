# Amends string-editing.yaml, to follow the authors' code where the paper is silent:
#   snakemake --cores 8 --configfile configs/string-editing.yaml configs/string-editing-authors.yaml
# docs/method.md explains each setting.
corpora:
  copy: &authors
    base: copy
    pad_outputs: 8
    train: {leading_one: true}
    dev: {leading_one: true}
    test: {leading_one: true}
  push: {<<: *authors, base: push}
  pop: {<<: *authors, base: pop}
  shift: {<<: *authors, base: shift}
  unshift: {<<: *authors, base: unshift}
  reverse: {<<: *authors, base: reverse}
  all: {<<: *authors, base: all}
