# Table 2 of Variš & Bojar 2021, at the paper's settings.
name: string-editing

recipes:
  editor:
    base: fairseq
    dim: 128
    ff_dim: 512
    layers: 1
    heads: 8
    max_epochs: 100
    dev_metric: perplexity
    keep: last

studies:
  editing:
    kind: editing
    corpora: [copy, push, pop, shift, unshift, reverse, all]
    recipe: editor
    beams: [1, 4]  # greedy search shows what the stop rule costs; see docs/method.md
    max_length: 200  # the authors' cap
