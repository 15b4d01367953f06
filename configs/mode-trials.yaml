# Amends mode-cured.yaml, to choose the cure's settings with one seed on the dev set:
#   snakemake --cores 8 --configfile configs/mode-cured.yaml configs/mode-trials.yaml
name: mode-trials
run: [settings, rates]

corpora:
  multi30k-de-en: {base: multi30k-de-en, test: dev}

recipes:
  no-penalty: {base: cured, loss: cross_entropy}
  penalty-0.02: {base: cured, loss: {kind: early_end, weight: 0.02}}
  # Unit-length embeddings bound the logits, which might make a heavy penalty hard to meet.
  separate-0.2:
    base: cured
    loss: {kind: early_end, weight: 0.2}
    embeddings: separate
    init: xavier
  noise-3-penalty-0.1: {base: cured, countdown_noise: 3, loss: {kind: early_end, weight: 0.1}}
  noise-4: {base: cured, countdown_noise: 4}
  no-countdown: {base: cured, countdown: false}
  plain-0.006: {base: plain, learning_rate: 6.0e-3}
  cured-0.006: {base: cured, learning_rate: 6.0e-3}

studies:
  settings: &trial
    kind: probe
    corpora: [multi30k-de-en]
    recipe: [plain, cured, no-penalty, penalty-0.02, separate-0.2,
             noise-3-penalty-0.1, noise-4, no-countdown]
    plain: plain
    beams: [4]
    exact: {limit: 100, budget: 2000}
    examples: []
  rates:
    <<: *trial
    recipe: [plain-0.006, cured-0.006]
    plain: plain-0.006
