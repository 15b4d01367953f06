# snakemake --profile profiles/slurm, after: pip install snakemake-executor-plugin-slurm
executor: slurm
jobs: 200
# Each rule's threads are granted in full, whatever the submitting host has.
cores: 1000
local-cores: 2
# Training or decoding that hit its time limit, or was cancelled or preempted, resumes.
retries: 3
keep-going: true
latency-wait: 60
# On a cluster with no accounting database, this spares you sacct's complaints.
# slurm-status-command: squeue

default-resources:
  # slurm_account: my-account
  # slurm_partition: cpu
  # clusters: north
  mem_mb: 4000
  runtime: 240

# Threads, memory and time come from `resources` in the config; these lines override them.
set-resources:
  train:
    # slurm_partition: gpu
    # gpu_model: a100
    slurm_extra: "'--signal=USR1@120'"
  # decode:
  #   slurm_partition: gpu
  # decode_shard:
  #   slurm_partition: gpu
