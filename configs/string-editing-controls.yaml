# Amends string-editing.yaml with a control. Add it once that run has finished, and its model is copied:
#   snakemake --cores 8 --configfile configs/string-editing{,-controls}.yaml
recipes:
  # A short output can be the model's fault or the search's. Here only the search differs.
  editor-compete: {base: editor, stop_rule: compete}

studies:
  stop-rule:
    kind: editing
    corpora: [all]
    recipe: editor-compete
    beams: [4]
    max_length: 200
