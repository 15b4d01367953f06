name: lengths-trials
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
    max_steps: 800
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
    max_steps: 800
    check_every: 200
    dev_beam: 1
    keep: last
    max_length: 100
    base: cured
  plain-0.0015:
    base: plain
    learning_rate: 0.0015
  plain-0.006:
    base: plain
    learning_rate: 0.006
  cured-0.0015:
    base: cured
    learning_rate: 0.0015
  cured-0.006:
    base: cured
    learning_rate: 0.006
  sinusoids:
    base: cured
    positions: sinusoid
  no-source-bias:
    base: cured
    source_bias: none
  no-countdown:
    base: cured
    countdown: false
  no-window:
    base: cured
    window: null
  noise-4:
    base: cured
    countdown_noise: 4
studies:
  lengths:
    kind: buckets
    corpora:
    - multi30k-en-cs
    recipe:
    - plain
    - cured
    plain: plain
    seeds:
    - 1
    - 2
    - 3
    experiments:
    - target
    edges:
    - 10
    - 14
    - 18
    - 26
    bucket_training:
      max_steps: 800
    remedies:
      word-reward:
        kind: beam
        tune_reward:
        - 0.0
        - 0.5
        - 1.0
        - 1.5
  ingredients:
    kind: probe
    corpora:
    - multi30k-en-cs
    views:
    - target-11-14
    recipe:
    - plain
    - plain-0.0015
    - plain-0.006
    - cured
    - cured-0.0015
    - cured-0.006
    - sinusoids
    - no-source-bias
    - no-countdown
    - no-window
    - noise-4
    beams:
    - 4
    edges:
    - 9
    - 12
    - 15
    examples: []
run:
- ingredients
corpora:
  multi30k-en-cs:
    base: multi30k-en-cs
    test: dev
