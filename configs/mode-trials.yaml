# Amends mode-cured.yaml, to choose the early-end penalty's weight with one seed on the dev set:
#   snakemake --cores 8 --configfile configs/mode-cured.yaml configs/mode-trials.yaml
name: mode-trials
run: [penalty]

corpora:
  multi30k-de-en: {base: multi30k-de-en, test: dev}

recipes:
  no-penalty: {base: cured, loss: cross_entropy}
  penalty-0.02: {base: cured, loss: {kind: early_end, weight: 0.02}}
  penalty-0.05: {base: cured, loss: {kind: early_end, weight: 0.05}}
  # Unit-length embeddings bound the logits, which might make a heavy penalty hard to meet.
  separate-0.2:
    base: cured
    loss: {kind: early_end, weight: 0.2}
    embeddings: separate
    init: xavier

studies:
  penalty:
    kind: probe
    corpora: [multi30k-de-en]
    recipe: [plain, no-penalty, penalty-0.02, penalty-0.05, separate-0.2]
    plain: plain
    beams: [4]
    exact: {limit: 100, budget: 2000}
    examples: []
