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
    end_gate: 0
    far_keys_as_one: false
    loss: early_end
studies:
  continuum:
    kind: truncation
    corpora:
    - multi30k-de-en
    recipe:
    - plain
    - cured
    seeds:
    - 1
    - 2
    - 3
    percents:
    - 10
    - 50
    - 100
    beams:
    - 1
    - 4
    - 20
    samples: 50
    sample_limit: 300
    exact:
      limit: 100
      budget: 2000
    remedies:
      word-reward:
        kind: beam
        tune_reward:
        - 0.0
        - 0.5
        - 1.0
        - 1.5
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
    exact:
      limit: 300
