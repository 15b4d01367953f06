# Riley & Chiang's truncation study on Europarl fr-en, with models of the paper's size. It needs a GPU.
name: europarl
jobs_per_gpu: 3

corpora:
  europarl-fr-en:
    base: europarl-fr-en
    test: {limit: 1000}

recipes:
  # The paper's model, on a schedule that takes minutes.
  brief:
    base: without-tears
    dropout: 0.2
    attention_dropout: 0.1
    ff_dropout: 0.1
    word_dropout: 0
    batch_tokens: 8192
    max_pieces: 150
    adam_betas: [0.9, 0.98]
    learning_rate: 1.0e-3
    schedule: linear
    warmup_steps: 800
    max_steps: 5000
    dev_metric: perplexity

studies:
  continuum:
    kind: truncation
    corpora: [europarl-fr-en]
    recipe: brief
    percents: [10, 50, 100]
    label_smoothing: [0.0, 0.1]
    seeds: [1, 2]
    samples: 100
    explain: {limit: 300}
