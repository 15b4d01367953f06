# Amends multi30k-lengths.yaml with two controls: more seeds, and target buckets of equal size.
#   snakemake --cores 8 --configfile configs/multi30k-lengths.yaml configs/multi30k-lengths-controls.yaml
studies:
  lengths:
    seeds: [1, 2, 3]
  equal:  # a bucket's model can win by its length or by its number of pairs; here only length differs
    kind: buckets
    corpora: [multi30k-en-cs]
    recipe: small-fairseq
    seeds: [1, 2, 3]
    experiments: [target]
    edges: [10, 14, 18, 26]
    equal_tokens: true
    bucket_training: {max_steps: 800}
