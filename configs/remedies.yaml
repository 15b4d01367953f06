# Amends multi30k.yaml with exact search and the remedies:
#   snakemake --cores 8 --configfile configs/multi30k.yaml configs/remedies.yaml
studies:
  continuum:
    exact: {limit: 200}
    remedies:
      fairseq-penalty: {kind: beam, length_penalty: 1.0}
      gnmt-penalty: {kind: beam, length_penalty: 0.6, penalty_form: gnmt}
      word-reward: {kind: beam, tune_reward: [0.0, 0.5, 1.0, 1.5]}
      block-3: {kind: beam, block_ngrams: 3}
      temperature-0.7: {kind: sample, temperature: 0.7}
      top-k-10: {kind: sample, top_k: 10}
      top-p-0.9: {kind: sample, top_p: 0.9}
      epsilon-0.02: {kind: sample, epsilon: 0.02}
      mbr: {kind: mbr, count: 32, epsilon: 0.02}
