# Variš & Bojar's target buckets and joined sentences on Europarl fr-en, with models of the
# paper's size. It needs a GPU; without one, follow it with europarl-lengths-cpu.yaml.
name: europarl-lengths
jobs_per_gpu: 3

corpora:
  europarl:
    base: europarl-fr-en

recipes:
  # The paper's model, on a schedule that takes minutes.
  brief-fairseq:
    base: fairseq
    dropout: 0.2
    batch_tokens: 4096
    max_pieces: 150
    learning_rate: 5.0e-4
    schedule: linear
    warmup_steps: 800
    max_steps: 10000
    check_every: 500
    dev_metric: perplexity
    keep: last

studies:
  lengths:
    kind: buckets
    corpora: [europarl]
    recipe: brief-fairseq
    seeds: [1, 2]
    experiments: [target, joined]
    shortest: 11  # there is too little text in shorter sentences
    edges: [20, 30, 40, 50, 60]
    equal_tokens: true
    join_from: [20, 30]
    join_to: 60
    bucket_training: {max_steps: 4000}
