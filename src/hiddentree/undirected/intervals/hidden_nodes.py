"""The sampling error of the edges at hidden nodes, by the sandwich estimator (White 1982).

Their strengths maximize the Gaussian likelihood of the columns' correlations. A row's influence on
them is its score, times the inverse of Fisher's information.
"""

import numpy as np

from hiddentree.graph import (
    FloatArray,
    IndexArray,
    compute_observed_subtree_masks,
    reduce_paths,
    root_forest,
)
from hiddentree.undirected.intervals.correlations import standardize_values
from hiddentree.undirected.intervals.sampling_error import MIN_DIVISOR, SampledRows, SamplingError

_MAX_ABS_STRENGTH = 0.9999  # Keeps the implied correlation matrix invertible.
_RIDGE = 1e-9  # Keeps the information invertible; an unidentified edge gets a huge variance.


def estimate_hidden_edge_errors(
    edges: IndexArray,
    strengths: FloatArray,
    values: FloatArray,
    attenuation: FloatArray,
    loadings: FloatArray,
    rows: SampledRows,
    table_inflation: float,
) -> SamplingError:
    """Return the errors of the ``strengths`` of ``edges``, a forest with hidden nodes.

    ``values`` (columns, rows) has the observed nodes' values in ``rows``, with NaN if missing.
    ``attenuation`` is below 1 for the scores of a discretized normal variable. ``loadings`` has the
    correlation of each column, apart from that attenuation, with its noise-free node.
    ``table_inflation`` is as in `SampledRows.estimate_error`.
    """
    column_count = len(values)
    node_count = int(edges.max()) + 1
    correlation = (
        reduce_paths(
            node_count, edges, strengths.clip(-_MAX_ABS_STRENGTH, _MAX_ABS_STRENGTH), np.multiply
        )[:column_count]
        * loadings[:, None]
    )
    order, parents, parent_edge_indices = root_forest(node_count, edges)
    children = np.argsort(parent_edge_indices)[-len(edges) :]
    child_side_mask = compute_observed_subtree_masks(order, parents, column_count)[children].T
    # The derivative of the correlation matrix by an edge's strength is a b' + b a', where a and b
    # are the columns' correlations with the edge's node on their own side.
    a = correlation[:, children] * child_side_mask
    b = correlation[:, parents[children]] * ~child_side_mask
    implied_correlation = correlation[:, :column_count] * loadings
    np.fill_diagonal(implied_correlation, 1)
    a_weights, b_weights = np.linalg.solve(implied_correlation, np.stack([a, b]))
    cross_products = a.T @ b_weights
    information = (a.T @ a_weights) * (b.T @ b_weights) + cross_products * cross_products.T

    z_scores = standardize_values(values, rows.weights)
    proportions = rows.weights / rows.weights.sum()
    observed_fractions = np.maximum(~np.isnan(values) @ proportions, MIN_DIVISOR)[:, None]
    scores = z_scores / (observed_fractions * np.maximum(attenuation, MIN_DIVISOR)[:, None])
    a_sums, b_sums = a_weights.T @ scores, b_weights.T @ scores
    # The likelihood sees correlations, so the effect of each row on the variances is subtracted.
    covariance = (scores * proportions) @ scores.T
    variance_weights = a_weights * (covariance @ b_weights) + b_weights * (covariance @ a_weights)
    variance_effects = z_scores**2 / observed_fractions
    row_scores = a_sums * b_sums - variance_weights.T @ variance_effects / 2
    influence = np.linalg.solve(information + _RIDGE * np.eye(len(edges)), row_scores)
    return rows.estimate_error(
        influence,
        np.ones(len(proportions), bool),
        has_heavy_tails=True,
        table_inflation=table_inflation,
    )
