# The truncation study on Multi30k de-en, at laptop size.
name: multi30k

recipes:
  small:
    base: without-tears
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 2048
    adam_betas: [0.9, 0.98]
    learning_rate: 3.0e-3
    schedule: linear
    warmup_steps: 200
    max_epochs: 8
    check_every: null  # after each epoch
    dev_metric: perplexity
    max_length: 100

studies:
  continuum:
    kind: truncation
    corpora: [multi30k-de-en]
    recipe: small
    percents: [0, 10, 30, 50, 70, 100]
    label_smoothing: [0.0, 0.1]
    seeds: [1, 2]
    beams: [1, 2, 3, 4, 5, 10, 20]
    samples: 200
