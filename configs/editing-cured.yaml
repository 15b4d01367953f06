# String editing at lengths up to 1,000, with sinusoids and with distance biases in their place.
name: editing-cured

# The settings were chosen on the strings of seed 0, so these are others.
corpora:
  copy: &strings
    base: copy
    train: {seed: 1}
    dev: {seed: 1}
    test: {seed: 1, max_digits: 20000}  # 20 strings of the longest bucket
  push: {<<: *strings, base: push}
  pop: {<<: *strings, base: pop}
  shift: {<<: *strings, base: shift}
  unshift: {<<: *strings, base: unshift}
  reverse: {<<: *strings, base: reverse}
  all: {<<: *strings, base: all}

recipes:
  plain:
    base: without-tears
    dim: 64
    ff_dim: 256
    layers: 1
    heads: 4
    embeddings: separate
    init: xavier
    dropout: 0.1
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 1024
    adam_betas: [0.9, 0.98]
    precision: float32
    learning_rate: 3.0e-3
    schedule: linear
    warmup_steps: 100
    max_epochs: 3
    check_every: 250
    dev_metric: perplexity
    keep: last
    max_length: 80
  cured:
    base: plain
    positions: distance
    source_bias: both-ends
    far_keys_as_one: true
    first_keys_apart: 3  # the task, its argument and the bar
    learning_rate: 1.0e-2  # Each recipe's rate was the best of three on dev.

studies:
  editing:
    kind: editing
    corpora: [copy, push, pop, shift, unshift, reverse, all]
    recipe: [plain, cured]
    plain: plain
    seeds: [1, 2, 3]
    test_buckets: [56-60, 196-200, 996-1000]
    max_length: 1010
