# Amends lengths-cured.yaml, to try other rates and leave out ingredients, with one bucket and one
# seed on the dev set:
#   snakemake --cores 8 --configfile configs/lengths-cured.yaml configs/lengths-trials.yaml
name: lengths-trials
run: [ingredients]

corpora:
  multi30k-en-cs: {base: multi30k-en-cs, test: dev}

recipes:
  plain: {max_steps: 800}
  cured: {max_steps: 800}
  plain-0.0015: {base: plain, learning_rate: 0.0015}
  plain-0.006: {base: plain, learning_rate: 0.006}
  cured-0.0015: {base: cured, learning_rate: 0.0015}
  cured-0.006: {base: cured, learning_rate: 0.006}
  sinusoids: {base: cured, positions: sinusoid}
  no-source-bias: {base: cured, source_bias: none}
  no-countdown: {base: cured, countdown: false}
  no-window: {base: cured, window: null}
  noise-4: {base: cured, countdown_noise: 4}

studies:
  ingredients:
    kind: probe
    corpora: [multi30k-en-cs]
    views: [target-11-14]
    recipe:
      [plain, plain-0.0015, plain-0.006, cured, cured-0.0015, cured-0.006,
       sinusoids, no-source-bias, no-countdown, no-window, noise-4]
    beams: [4]
    edges: [9, 12, 15]  # in words of the source
    examples: []
