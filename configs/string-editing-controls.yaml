# Amends string-editing.yaml with a control, which trains nothing more:
#   snakemake --cores 8 --configfile configs/string-editing{,-authors,-controls}.yaml
studies:
  stop-rule:  # a short output can be the model's fault or the search's; here only the search differs
    kind: editing
    corpora: [all]
    recipe: editor
    beams: [4]
    remedies: {compete: {kind: beam, size: 4, stop_rule: compete}}
