"""The Snakemake study: its config, the description of its jobs, and the stages that they run."""
