# Does a model trained on one range of lengths follow its input's length? Multi30k en-cs.
name: lengths-cured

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
  # With the penalty for ending early, and without the two newest ingredients.
  cured: {<<: *small, base: cured, loss: early_end, end_gate: 0, far_keys_as_one: false}

studies:
  lengths:
    kind: buckets
    corpora: [multi30k-en-cs]
    recipe: [plain, cured]
    plain: plain
    seeds: [1, 2, 3]
    experiments: [target]
    edges: [10, 14, 18, 26]  # in pieces; they split the corpus about evenly
    # Of three rates, this one gave both recipes their best dev BLEU.
    bucket_training: {max_steps: 800, learning_rate: 6.0e-3}
    remedies:
      # Models of long buckets write too much, so the rival may also choose a negative reward.
      word-reward: {kind: beam, tune_reward: [-2.0, -1.0, -0.5, 0.0, 0.5, 1.0, 1.5, 2.0]}
