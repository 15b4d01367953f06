# A cure on 20,000 TED pairs, where none of its settings was tuned.
name: ted-cured

corpora:
  ted-de-en:
    base: iwslt17-de-en
    merges: 4000
    train: {limit: 20000}
    test: {sets: [tst2010]}

recipes:
  plain: &small
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 2048
    adam_betas: [0.9, 0.98]
    learning_rate: 3.0e-3
    schedule: linear
    warmup_steps: 200
    max_epochs: 6
    check_every: null  # after each epoch
    dev_beam: 1
    keep: last
    max_length: 200
  cured: {<<: *small, base: cured}

studies:
  talks:
    kind: probe
    corpora: [ted-de-en]
    recipe: [plain, cured]
    plain: plain
    seeds: [1, 2, 3]
    beams: [1, 4]
    exact: {limit: 300, budget: 2000}  # for a cured model, the default budget is very slow
    explain: {limit: 300}
    remedies:
      word-reward: {kind: beam, tune_reward: [0.0, 0.5, 1.0, 1.5]}
      # The gate's cheap rival. The training targets have 0.939 pieces for each of the sources'.
      least-length: {kind: by-length, least_length: [0.939, -3], overrun: 1}
