name: pretrained
corpora:
  ted-en-de:
    base: iwslt17-de-en
    source: en
    target: de
    test:
      sets:
      - tst2010
      limit: 208
      iwslt: data/de-en
  news-en-de:
    source: en
    target: de
    test:
      source:
        url: https://raw.githubusercontent.com/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128/newstest2019-src.eng.txt
        checksum: sha256:389e8f5796c66db4f646dfad33e1ec622d74767af5ef112b42a1f2cd814df3cc
      target:
        url: https://raw.githubusercontent.com/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128/newstest2019-ref.deu.txt
        checksum: sha256:259d7406a07b63e6b5b9c4a22fb76b85e2578a3fa0a4e541a50f4f7348e5c1b2
      limit: 208
  news-repeated:
    source: en
    target: en
    test:
      source:
        url: https://raw.githubusercontent.com/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128/newstest2019-src.eng.txt
        checksum: sha256:389e8f5796c66db4f646dfad33e1ec622d74767af5ef112b42a1f2cd814df3cc
      target:
        url: https://raw.githubusercontent.com/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128/newstest2019-src.eng.txt
        checksum: sha256:389e8f5796c66db4f646dfad33e1ec622d74767af5ef112b42a1f2cd814df3cc
      limit: 208
  news-continued:
    source: en
    target: en
    test:
      source:
        url: https://raw.githubusercontent.com/MicrosoftTranslator/NTREX/8561f6a622db9edad1217683e5c83daefd8bb2bf/NTREX-128/newstest2019-src.eng.txt
        checksum: sha256:389e8f5796c66db4f646dfad33e1ec622d74767af5ef112b42a1f2cd814df3cc
      limit: 208
recipes:
  t5-small:
    pretrained: google-t5/t5-small
    prompt: 'translate English to German: {source}'
  flan-t5-base:
    pretrained: google/flan-t5-base
    prompt: 'translate English to German: {source}'
  smollm2:
    pretrained: HuggingFaceTB/SmolLM2-135M-Instruct
    prompt: Repeat the following text exactly, and write nothing else.\n\n{source}
  gpt2:
    pretrained: openai-community/gpt2
    prompt: '{source}'
studies:
  t5:
    kind: probe
    lead: beam-4
    corpora:
    - ted-en-de
    - news-en-de
    recipe: t5-small
    joins:
    - 1
    - 2
    - 4
    - 16
    samples: 10
    sample_limit: 40
    exact:
      limit: 40
      budget: 500
    explain:
      limit: 40
    remedies:
      split:
        kind: beam
        split: true
  flan:
    kind: probe
    lead: beam-4
    corpora:
    - ted-en-de
    - news-en-de
    recipe: flan-t5-base
    joins:
    - 1
    - 2
    - 16
    full_grid: false
  repeat:
    kind: probe
    lead: beam-4
    corpora:
    - news-repeated
    recipe: smollm2
    joins:
    - 1
    - 2
    - 4
    - 16
    full_grid: false
    samples: 5
    sample_limit: 20
  continue:
    kind: probe
    lead: beam-4
    corpora:
    - news-continued
    recipe: gpt2
    max_length: 100
    samples: 1
    exact:
      limit: 20
      budget: 100
