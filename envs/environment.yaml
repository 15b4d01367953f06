# For `--sdm conda`. Snakemake copies this file away, so it repeats requirements.txt.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - fastchrf==0.2.1
      - filelock==4.7.0
      - jinja2==3.1.6
      - matplotlib==3.11.2
      - numpy==2.4.6
      - pandas==3.1.2
      - pooch==1.9.0
      - pydantic==2.14.4
      - pyyaml==6.0.5
      - requests==2.34.2
      - rich==15.0.0
      - rjieba==0.2.2
      - sacrebleu==2.6.0
      - sacremoses==0.2.0
      - safetensors==0.8.0
      - seaborn==0.13.2
      - sentencepiece==0.2.3
      - sentencex==1.0.32
      - snakemake==9.27.2
      - subword-nmt==0.3.8
      - torch==2.13.0
      - transformers==5.27.1
      - typer==0.29.5
