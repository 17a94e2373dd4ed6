# A small study with an entry in every section, for the drills.
run: [equities, chains, processes]
shard_trials: 100
experiments:
  chains: {model: [ising, gaussian], shape: chain, nodes: 20, flip: 0.1, sizes: [200, 800], methods: [refined]}
directed:
  processes: {processes: 6, steps: 16, sizes: [300], systems: 4}
