name: positions
recipes:
  sinusoid:
    base: fairseq
    dim: 128
    ff_dim: 512
    layers: 1
    dropout: 0.1
    batch_tokens: 2048
    learning_rate: 0.003
    warmup_steps: 100
    max_epochs: 3
    dev_metric: perplexity
    keep: last
    stop_rule: compete
    max_length: 50
  relative:
    base: sinusoid
    positions: relative
  rotary:
    base: sinusoid
    positions: rotary
  alibi:
    base: sinusoid
    positions: alibi
studies:
  positions:
    kind: editing
    corpora:
    - copy
    - reverse
    recipe:
    - sinusoid
    - relative
    - rotary
    - alibi
    seeds:
    - 1
    - 2
    - 3
