name: multi30k-lengths
recipes:
  small-fairseq:
    base: fairseq
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    batch_tokens: 2048
    learning_rate: 0.002
    schedule: linear
    warmup_steps: 200
    max_steps: 2000
    patience: null
    check_every: 400
    dev_metric: perplexity
    keep: last
    max_length: 100
studies:
  lengths:
    kind: buckets
    corpora:
    - multi30k-en-cs
    recipe: small-fairseq
    edges:
    - 10
    - 14
    - 18
    - 26
    join_from:
    - 10
    - 14
    join_to: 26
    bucket_training:
      max_steps: 800
    tuning:
      max_epochs: 5
    seeds:
    - 1
    - 2
    - 3
  equal:
    kind: buckets
    corpora:
    - multi30k-en-cs
    recipe: small-fairseq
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
    equal_tokens: true
    bucket_training:
      max_steps: 800
