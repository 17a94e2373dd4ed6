"""The command ``hiddentree compare-models``."""

import io

import numpy as np
import pandas as pd


def test_compare_models_on_a_cycle_ranks_the_graph_above_the_tree(run_command):
    precision = np.eye(6) - 0.45 * (np.roll(np.eye(6), 1, 0) + np.roll(np.eye(6), -1, 0))
    values = np.random.default_rng(0).multivariate_normal(
        np.zeros(6), np.linalg.inv(precision), 800
    )
    pd.DataFrame(values).add_prefix("x").to_csv("rows.csv", index=False)
    result = run_command("compare-models", "rows.csv", "--model", "gaussian")
    models = pd.read_csv(io.StringIO(result.stdout), index_col="model")
    assert models.loc[["tree", "graph"], "edge_count"].tolist() == [5, 6]
    assert models.loc["graph", "log_likelihood"] > models.loc["tree", "log_likelihood"]
