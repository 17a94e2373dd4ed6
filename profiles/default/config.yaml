# Snakemake loads this profile automatically, because profiles/ is next to the Snakefile.
rerun-incomplete: true  # After a crash, rerun the jobs that were in progress.
nolock: true            # The Snakefile holds its own lock, which is released when its process exits.
scheduler: greedy       # Optimizing the job order takes longer than most jobs.
show-failed-logs: true
