name: mode-cured
recipes:
  plain:
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 2048
    adam_betas:
    - 0.9
    - 0.98
    learning_rate: 0.003
    schedule: linear
    warmup_steps: 200
    max_steps: 1800
    check_every: 200
    dev_beam: 1
    keep: last
    max_length: 100
  cured:
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 2048
    adam_betas:
    - 0.9
    - 0.98
    learning_rate: 0.003
    schedule: linear
    warmup_steps: 200
    max_steps: 1800
    check_every: 200
    dev_beam: 1
    keep: last
    max_length: 100
    base: cured
studies:
  mode:
    kind: probe
    corpora:
    - multi30k-de-en
    recipe:
    - plain
    - cured
    plain: plain
    seeds:
    - 1
    - 2
    - 3
    beams:
    - 4
    - 20
    exact:
      limit: 300
    explain:
      limit: 300
    remedies:
      word-reward:
        kind: beam
        tune_reward:
        - 0.0
        - 0.5
        - 1.0
        - 1.5
      least-length:
        kind: by-length
        least_length:
        - 0.945
        - -3
        overrun: 1
  continuum:
    kind: truncation
    corpora:
    - multi30k-de-en
    recipe: plain
    percents:
    - 10
    - 50
    - 100
    beams:
    - 4
    samples: 50
    sample_limit: 300
    exact:
      limit: 300
    explain:
      limit: 300
  smoothing:
    kind: truncation
    corpora:
    - multi30k-de-en
    recipe: plain
    percents:
    - 100
    beams:
    - 4
    samples: 50
    sample_limit: 300
    exact:
      limit: 300
    explain:
      limit: 300
    label_smoothing:
    - 0.0
    - 0.1
