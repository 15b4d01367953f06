# A plug-in of each kind, on two test sets. It uses generated data, and runs offline:
#   snakemake --cores 2 --configfile configs/ideas.yaml
name: ideas
plugins: [configs/ideas.py, configs/training_ideas.py]

corpora:
  language:
    base: generated
    tests:  # each is decoded by the same models, and reported apart
      first: {generated: 200, seed: 3}
      second: {generated: 200, seed: 4}

recipes:
  plain:
    dim: 64
    ff_dim: 128
    layers: 1
    dropout: 0
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 1024
    learning_rate: 5.0e-3
    schedule: linear
    warmup_steps: 100
    max_epochs: 2
    dev_metric: perplexity
    max_length: 50
  focal: {base: plain, loss: {kind: focal, gamma: 2}}

studies:
  check:
    kind: probe
    corpora: [language]
    recipe: [plain, focal]
    views: [full, backwards]
    beams: [4]
    samples: 20
    remedies:
      patient: {kind: patient_greedy, ratio: 1.0}
    measures: [cut_short]
