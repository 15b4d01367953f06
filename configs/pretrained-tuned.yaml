# Does pretraining protect against either fault? t5-small is fine-tuned on Multi30k en-de, and our
# small model is trained from scratch on the same pairs.
name: pretrained-tuned

corpora:
  captions:
    base: multi30k-en-de
    merges: 3000
    train: {limit: 12000}  # few enough for t5-small to see each pair on a CPU
    dev: {limit: 200}

recipes:
  t5-small:
    pretrained: google-t5/t5-small
    prompt: "translate English to German: {source}"
    max_length: 100
  t5-tuned:
    base: t5-small
    batch_tokens: 512
    learning_rate: 3.0e-4
    schedule: linear
    warmup_steps: 20
    max_epochs: 1
    check_every: 100
    keep: last
  small:
    dim: 128
    ff_dim: 512
    layers: 2
    heads: 4
    dropout: 0.1
    attention_dropout: 0
    ff_dropout: 0
    word_dropout: 0
    batch_tokens: 2048
    adam_betas: [0.9, 0.98]
    learning_rate: 3.0e-3
    schedule: linear
    warmup_steps: 200
    max_steps: 1200
    check_every: 100
    dev_metric: perplexity
    keep: last
    max_length: 100

studies:
  continuum:
    kind: truncation
    corpora: [captions]
    recipe: [t5-tuned, small]
    percents: [10, 50, 100]
    beams: [1, 4, 10]
    samples: 10
    sample_limit: 200
    exact: {limit: 50, budget: 500}
  lengths:
    kind: buckets
    corpora: [captions]
    recipe: [t5-tuned, small]
    experiments: [target]
    edges: [14, 19, 30]  # in pieces; they split the corpus about evenly
    equal_tokens: true
    bucket_training: {max_steps: 500}
  untuned:
    kind: probe
    lead: beam-4
    corpora: [captions]
    recipe: t5-small
    beams: [4]
