name: multi30k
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
    adam_betas:
    - 0.9
    - 0.98
    learning_rate: 0.003
    schedule: linear
    warmup_steps: 200
    max_epochs: 8
    check_every: null
    dev_metric: perplexity
    max_length: 100
studies:
  continuum:
    kind: truncation
    corpora:
    - multi30k-de-en
    recipe: small
    percents:
    - 0
    - 10
    - 30
    - 50
    - 70
    - 100
    label_smoothing:
    - 0.0
    - 0.1
    seeds:
    - 1
    - 2
    beams:
    - 1
    - 2
    - 3
    - 4
    - 5
    - 10
    - 20
    samples: 200
    exact:
      limit: 200
    remedies:
      fairseq-penalty:
        kind: beam
        length_penalty: 1.0
      gnmt-penalty:
        kind: beam
        length_penalty: 0.6
        penalty_form: gnmt
      word-reward:
        kind: beam
        tune_reward:
        - 0.0
        - 0.5
        - 1.0
        - 1.5
      block-3:
        kind: beam
        block_ngrams: 3
      temperature-0.7:
        kind: sample
        temperature: 0.7
      top-k-10:
        kind: sample
        top_k: 10
      top-p-0.9:
        kind: sample
        top_p: 0.9
      epsilon-0.02:
        kind: sample
        epsilon: 0.02
      mbr:
        kind: mbr
        count: 32
        epsilon: 0.02
plots:
  dpi: 150
