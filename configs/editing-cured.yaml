# String editing at lengths up to 60, with sinusoids and with distance biases in their place.
# Each recipe's rate was the best of three on dev.
name: editing-cured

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
    learning_rate: 1.0e-2

studies:
  editing:
    kind: editing
    corpora: [copy, push, pop, shift, unshift, reverse, all]
    recipe: [plain, cured]
    plain: plain
    seeds: [1, 2, 3]
    test_buckets: [28-32, 56-60]
