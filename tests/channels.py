"""Categorical tree models and noise channels, simulated independently of the library."""

import numpy as np

# A 1 is observed as 0 with probability 0.5, and a 0 is never changed.
FALSE_NEGATIVE_CHANNEL = [[1, 0], [0.5, 0.5]]


def simulate_categorical_tree(edges, row_count, rng, probabilities, permute_categories=False):
    """Return category codes of shape (``row_count``, nodes) from a tree model.

    For each ``(parent, child, copy_probability)`` in ``edges``, the child copies its parent with
    that probability, and is otherwise drawn from ``probabilities``. With ``permute_categories``,
    each edge relabels the copied categories by a random permutation.
    """
    category_count = len(probabilities)
    codes = rng.choice(category_count, (row_count, len(edges) + 1), p=probabilities)
    for parent, child, copy_probability in edges:
        category_mapping = np.arange(category_count)
        if permute_categories:
            category_mapping = rng.permutation(category_count)
        copy_mask = rng.random(row_count) < copy_probability
        codes[:, child] = np.where(copy_mask, category_mapping[codes[:, parent]], codes[:, child])
    return codes


def apply_channel_matrices(codes, matrix_by_column, rng):
    """Return a copy of ``codes``, with noise in the columns listed in ``matrix_by_column``.

    Entry (i, j) of a column's channel matrix is P(observed j | true i).
    """
    noisy_codes = codes.copy()
    for column, matrix in matrix_by_column.items():
        cumulative_probabilities = np.cumsum(matrix, 1)[codes[:, column]]
        uniform_draws = rng.random((len(codes), 1))
        noisy_codes[:, column] = (uniform_draws > cumulative_probabilities).sum(axis=1)
    return noisy_codes


def build_randomized_response_matrix(epsilon, category_count):
    """Return the channel matrix of randomized response with the privacy parameter ``epsilon``."""
    weights = 1 + np.expm1(epsilon) * np.eye(category_count)
    return weights / (np.exp(epsilon) + category_count - 1)
