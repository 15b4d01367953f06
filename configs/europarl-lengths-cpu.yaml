# Amends europarl-lengths.yaml with a model that trains on a CPU, in a few core-hours.
#   snakemake --cores 8 --configfile configs/europarl-lengths.yaml configs/europarl-lengths-cpu.yaml
corpora:
  europarl:
    merges: 4000
    test: {limit: 4000}

recipes:
  brief-fairseq:
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    batch_tokens: 1024
    learning_rate: 2.0e-3
    warmup_steps: 300
    max_steps: 9000
    check_every: 1000

studies:
  lengths:
    bucket_training: {max_steps: 4000}
