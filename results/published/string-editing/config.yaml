name: string-editing
recipes:
  editor:
    base: fairseq
    dim: 128
    ff_dim: 512
    layers: 1
    heads: 8
    max_epochs: 100
    patience: null
    dev_metric: perplexity
    keep: last
studies:
  editing:
    kind: editing
    corpora:
    - copy
    - push
    - pop
    - shift
    - unshift
    - reverse
    - all
    recipe: editor
    beams:
    - 1
    - 4
    task_epochs:
      all: 17
