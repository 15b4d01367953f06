# A model or decode that is finished under another name is copied, on the submitting host.


ruleorder: reuse_model > train
ruleorder: reuse_decode > decode


rule reuse_model:
    output:
        multiext(f"{OUT}/models/{{job}}/", "weights.safetensors", "model.json"),
    log:
        f"{OUT}/logs/reuse_model/{{job}}.log",
    wildcard_constraints:
        job=RUN.reused("models"),
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../scripts/job.py"


rule reuse_decode:
    output:
        f"{OUT}/decodes/{{job}}/outputs.npz",
    log:
        f"{OUT}/logs/reuse_decode/{{job}}.log",
    wildcard_constraints:
        job=RUN.reused("decodes"),
    localrule: True
    conda:
        ENVIRONMENT
    script:
        "../scripts/job.py"
