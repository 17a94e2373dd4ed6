# snakemake --profile profiles/slurm
# Needs snakemake-executor-plugin-slurm, and a directory and environment that all nodes share.
executor: slurm
jobs: 100
latency-wait: 60
# squeue suits a cluster without accounting. With accounting, delete this line and set your account.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 5
# default-resources:
#   slurm_account: my-account
#   slurm_partition: short
