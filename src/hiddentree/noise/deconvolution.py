"""The mutual information of two clean categorical columns, estimated from their noisy table.

A channel has canonical axes (Hotelling 1936), along each of which it multiplies correlations by a
canonical correlation s. On the axes of two columns, their table's standardized residuals are
s s' c plus an error of variance 1 / n, where c are the clean residuals and n is the row count.
Dividing by s s' would inflate the estimates of the noisiest pairs. So c has a normal prior, whose
variance is fitted to the pair (empirical Bayes), and is estimated by its posterior mean.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
lazy from scipy.special import entr

from hiddentree.graph import FloatArray, IndexArray, NumericArray

_DIVISOR_OFFSET = 1e-300  # It prevents division by zero.
_MIN_CANONICAL_CORRELATION = 1e-7  # A smaller singular value is round-off, and is set to 0.
_MIN_DENSITY_RATIO = 1e-12  # It keeps the logarithm finite if an estimate is not positive.
_BATCH_CATEGORY_COUNT = 1000  # Categories in a batch of columns. It bounds the memory.
_INFORMATION_DECIMALS = 12  # Rounding keeps round-off from breaking ties between pairs.
# Fisher scoring steps for the prior variance: an empirical choice, of speed against convergence.
_FISHER_SCORING_ITERATION_COUNT = 3


class CanonicalAxes(NamedTuple):
    """The canonical correlation analysis of a channel with k categories, or of a stack of them.

    Attributes
    ----------
    clean_probabilities : ndarray of shape (..., k)
        The distribution of the clean category.
    clean_scores, observed_scores : ndarray of shape (..., k, k)
        The score of each clean or observed category (row) on each axis (column).
    canonical_correlations : ndarray of shape (..., k)
        The correlation of the clean and the observed score on each axis, in descending order.
    """

    clean_probabilities: FloatArray
    clean_scores: FloatArray
    observed_scores: FloatArray
    canonical_correlations: FloatArray


def compute_canonical_axes(channel_joint: FloatArray) -> CanonicalAxes:
    """Compute the canonical correlation analysis of a channel's clean and observed categories.

    ``channel_joint[..., i, j]`` is the probability of clean category i and observed category j.

    >>> axes = compute_canonical_axes(np.array([[0.4, 0.1], [0.1, 0.4]]))
    >>> axes.canonical_correlations.round(9).tolist()
    [0.6, 0.0]
    """
    clean_probabilities = channel_joint.sum(axis=-1)
    row_scales = np.sqrt(clean_probabilities + _DIVISOR_OFFSET)[..., :, None]
    column_scales = np.sqrt(channel_joint.sum(axis=-2) + _DIVISOR_OFFSET)[..., None, :]
    scales = row_scales * column_scales
    left_vectors, singular_values, right_vectors = np.linalg.svd(channel_joint / scales - scales)
    return CanonicalAxes(
        clean_probabilities=clean_probabilities,
        clean_scores=left_vectors / row_scales,
        observed_scores=(right_vectors / column_scales).swapaxes(-1, -2),
        canonical_correlations=np.where(
            singular_values > _MIN_CANONICAL_CORRELATION, singular_values, 0
        ),
    )


class _ColumnBatch(NamedTuple):
    """Columns that have the same number of categories, and so are processed as one array.

    Attributes
    ----------
    column_indices
        Of shape (columns,).
    category_indices
        Of shape (columns, categories): each category's index in the matrix of joint counts.
    axes
        The stacked canonical axes of the columns' channels.
    """

    column_indices: IndexArray
    category_indices: IndexArray
    axes: CanonicalAxes


def compute_deconvolved_information(
    counts: NumericArray, category_offsets: IndexArray, channel_joints: Sequence[FloatArray]
) -> FloatArray:
    """Estimate the matrix of mutual informations between the clean columns, in nats.

    If the channels overstate the noise, an estimate has no upper bound, but still ranks the pairs.
    Report it through `clip_information`.

    Parameters
    ----------
    counts : ndarray of shape (category_count, category_count)
        The co-occurrence counts of the observed categories of all columns.
    category_offsets : ndarray of shape (column_count + 1,)
        The index in ``counts`` of each column's first category, and then their total number.
    channel_joints : sequence of ndarray
        Each column's joint distribution of the clean (row) and the observed category (column).
    """
    category_counts = np.diff(category_offsets)
    batches = []
    for category_count in np.unique(category_counts):
        matching_columns = np.flatnonzero(category_counts == category_count)
        batch_count = len(matching_columns) * category_count // _BATCH_CATEGORY_COUNT + 1
        for column_indices in np.array_split(matching_columns, batch_count):
            batch_joints = np.array([channel_joints[index] for index in column_indices.tolist()])
            category_indices = category_offsets[column_indices, None] + np.arange(category_count)
            batches.append(
                _ColumnBatch(column_indices, category_indices, compute_canonical_axes(batch_joints))
            )
    information = np.zeros((len(channel_joints), len(channel_joints)))
    for first_batch, second_batch in combinations_with_replacement(batches, 2):
        count_tables = counts[
            first_batch.category_indices[:, None, :, None],
            second_batch.category_indices[None, :, None, :],
        ].astype(np.float64)
        first_axes = CanonicalAxes(*(array[:, None] for array in first_batch.axes))
        block_information = _compute_block_information(count_tables, first_axes, second_batch.axes)
        information[np.ix_(first_batch.column_indices, second_batch.column_indices)] = (
            block_information
        )
        information[np.ix_(second_batch.column_indices, first_batch.column_indices)] = (
            block_information.T
        )
    return np.asarray(np.minimum(information, information.T).round(_INFORMATION_DECIMALS))


def clip_information(
    information: FloatArray, edges: IndexArray, channel_joints: Sequence[FloatArray]
) -> FloatArray:
    """Limit the ``information`` of each of ``edges`` to the entropy of either clean column.

    ``channel_joints`` is as in `compute_deconvolved_information`, or empty if there is no noise,
    in which case ``information`` is returned unchanged.
    """
    if not channel_joints:
        return information
    entropies = np.array([entr(joint.sum(axis=1)).sum() for joint in channel_joints])
    return np.asarray(np.minimum(information, entropies[edges].min(axis=1)))


def _sum_tables(tables: FloatArray) -> FloatArray:
    """Sum ``tables`` over their last two axes, which remain with length 1."""
    return np.asarray(tables.sum(axis=(-2, -1), keepdims=True))


def _compute_block_information(
    count_tables: FloatArray, first_axes: CanonicalAxes, second_axes: CanonicalAxes
) -> FloatArray:
    """Estimate the clean mutual information of each of ``count_tables`` by empirical Bayes.

    The last two dimensions of ``count_tables`` are the categories of the two columns.
    ``first_axes`` and ``second_axes`` describe those columns' channels, and broadcast against the
    other dimensions. The module's docstring gives the model.
    """
    row_counts = np.maximum(_sum_tables(count_tables), 1)
    error_variance = 1 / row_counts
    expected_counts = (
        count_tables.sum(-1, keepdims=True) * count_tables.sum(-2, keepdims=True) / row_counts
    )
    excess_probabilities = (count_tables - expected_counts) / row_counts
    residuals = (
        first_axes.observed_scores.swapaxes(-1, -2)
        @ excess_probabilities
        @ second_axes.observed_scores
    )
    attenuation = (
        first_axes.canonical_correlations[..., :, None]
        * second_axes.canonical_correlations[..., None, :]
    )
    prior_variance = np.zeros(row_counts.shape)
    for _ in range(_FISHER_SCORING_ITERATION_COUNT):
        weights = (attenuation / (prior_variance * attenuation**2 + error_variance)) ** 2
        excess_variance = _sum_tables(weights * (residuals**2 - error_variance))
        total_weight = _sum_tables(weights * attenuation**2) + _DIVISOR_OFFSET
        prior_variance = np.maximum(excess_variance / total_weight, 0)
    residual_variance = prior_variance * attenuation**2 + error_variance
    clean_residuals = residuals * prior_variance * attenuation / residual_variance
    density_ratios = np.maximum(
        1 + first_axes.clean_scores @ clean_residuals @ second_axes.clean_scores.swapaxes(-1, -2),
        _MIN_DENSITY_RATIO,
    )
    independent_joint = (
        first_axes.clean_probabilities[..., :, None] * second_axes.clean_probabilities[..., None, :]
    )
    divergence_terms = density_ratios * np.log(density_ratios) - density_ratios + 1
    return np.asarray((independent_joint * divergence_terms).sum(axis=(-2, -1)))
