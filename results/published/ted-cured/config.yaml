name: ted-cured
corpora:
  ted-de-en:
    base: iwslt17-de-en
    merges: 4000
    train:
      limit: 20000
      source: data/train-20k.de
      target: data/train-20k.en
    test:
      sets:
      - tst2010
      iwslt: data/de-en
    dev:
      iwslt: data/de-en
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
    max_epochs: 6
    check_every: null
    dev_beam: 1
    keep: last
    max_length: 200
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
    max_epochs: 6
    check_every: null
    dev_beam: 1
    keep: last
    max_length: 200
    base: cured
studies:
  talks:
    kind: probe
    corpora:
    - ted-de-en
    recipe:
    - plain
    - cured
    plain: plain
    seeds:
    - 1
    - 2
    - 3
    beams:
    - 1
    - 4
    exact:
      limit: 300
      budget: 2000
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
        - 0.939
        - -3
        overrun: 1
