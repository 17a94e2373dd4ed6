$schema: https://json-schema.org/draft/2020-12/schema
description: The config of a hiddentree study. A key set to null is removed.
type: object
additionalProperties: false
$defs:
  name: &name
    pattern: '^[^\W_][\w-]{0,99}$(?!\n)'
  seed: &seed
    description: The random seed of this entry, instead of the study's.
    type: integer
    minimum: 0
  title: &title
    description: The heading of this entry in the report; by default, its capitalized name.
    type: string
  caption: &caption
    description: A sentence that precedes this entry's figures.
    type: string
  swept_values:
    description: The values of an option to fit, as a list; null is its default.
    type: array
    minItems: 1
  numbers: &numbers
    type: [number, array, object]
    minItems: 1
    items: {type: number}
    required: [start, stop, step]
    additionalProperties: false
    properties:
      start: {description: The first value., type: number}
      stop: {description: The last value., type: number}
      step: {description: The difference between consecutive values., type: number, exclusiveMinimum: 0}
  integers: &integers
    type: [integer, array, object]
    minItems: 1
    items: {type: integer}
    required: [start, stop]
    additionalProperties: false
    properties:
      start: {description: The first value., type: integer, minimum: 1}
      stop: {description: The last value., type: integer, minimum: 1}
      step: {description: The difference between consecutive values., type: integer, minimum: 1}
      count: {description: 'Instead of step, the length of a geometric sequence.', type: integer, minimum: 2}
properties:
  run:
    description: The datasets and experiments that `all` builds, by name.
    type: array
    items: {type: string}
    default: []
  seed:
    description: The random seed of every entry that sets none.
    type: integer
    minimum: 0
    default: 0
  keep_samples:
    description: Whether noisy samples, simulated time series and noisy copies stay on disk after use.
    type: boolean
    default: true
  figures:
    description: The file format, size and resolution of all figures.
    type: object
    additionalProperties: false
    default: {}
    properties:
      format:
        description: One of png, pdf and svg, or a list of them.
        anyOf:
          - {enum: [png, pdf, svg]}
          - {type: array, items: {enum: [png, pdf, svg]}, minItems: 1}
        default: [png, pdf]
      size:
        description: The width and height in inches, from 2 to 20. By default, they depend on the panels or the tree.
        type: array
        items: {type: number, minimum: 2, maximum: 20}
        minItems: 2
        maxItems: 2
      dpi:
        description: The resolution of PNG files and of heatmaps, in dots per inch, from 30 to 700.
        type: number
        minimum: 30
        maximum: 700
        default: 150
  shard_trials:
    description: The maximum number of trials in one job. It changes no result.
    type: integer
    minimum: 1
    default: 1000
  datasets:
    description: Tables to learn a tree from, by name. In addition to the keys below, each takes the options of `hiddentree learn --help`.
    type: object
    default: {}
    propertyNames: *name
    additionalProperties:
      type: object
      additionalProperties: false
      dependentRequired: {tickers: [start, end]}
      properties:
        path: {description: 'A table, a directory of price files, or the output of a rule.', type: string, minLength: 1}
        tickers:
          description: Instead of path, Yahoo symbols whose adjusted closing prices are downloaded, from start to end.
          type: array
          items: {description: Put quotes around symbols such as ON and 7203., type: string}
          minItems: 2
        title: *title
        caption: *caption
        truth:
          description: The true edges, as a file with the columns source and target, or a list of pairs.
          type: [string, array]
          minLength: 1
          minItems: 1
          items: {type: array, minItems: 2, maxItems: 2}
        labels:
          description: The group of each column, as a file with the columns column and group, or a mapping.
          type: [string, object]
          minLength: 1
          minProperties: 1
        sweep:
          description: Options of `hiddentree learn`, each with a list of values. Every combination is fitted; start and end are paired.
          type: object
          minProperties: 1
          additionalProperties: false
          properties: {}
        compare_models:
          description: Whether to compare a tree, a latent tree, factors and a graph by cross-validation.
          type: boolean
        windows:
          description: Rolling windows of rows, each of which is fitted.
          type: object
          additionalProperties: false
          required: [size]
          properties:
            size: {description: The number of rows in a window., type: integer, minimum: 10}
            step: {description: 'The offset in rows between consecutive windows; by default, its size.', type: integer, minimum: 1}
            shuffles: {description: 'The number of shuffles of the rows for the baseline, or 0 for none; by default, enough for about 50 pairs of windows.', type: integer, minimum: 0, maximum: 1000}
        plan:
          description: The size of a study for which this table is the pilot; true for the defaults.
          type: [object, boolean]
          additionalProperties: false
          properties:
            tolerance:
              description: The margin in strength over its rivals from which an edge must be found.
              type: number
              exclusiveMinimum: 0
              exclusiveMaximum: 1
              default: 0.05
            delta:
              description: The acceptable probability that any such edge is missed.
              type: number
              minimum: 0.0001
              exclusiveMaximum: 1
              default: 0.05
        copies:
          description: Noisy copies of the table, which show how robust its tree is to noise and fewer rows; false for none, the default with structure, factor_count or given.
          type: [object, boolean]
          not: {const: true}
          additionalProperties: false
          default: {}
          properties:
            flip:
              description: Flip probabilities to add; continuous columns get the equivalent noise.
              <<: *numbers
              default: [0, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.49]
            trials: {description: The number of copies at each flip probability., type: integer, minimum: 1, maximum: 100000, default: 50}
            step: {description: The difference between consecutive sample sizes; by default a tenth of the rows., type: integer, minimum: 2}
            method: {description: The method that learns each copy's tree., enum: [chow-liu, correlation, refined], default: chow-liu}
  experiments:
    description: Simulations of a known tree, by name. Every combination of model, node count, category count and noise is run.
    type: object
    default: {}
    propertyNames: *name
    additionalProperties:
      type: object
      additionalProperties: false
      required: [sizes]
      properties:
        title: *title
        caption: *caption
        model:
          description: The family, ising or gaussian, or a list of both.
          enum: [ising, gaussian, [ising], [gaussian], [ising, gaussian], [gaussian, ising]]
          default: ising
        shape: {description: A standard tree; random by default., enum: [chain, star, random, authors, hard]}
        nodes: {description: 'The node count of the shape: one or several.', <<: *integers}
        correlation:
          description: The correlation of the shape's edges, one value or [weak, strong].
          type: [number, array]
          items: {type: number, exclusiveMinimum: -1, exclusiveMaximum: 1, not: {const: 0}}
          exclusiveMinimum: -1
          exclusiveMaximum: 1
          not: {const: 0}
        signs: {description: The signs of the shape's correlations., enum: [positive, mixed]}
        variant: {description: The member of the hard family; 0 is its chain., type: integer}
        edges:
          description: Instead of a shape, a list of [u, v, correlation] or a CSV file of source, target and strength.
          type: [array, string]
        noise: {description: 'Flip probabilities (Ising) or variance ratios (Gaussian).', <<: *numbers}
        flip: {description: 'Instead of noise, flip probabilities; Gaussians get the equivalent.', <<: *numbers}
        epsilon: {description: 'Instead of noise, privacy levels of randomized response.', <<: *numbers}
        matrix:
          description: Instead of noise, every node's confusion matrix, the probability of each reported category (column) given each true one (row).
          type: array
          items: {type: array, items: {type: number}}
          minItems: 2
          maxItems: 26
        levels:
          description: The number of categories of each node of a discrete tree, one or several; 2 by default.
          type: [integer, array]
          items: {type: integer, minimum: 2, maximum: 26}
          minItems: 1
          minimum: 2
          maximum: 26
        sizes: {description: Sample sizes., <<: *integers}
        trials: {description: The number of trials at each sample size., type: integer, minimum: 1, default: 200}
        methods:
          description: The methods to compare, on the same draws.
          type: array
          minItems: 1
          default: [auto]
        delta:
          description: The target error rate, at which the required sample size is interpolated.
          type: number
          exclusiveMinimum: 0
          exclusiveMaximum: 1
          default: 0.05
        figures:
          description: The error rate against n, the error map, or the required sample size against noise, nodes or privacy, or by method.
          type: array
          items: {enum: [curves, map, noise, nodes, privacy, methods]}
          minItems: 1
          default: [curves]
        seed: *seed
  directed:
    description: Simulations of random trees of processes, some hidden, by name.
    type: object
    default: {}
    propertyNames: *name
    additionalProperties:
      type: object
      additionalProperties: false
      required: [processes, sizes]
      properties:
        title: *title
        caption: *caption
        processes: {description: The number of observed processes., type: integer, minimum: 2, maximum: 1000}
        kind: {description: The kind of process., enum: [linear, binary]}
        coupling:
          description: The range of the absolute coefficient of a directed edge.
          type: array
          items: {type: number, exclusiveMinimum: 0}
          minItems: 2
          maxItems: 2
        delays:
          description: The range of the lag of a directed edge, in time steps.
          type: array
          items: {type: integer, minimum: 1}
          minItems: 2
          maxItems: 2
        steps: {description: The number of time steps in a trial. Without it there is one long time series., type: integer, minimum: 4}
        sizes: {description: 'Numbers of trials, or lengths of the single time series.', <<: *integers}
        systems: {description: The number of random systems., type: integer, minimum: 1, maximum: 100000, default: 20}
        methods:
          description: The default estimator (auto), and the paper's (discrepancy).
          type: array
          items: {enum: [auto, discrepancy]}
          minItems: 1
          default: [auto]
        figures:
          description: The recovery rate against the sample size, the first system's trees, and its discrepancy matrix.
          type: array
          items: {enum: [recovery, trees, discrepancy]}
          minItems: 1
          default: [recovery]
        seed: *seed
