# The truncation study on the first 20,000 pairs of IWSLT 2017 de-en, at laptop size.
name: ted

corpora:
  ted-de-en:
    base: iwslt17-de-en
    merges: 4000
    train: {limit: 20000}
    test: {sets: [tst2010]}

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
    max_epochs: 6
    check_every: null  # after each epoch
    dev_metric: perplexity
    max_length: 200

studies:
  continuum:
    kind: truncation
    corpora: [ted-de-en]
    recipe: small
    percents: [10, 50, 100]
    samples: 100
