# The truncation study on Europarl fr-en, with models of the paper's size. It needs a GPU.
#
# Put the six files below in data/europarl/, with a sentence on each line. Ours are the European
# Parliament's proceedings (Koehn 2005) as aligned by Laali & Kosseim 2017: the text of each
# ParallelChunk in xml-files/ep-08-*.xml and ep-09-*.xml of github.com/mjlaali/Europarl-ConcoDisco,
# at commit 1a18432425a6. The split is ours, so no published score compares: the files were shuffled,
# and dealt whole to dev (900 pairs), test (8,000) and train (206,000). Pairs with an empty side, or
# with one side over twice as long as the other, are left out. No source sentence of dev or test
# stands anywhere else.
name: europarl
jobs_per_gpu: 3

corpora:
  europarl-fr-en:
    source: fr
    target: en
    merges: 12000
    shards: 12
    train: {source: data/europarl/train.fr.xz, target: data/europarl/train.en.xz}
    dev: {source: data/europarl/dev.fr.xz, target: data/europarl/dev.en.xz}
    test: {source: data/europarl/test.fr.xz, target: data/europarl/test.en.xz, limit: 1000}

recipes:
  # The paper's model, on a schedule that takes minutes.
  brief:
    base: without-tears
    dropout: 0.2
    attention_dropout: 0.1
    ff_dropout: 0.1
    word_dropout: 0
    batch_tokens: 8192
    max_pieces: 150
    adam_betas: [0.9, 0.98]
    learning_rate: 1.0e-3
    schedule: linear
    warmup_steps: 800
    max_steps: 5000
    dev_metric: perplexity

studies:
  continuum:
    kind: truncation
    corpora: [europarl-fr-en]
    recipe: brief
    percents: [10, 50, 100]
    label_smoothing: [0.0, 0.1]
    beams: [1, 4, 20]
    samples: 100
