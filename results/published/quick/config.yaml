name: quick
run:
- continuum
- editing
recipes:
  miniature:
    base: without-tears
    dim: 64
    ff_dim: 128
    layers: 1
    heads: 4
    dropout: 0
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 1024
    adam_betas:
    - 0.9
    - 0.98
    learning_rate: 0.005
    schedule: linear
    warmup_steps: 100
    max_epochs: 3
    check_every: null
    dev_metric: perplexity
    max_length: 50
  fast-editor:
    base: fairseq
    dim: 128
    ff_dim: 512
    layers: 1
    dropout: 0.1
    batch_tokens: 2048
    learning_rate: 0.003
    warmup_steps: 100
    max_epochs: 3
    dev_metric: perplexity
    keep: last
    stop_rule: compete
    max_length: 50
studies:
  continuum:
    kind: truncation
    corpora:
    - generated
    recipe: miniature
    percents:
    - 0
    - 20
    - 60
    - 100
    label_smoothing:
    - 0.0
    - 0.1
    seeds:
    - 1
    beams:
    - 1
    - 4
    - 20
    samples: 50
    exact:
      limit: 50
      budget: 3000
    baselines:
    - truth
  editing:
    kind: editing
    corpora:
    - copy
    recipe: fast-editor
