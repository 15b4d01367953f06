# Snakemake applies this profile unasked.

# Paths hold a fingerprint of their settings. The other triggers could only retrain needlessly,
# say after an upgrade touches a script.
rerun-triggers: [mtime]
# A killed job is simply run again; training resumes from its checkpoint.
rerun-incomplete: true
# The default scheduler solves an integer program for each job, which costs more than many take.
scheduler: greedy
# Each job's block goes to the log file alone. `quiet` would hide it there too, and in a dry run.
logger: [lengthlab]
