# The translation experiments of Variš & Bojar 2021 at full size.
# CzEng needs a personal login: set CZENG_USER and CZENG_PASSWORD, or name your own copy:
#   corpora: {czeng20-en-cs: {base: czeng20-en-cs, train: {czeng: data/czeng20-train.gz}}}
name: varis-bojar

studies:
  lengths:
    kind: buckets
    corpora: [czeng20-en-cs]
    recipe: fairseq
    edges: [10, 20, 30, 40, 50, 60, 70, 80]
    join_from: [10, 20, 30]
    join_to: 60
    tuning: {max_epochs: 30}

resources:
  train: {threads: 2, mem_mb: 16000, runtime: 1440}
  decode: {threads: 2, mem_mb: 16000, runtime: 1440}
