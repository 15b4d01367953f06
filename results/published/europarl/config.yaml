name: europarl
jobs_per_gpu: 6
corpora:
  europarl-fr-en:
    source: fr
    target: en
    merges: 12000
    shards: 12
    train:
      source: data/europarl/train.fr.xz
      target: data/europarl/train.en.xz
    dev:
      source: data/europarl/dev.fr.xz
      target: data/europarl/dev.en.xz
    test:
      source: data/europarl/test.fr.xz
      target: data/europarl/test.en.xz
      limit: 1000
recipes:
  brief:
    base: without-tears
    dropout: 0.2
    attention_dropout: 0.1
    ff_dropout: 0.1
    word_dropout: 0
    batch_tokens: 8192
    max_pieces: 150
    adam_betas:
    - 0.9
    - 0.98
    learning_rate: 0.001
    schedule: linear
    warmup_steps: 800
    max_steps: 5000
    dev_metric: perplexity
studies:
  continuum:
    kind: truncation
    corpora:
    - europarl-fr-en
    recipe: brief
    percents:
    - 10
    - 50
    - 100
    label_smoothing:
    - 0.0
    - 0.1
    beams:
    - 1
    - 4
    - 20
    samples: 100
