"""The pseudo-values of every row, for each pair of variables that is compared between groups."""

from collections.abc import Iterator, Sequence

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.resampling.permutation import RowScores
from hiddentree.statistics.latent_influence import compute_pseudo_values
from hiddentree.undirected.comparison.variables import OrderedVariable

_BATCH_VALUE_COUNT = 1 << 19  # Of the largest array of a batch of pairs. It bounds memory.
_MAX_BATCH_PAIR_COUNT = 256


def iter_pair_scores(
    variables: Sequence[OrderedVariable],
    pairs: IndexArray,
    sum_weights: FloatArray,
    group_indices: IndexArray,
    weights: FloatArray,
    frequencies: FloatArray,
) -> Iterator[RowScores]:
    """Yield the rows' pseudo-values for ``pairs`` of indices of ``variables``, in batches.

    ``sum_weights`` has an entry for each pair. Each row has a group, and stands for ``frequencies``
    observations of the sampling weight ``weights``. A pair uses the rows that have both values.
    """
    group_count = int(group_indices.max()) + 1
    code_count = max(len(variable.state_weights) for variable in variables) + 1
    state_count = max(2, *(variable.state_weights.shape[1] for variable in variables))
    # Code 0 is a missing value, which has no weight in any state.
    codes = np.column_stack([variable.codes + 1 for variable in variables])
    state_weights = np.zeros((len(variables), code_count, state_count))
    for padded, variable in zip(state_weights, variables, strict=True):
        height, width = variable.state_weights.shape
        padded[1 : height + 1, :width] = variable.state_weights
    code_weights = state_weights.sum(axis=2)

    values_per_pair = max(len(codes), group_count * code_count**2)
    batch_size = min(max(_BATCH_VALUE_COUNT // values_per_pair, 1), _MAX_BATCH_PAIR_COUNT)
    for start in range(0, len(pairs), batch_size):
        batch = slice(start, start + batch_size)
        u, v = pairs[batch].T
        shape = group_count, len(u), code_count, code_count
        tables = group_indices[:, None] * len(u) + np.arange(len(u))
        cells = (tables * code_count + codes[:, u]) * code_count + codes[:, v]
        row_weights = (weights * frequencies).repeat(len(u))
        counts = np.bincount(cells.ravel(), row_weights, np.prod(shape)).reshape(shape)
        state_counts = state_weights[u].mT @ counts @ state_weights[v]
        pseudo_values = compute_pseudo_values(state_counts)
        cell_values = state_weights[u] @ pseudo_values.values @ state_weights[v].mT
        cell_leverages = state_weights[u] @ pseudo_values.leverages @ state_weights[v].mT
        cell_weights = code_weights[u, :, None] * code_weights[v, None, :]
        cell_weights = cell_weights * pseudo_values.informative_mask[..., None, None]
        cell_variances = cell_weights**2 * pseudo_values.null_variances[..., None, None]
        # The pseudo-values omit terms of about half a row's step, which dominate in a pair whose
        # dependence is nearly deterministic.
        half_steps = pseudo_values.max_step / (2 * np.maximum(state_counts.sum(axis=(2, 3)), 1))
        yield RowScores(
            values=cell_values.take(cells) * weights[:, None],
            weights=cell_weights.take(cells) * weights[:, None],
            leverages=cell_leverages.take(cells) * weights[:, None],
            null_variances=cell_variances.take(cells) * weights[:, None] ** 2,
            variance_floor=(half_steps**2).sum(axis=0),
            sum_weights=sum_weights[batch],
        )
