"""The commands `status` and `clean`, which look at a run from outside Snakemake."""
