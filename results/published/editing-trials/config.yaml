name: editing-trials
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
    learning_rate: 0.01
  plain-0.0015:
    base: plain
    learning_rate: 0.0015
  plain-0.003:
    base: plain
    learning_rate: 0.003
  plain-0.006:
    base: plain
    learning_rate: 0.006
  cured-0.005:
    base: cured
    learning_rate: 0.005
  cured-0.01:
    base: cured
    learning_rate: 0.01
  cured-0.02:
    base: cured
    learning_rate: 0.02
  with-sinusoids:
    base: cured
    positions: sinusoid
  no-source-bias:
    base: cured
    source_bias: none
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
    - 28-32
    - 56-60
  rates:
    kind: editing
    corpora:
    - push
    - reverse
    recipe:
    - plain-0.0015
    - plain-0.003
    - plain-0.006
    - cured-0.005
    - cured-0.01
    - cured-0.02
    test_buckets:
    - 0-10
    - 56-60
    examples: []
  ingredients:
    kind: editing
    corpora:
    - push
    - reverse
    recipe:
    - with-sinusoids
    - no-source-bias
    test_buckets:
    - 0-10
    - 56-60
    examples: []
  mixture:
    kind: editing
    corpora:
    - all
    recipe:
    - plain
    - cured
    test_buckets:
    - 0-10
    - 56-60
    examples: []
  rival:
    kind: editing
    corpora:
    - push
    - reverse
    recipe: plain-0.003
    test_buckets:
    - 0-10
    - 56-60
    examples: []
    remedies:
      reward-1:
        kind: beam
        word_reward: 1
      reward-4:
        kind: beam
        word_reward: 4
run:
- rates
- ingredients
- mixture
- rival
corpora:
  push:
    base: push
    test:
      split: dev
      test_size: 300
  reverse:
    base: reverse
    test:
      split: dev
      test_size: 300
  all:
    base: all
    test:
      split: dev
      test_size: 300
