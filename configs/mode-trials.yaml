# Amends mode-cured.yaml, to try one seed at s = 100 on the dev set:
#   snakemake --cores 8 --configfile configs/mode-cured.yaml configs/mode-trials.yaml
name: mode-trials
run: [pair]

corpora:
  multi30k-de-en: {base: multi30k-de-en, test: dev}

studies:
  pair:
    kind: probe
    corpora: [multi30k-de-en]
    recipe: [plain, cured]
    plain: plain
    beams: [4, 20]
    exact: {limit: 300}
    remedies:
      word-reward: {kind: beam, tune_reward: [0.0, 0.5, 1.0, 1.5]}
    examples: []
