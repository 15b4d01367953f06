# Amends editing-cured.yaml, to try rates and leave out ingredients on dev strings:
#   snakemake --cores 8 --configfile configs/editing-cured.yaml configs/editing-trials.yaml
name: editing-trials
run: [rates, ingredients, mixture, rival]

corpora:
  # With a leading 1, the test set would use up the strings of up to 10 digits.
  push: &dev
    base: push
    pad_outputs: 1
    train: {leading_one: false}
    dev: {leading_one: false}
    test: {leading_one: false, split: dev, test_size: 300}
  reverse: {<<: *dev, base: reverse}
  all: {<<: *dev, base: all}

recipes:
  plain-0.0015: {base: plain, learning_rate: 1.5e-3}
  plain-0.003: {base: plain, learning_rate: 3.0e-3}
  plain-0.006: {base: plain, learning_rate: 6.0e-3}
  cured-0.005: {base: cured, learning_rate: 5.0e-3}
  cured-0.01: {base: cured, learning_rate: 1.0e-2}
  cured-0.02: {base: cured, learning_rate: 2.0e-2}
  with-sinusoids: {base: cured, positions: sinusoid}
  no-source-bias: {base: cured, source_bias: none}

studies:
  rates: &trial
    kind: editing
    corpora: [push, reverse]
    recipe: [plain-0.0015, plain-0.003, plain-0.006, cured-0.005, cured-0.01, cured-0.02]
    test_buckets: [0-10, 56-60]
    examples: []
  ingredients:
    <<: *trial
    recipe: [with-sinusoids, no-source-bias]
  mixture:  # Do the chosen rates suit all six tasks in one model?
    <<: *trial
    corpora: [all]
    recipe: [plain, cured]
  rival:  # Does a word reward carry a plain model to other lengths?
    <<: *trial
    recipe: plain-0.003
    remedies:
      reward-1: {kind: beam, word_reward: 1}
      reward-4: {kind: beam, word_reward: 4}
