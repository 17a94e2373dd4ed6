"""The part of a fit check's residuals that a result keeps, for its heatmap."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from hiddentree.fit_check import ResidualMatrix
from hiddentree.graph import FloatArray, IndexArray

_MAX_COLUMN_COUNT = 20  # A page has room for the numbers of so many columns.
_DECIMAL_COUNT = 4


def select_residual_matrix(
    names: Sequence[Hashable],
    pairs: IndexArray,
    scores: FloatArray,
    worst_indices: Sequence[int] | IndexArray,
    compute_residuals: Callable[[IndexArray], FloatArray],
) -> ResidualMatrix:
    """Return the residuals among the `_MAX_COLUMN_COUNT` columns that the model explains least.

    These are the columns of ``pairs[worst_indices]``, and then those with the largest sums of their
    pairs' ``scores``. ``pairs`` index ``names``, and ``compute_residuals`` maps indices of
    ``pairs`` to their observed minus implied dependence.
    """
    column_scores = np.bincount(pairs.ravel(), np.nan_to_num(scores).repeat(2), len(names))
    column_scores[pairs[worst_indices]] = np.inf
    columns = np.sort(np.argsort(-column_scores, kind="stable")[:_MAX_COLUMN_COUNT])
    positions = np.full(len(names), -1)
    positions[columns] = np.arange(len(columns))
    indices = np.flatnonzero((positions[pairs] >= 0).all(axis=1))
    matrix = np.full((len(columns), len(columns)), np.nan)
    matrix[*positions[pairs[indices]].T] = compute_residuals(indices).round(_DECIMAL_COUNT)
    values = matrix[np.triu_indices(len(columns), 1)]
    return ResidualMatrix(
        tuple(names[column] for column in columns),
        tuple(value if np.isfinite(value) else None for value in values.tolist()),
    )
