# The quick run: both papers in miniature, on generated data, offline, in minutes.
# Edit anything and run again; only what the edit affects is redone.
# docs/config.md lists every key, and configs/ holds the studies on real text.

name: quick  # outputs go to results/quick/
run: [continuum, editing]  # the studies to build

# Your own corpus goes here. Then name it in a study's `corpora`, and drop the `truth` baseline.
# corpora:
#   talks:
#     source: de
#     target: en
#     merges: 4000
#     train: {source: data/train.de, target: data/train.en}
#     dev: {source: data/dev.de, target: data/dev.en}
#     test: {source: data/test.de, target: data/test.en}

# A recipe is a model's shape and how it is trained. Each paper's recipe serves as a base.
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
    adam_betas: [0.9, 0.98]
    learning_rate: 5.0e-3
    schedule: linear
    warmup_steps: 100
    max_epochs: 3
    check_every: null  # after each epoch
    dev_metric: perplexity
    max_length: 50
  fast-editor:
    base: fairseq
    dim: 128
    ff_dim: 512
    layers: 1
    dropout: 0.1
    batch_tokens: 2048
    learning_rate: 3.0e-3
    warmup_steps: 100
    max_epochs: 3
    dev_metric: perplexity
    keep: last
    stop_rule: compete  # with so few outputs, fairseq's rule can stop before the right one ends
    max_length: 50

studies:
  # Riley & Chiang: keep the first s% of each source, from free generation to translation.
  continuum:
    kind: truncation
    corpora: [generated]  # a generated language pair, whose true probabilities are known
    recipe: miniature
    percents: [0, 20, 60, 100]
    label_smoothing: [0.0, 0.1]
    seeds: [1]
    beams: [1, 4, 20]
    samples: 50  # for each test sentence
    exact: {limit: 50, budget: 3000}  # the most probable output, for the first 50 test sentences
    baselines: [truth]  # run the same decoders on the true distribution
  # Variš & Bojar: learn to edit strings of 11 to 15 digits, and test on shorter and longer ones.
  editing:
    kind: editing
    corpora: [copy]  # also push, pop, shift, unshift, reverse and all
    recipe: fast-editor
