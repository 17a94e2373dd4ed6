# The default study. workflow/schemas/config.schema.yaml describes every key.
# Your own file, given with --configfile, is merged over this one.
run:
  - equities
  - equities_returns
  - equities_factors
  - equities_directed
  - penguins
  - penguins_graph
  - survey
  - figure1
  - error_map
  - noise_cost
  - node_cost
  - hard_family
  - privacy_cost
  - directed_trials
  - directed_recording

figures:
  format: [png, pdf]  # Or svg.
  dpi: 150
  # size: [7, 4]  # In inches. By default, it depends on the panels or the tree.

datasets:
  equities:
    title: Ten shares' trends
    caption: Daily up/down trends of ten US shares, 2003-2022; these are not the authors' series.
    path: data/equities.csv
    transform: trend
    labels: data/equities_sectors.csv
    copies: {trials: 200, method: correlation}
  equities_returns:
    title: What lies behind the shares
    caption: The same shares' daily returns, with hidden nodes for what they share.
    path: data/equities.csv
    transform: returns
    method: latent
    labels: data/equities_sectors.csv
    windows: {size: 126, step: 21, shuffles: 1}
    copies: false
  equities_factors:
    title: The shares without the market
    caption: The same returns, with one hidden factor. The edges are the dependence that remains.
    path: data/equities.csv
    transform: returns
    factor_count: 1
    bootstrap: 50
    labels: data/equities_sectors.csv
  equities_directed:
    title: Which share leads
    caption: Does one share's trend help to predict another's on later days?
    path: data/equities.csv
    transform: trend
    directed: true
    structure: tree
  penguins:
    title: Palmer penguins
    caption: Continuous and nominal variables of 344 penguins at Palmer Station (Gorman, Williams and Fraser 2014).
    path: data/penguins.csv
    plan: true
    copies: false
  penguins_graph:
    title: The penguins' graph
    caption: The same table, with an edge for each pair that is dependent given all other columns.
    path: data/penguins.csv
    structure: graph
    bootstrap: 100
  survey:
    title: A private survey
    caption: A simulated survey in which a quarter of the answers are flipped for privacy.
    path: results/inputs/survey/samples.csv  # Created by workflow/rules/datasets/survey.smk.
    truth: results/inputs/survey/true_edges.csv
    noise: 0.25

experiments:
  figure1:
    title: Error against samples
    caption: The paper's Figure 1, for both families at equivalent noise.
    model: [ising, gaussian]
    shape: authors
    nodes: 100
    flip: [0, 0.1, 0.2]
    sizes: {start: 1000, stop: 100000, count: 12}
    trials: 100
    methods: [correlation]
  error_map:
    title: Error over noise and samples
    caption: The tree of Figure 1.
    shape: authors
    nodes: 100
    flip: {start: 0, stop: 0.3, step: 0.05}
    sizes: {start: 5000, stop: 100000, step: 5000}
    trials: 60
    methods: [correlation]
    figures: [map]
  noise_cost:
    title: The cost of noise
    caption: A random tree with every correlation 0.8.
    model: [ising, gaussian]
    nodes: 30
    flip: [0, 0.1, 0.2, 0.3]
    sizes: {start: 40, stop: 50000, count: 17}
    trials: 100
    methods: [chow-liu, refined]
    figures: [noise, methods]
  node_cost:
    title: The cost of more nodes
    caption: Chains with every correlation 0.6, at q = 0.1.
    model: [ising, gaussian]
    shape: chain
    correlation: 0.6
    nodes: [4, 16, 64]
    flip: 0.1
    sizes: {start: 150, stop: 1000, count: 8}
    trials: 400
    methods: [correlation]
    figures: [nodes]
  hard_family:
    title: The hardest tree
    caption: Theorem 2's chain of weak (0.2) and strong (0.8) edges, under randomized response.
    shape: hard
    nodes: 21
    epsilon: [1.5, 2, 3, 5]
    sizes: {start: 1000, stop: 200000, count: 16}
    trials: 200
    methods: [correlation]
    figures: [curves, privacy]
  privacy_cost:
    title: The cost of privacy
    caption: Chains of 8 answers, each a copy of the one before with probability 0.7, and otherwise random.
    shape: chain
    correlation: 0.7
    nodes: 8
    levels: [2, 4, 8]
    epsilon: [1, 2, 4]
    sizes: {start: 15, stop: 100000, count: 16}
    trials: 100
    methods: [chow-liu]
    figures: [privacy]

directed:
  directed_trials:
    title: Hidden drivers, from trials
    caption: Ten observed processes, in trials from independent starting values.
    processes: 10
    steps: 16
    sizes: [100, 400, 1600, 6400]
    systems: 12
    methods: [auto, discrepancy]
    figures: [recovery, trees, discrepancy]
  directed_recording:
    title: Hidden drivers, from one recording
    caption: Twenty observed processes, in one stationary recording.
    processes: 20
    sizes: [500, 1500, 5000, 15000]
    systems: 12
    figures: [recovery, trees]
