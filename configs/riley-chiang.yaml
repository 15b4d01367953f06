# Riley & Chiang 2022 at full size: 2 language pairs x 11 prefixes x 2 smoothings x 3 seeds.
name: riley-chiang

studies:
  continuum:
    kind: truncation
    corpora: [iwslt17-de-en, iwslt17-zh-en]
    recipe: without-tears
    percents: [0, 10, 20, 30, 40, 50, 60, 70, 80, 90, 100]
    label_smoothing: [0.0, 0.1]
    seeds: [1, 2, 3]
    beams: [1, 2, 3, 4, 5, 10, 20]
    samples: 1000

resources:
  train: {threads: 2, mem_mb: 16000, runtime: 1440}
  decode: {threads: 2, mem_mb: 16000, runtime: 1440}
