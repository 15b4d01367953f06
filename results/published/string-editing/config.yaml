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
  editor-compete:
    base: editor
    stop_rule: compete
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
  stop-rule:
    kind: editing
    corpora:
    - all
    recipe: editor-compete
    beams:
    - 4
corpora:
  copy:
    base: copy
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
  push:
    base: push
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
  pop:
    base: pop
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
  shift:
    base: shift
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
  unshift:
    base: unshift
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
  reverse:
    base: reverse
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
  all:
    base: all
    pad_outputs: 8
    train:
      leading_one: true
    dev:
      leading_one: true
    test:
      leading_one: true
