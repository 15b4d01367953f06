name: pretrained
corpora:
  ted-en-de:
    base: iwslt17-de-en
    source: en
    target: de
    test:
      iwslt: data/de-en
      sets:
      - tst2010
      limit: 320
recipes:
  t5-small:
    pretrained: google-t5/t5-small
    prompt: 'translate English to German: {source}'
studies:
  probe:
    kind: probe
    corpora:
    - ted-en-de
    recipe: t5-small
    joins:
    - 1
    - 2
    - 4
    - 8
    - 16
    samples: 10
    sample_limit: 40
    exact:
      limit: 40
      budget: 500
    remedies:
      split:
        kind: beam
        split: true
