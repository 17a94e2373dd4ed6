# A small study with a sweep, groups, a period, windows and a directed dataset, for the drills.
run: [periods, species, lags]
datasets:
  periods:
    path: data/equities.csv
    transform: returns
    start: 2018-01-01
    end: 2020-01-01
    bootstrap: 10
    copies: false
    windows: {size: 125, shuffles: 2}
    sweep: {start: [2018-01-01, 2019-01-01], end: [2019-01-01, 2020-01-01]}
  species: {path: data/penguins.csv, group_column: species, permutation_count: 100, bootstrap: 10, copies: false}
  lags:
    path: data/equities.csv
    transform: returns
    directed: true
    start: 2019-01-01
    end: 2020-01-01
    windows: {size: 125, shuffles: 0}
    sweep: {max_lag: [1, 2]}
