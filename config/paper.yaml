# The authors' full scale: snakemake --cores 2 --configfile config/paper.yaml
keep_samples: false  # The samples would take 7 GB.

datasets:
  equities:
    copies: {flip: {start: 0, stop: 0.49, step: 0.01}, step: 200, trials: 1000}

experiments:
  figure1:
    sizes: {start: 1000, stop: 100000, count: 20}
    trials: 1000
  error_map:
    flip: {start: 0, stop: 0.45, step: 0.01}
    sizes: {start: 1000, stop: 100000, step: 1000}
    trials: 100
  noise_cost: {trials: 400}
  node_cost: {nodes: [4, 8, 16, 32, 64, 128], trials: 1000}
  hard_family: {trials: 1000}

directed:
  directed_trials: {sizes: [100, 400, 1600, 6400, 25600], systems: 20}
  directed_recording: {systems: 40}
