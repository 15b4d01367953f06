name: europarl-lengths
jobs_per_gpu: 3
corpora:
  europarl:
    base: europarl-fr-en
    merges: 4000
    test:
      limit: 4000
      source: data/europarl/test.fr.xz
      target: data/europarl/test.en.xz
    train:
      source: data/europarl/train.fr.xz
      target: data/europarl/train.en.xz
    dev:
      source: data/europarl/dev.fr.xz
      target: data/europarl/dev.en.xz
recipes:
  brief-fairseq:
    base: fairseq
    dropout: 0.1
    batch_tokens: 1024
    max_pieces: 150
    learning_rate: 0.002
    schedule: linear
    warmup_steps: 300
    max_steps: 9000
    check_every: 1000
    dev_metric: perplexity
    keep: last
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
studies:
  lengths:
    kind: buckets
    corpora:
    - europarl
    recipe: brief-fairseq
    seeds:
    - 1
    - 2
    experiments:
    - target
    - joined
    shortest: 11
    edges:
    - 20
    - 30
    - 40
    - 50
    - 60
    equal_tokens: true
    join_from:
    - 20
    - 30
    join_to: 60
    bucket_training:
      max_steps: 4000
