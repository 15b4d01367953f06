name: editing-cured
corpora:
  copy:
    base: copy
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
  push:
    base: push
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
  pop:
    base: pop
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
  shift:
    base: shift
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
  unshift:
    base: unshift
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
  reverse:
    base: reverse
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
  all:
    base: all
    train:
      seed: 1
    dev:
      seed: 1
    test:
      seed: 1
      max_digits: 20000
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
    adam_betas:
    - 0.9
    - 0.98
    precision: float32
    learning_rate: 0.003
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
    first_keys_apart: 3
    learning_rate: 0.01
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
    recipe:
    - plain
    - cured
    plain: plain
    seeds:
    - 1
    - 2
    - 3
    test_buckets:
    - 56-60
    - 196-200
    - 996-1000
    max_length: 1010
