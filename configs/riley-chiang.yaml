# Riley & Chiang 2022 at full size: 2 language pairs x 11 prefixes x 2 smoothings x 3 seeds.
# Where the paper is silent, it follows the authors' code; docs/method.md explains each setting.
name: riley-chiang

recipes:
  without-tears-authors: {base: without-tears, sort_by: source}

studies:
  continuum:
    kind: truncation
    corpora: [iwslt17-de-en, iwslt17-zh-en]
    recipe: without-tears-authors
    percents: [0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
    label_smoothing: [0.0, 0.1]
    seeds: [1, 2, 3]
    beams: [1, 2, 3, 4, 5, 10, 20]
    samples: 1000
    max_length: 300  # the paper's cap

resources:
  train: {threads: 2, mem_mb: 16000, runtime: 1440}
  decode: {threads: 2, mem_mb: 16000, runtime: 1440}
