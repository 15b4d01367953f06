# Is the mode a good translation? Multi30k de-en, with and without the cures.
name: mode-cured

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
    max_steps: 1800
    check_every: 200
    dev_beam: 1
    keep: last
    max_length: 100
  cured: {<<: *small, base: cured}

studies:
  mode:
    kind: probe
    corpora: [multi30k-de-en]
    recipe: [plain, cured]
    plain: plain
    seeds: [1, 2, 3]
    beams: [4, 20]
    exact: {limit: 300}
    explain: {limit: 300}
    remedies:
      word-reward: {kind: beam, tune_reward: [0.0, 0.5, 1.0, 1.5]}
      # The gate's cheap rival: no output ends before the gate would open. The training targets
      # have 0.945 pieces for each of the sources'.
      least-length: {kind: by-length, least_length: [0.945, -3], overrun: 1}
  # Why the plain model's mode is short, as it sees less of the source, and with label smoothing.
  continuum: &explained
    kind: truncation
    corpora: [multi30k-de-en]
    recipe: plain
    percents: [10, 50, 100]
    beams: [4]
    samples: 50
    sample_limit: 300
    exact: {limit: 300}
    explain: {limit: 300}
  smoothing: {<<: *explained, percents: [100], label_smoothing: [0.0, 0.1]}
