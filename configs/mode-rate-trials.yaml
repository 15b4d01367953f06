# Amends mode-cured.yaml, to try both recipes at half their rate, with one seed on the dev set:
#   snakemake --cores 8 --configfile configs/mode-cured.yaml configs/mode-rate-trials.yaml
name: mode-rate-trials
run: [rates]

corpora:
  multi30k-de-en: {base: multi30k-de-en, test: dev}

recipes:
  plain-0.0015: {base: plain, learning_rate: 1.5e-3}
  cured-0.0015: {base: cured, learning_rate: 1.5e-3}

studies:
  rates:
    kind: probe
    corpora: [multi30k-de-en]
    recipe: [plain, cured, plain-0.0015, cured-0.0015]
    beams: [4]
    examples: []
