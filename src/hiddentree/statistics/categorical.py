"""The statistics of nominal columns: contingency tables, mutual information, chi-square tests."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np
lazy from scipy.special import chdtrc, chdtri

from hiddentree.graph import FloatArray, IndexArray, NumericArray, reduce_paths
from hiddentree.models.discrete import CategoricalModel
from hiddentree.noise.channels import ColumnNoise, deconvolve_probabilities
from hiddentree.noise.deconvolution import compute_canonical_axes, compute_deconvolved_information
from hiddentree.statistics import measures
from hiddentree.statistics.base import PairwiseStatistics, ResidualMatrices, to_gaussian_correlation

_INFORMATION_DECIMAL_COUNT = 13  # Rounding makes equal values tie, whatever the order of summation.
_JEFFREYS_PSEUDOCOUNT = 0.5  # Jeffreys's prior for a multinomial distribution.
_EXPECTED_COUNT_FLOOR = 1e-6  # Keeps the statistic of an impossible combination finite.
_MIN_PROBABILITY = 1e-300  # Keeps logarithms finite.
_MIN_CANONICAL_CORRELATION = 1e-3  # Keeps the variance inflation of a singular channel finite.


@dataclass(frozen=True, eq=False)
class CategoricalStatistics(PairwiseStatistics):
    """The pairwise statistics of nominal columns.

    Attributes
    ----------
    joint_counts
        The co-occurrence count of each pair of categories, over the categories of all columns.
    category_offsets
        Of shape (p + 1,). Column j has the indices from ``category_offsets[j]`` up to
        ``category_offsets[j + 1]`` in ``joint_counts``.
    channel_joints
        Each column's joint distribution of its clean category (rows) and its observed category
        (columns). It is empty if there is no noise.
    """

    model = CategoricalModel.family
    channel = CategoricalModel.channel
    has_correlations = False

    joint_counts: NumericArray
    category_offsets: IndexArray
    channel_joints: Sequence[FloatArray] = ()

    @property
    def column_count(self) -> int:
        return len(self.category_offsets) - 1

    @property
    def category_counts(self) -> IndexArray:
        """The number of categories of each column."""
        return np.diff(self.category_offsets)

    @property
    def marginal_counts(self) -> list[NumericArray]:
        """For each column, the number of rows with each of its categories."""
        return np.split(self.joint_counts.diagonal(), self.category_offsets[1:-1])

    @cached_property
    def information(self) -> FloatArray:
        return measures.compute_categorical_information(
            np.ascontiguousarray(self.joint_counts),
            self.category_offsets,
            measures.get_x_log_x_table(),
        ).round(_INFORMATION_DECIMAL_COUNT)

    @cached_property
    def deconvolved_information(self) -> FloatArray:
        """The mutual information of the clean columns, in nats."""
        if not self.channel_joints:
            return self.information
        return compute_deconvolved_information(
            self.joint_counts, self.category_offsets, self.channel_joints
        )

    def attach_channels(self, noise: ColumnNoise) -> Self:
        """Return a copy with the ``channel_joints`` of ``noise``, or ``self`` if it is zero."""
        if not noise.noise_rates.any():
            return self
        channel_joints = []
        for j, counts in enumerate(self.marginal_counts):
            smoothed_counts = counts + _JEFFREYS_PSEUDOCOUNT
            probabilities = smoothed_counts / smoothed_counts.sum()
            channel_joints.append(compute_channel_joint(probabilities, noise, j))
        return replace(self, channel_joints=channel_joints)

    def get_contingency_tables(self, edges: IndexArray) -> list[IndexArray]:
        """Return the contingency table of each of ``edges``."""
        offsets = self.category_offsets
        return [
            self.joint_counts[offsets[u] : offsets[u + 1], offsets[v] : offsets[v + 1]].astype(int)
            for u, v in edges
        ]

    def compute_dependence_weights(self) -> list[FloatArray]:
        """Return one matrix: `deconvolved_information`, as a correlation if values are missing.

        With missing values and no noise, each pair's bias beyond that of the pair with the most
        rows is first subtracted. The bias is the degrees of freedom over 2n (Miller 1955).
        """
        if self.is_complete:
            return [self.deconvolved_information]
        if self.channel_joints:
            return [to_gaussian_correlation(self.deconvolved_information)]
        parameter_counts = np.maximum(self.category_counts - 1, 0)
        reciprocal_excess = 1 / np.maximum(self.n, 1) - 1 / max(self.row_counts.max(), 1)
        bias = np.outer(parameter_counts, parameter_counts) / 2 * reciprocal_excess
        return [to_gaussian_correlation(np.maximum(self.information - bias, 0))]

    def compute_p_values(self, edges: IndexArray) -> FloatArray:
        """Test ``edges`` for independence, by the smaller of the G and Pearson statistics."""
        tests = [
            _compute_independence_chi_square(table) for table in self.get_contingency_tables(edges)
        ]
        degrees_of_freedom, statistics = np.reshape(tests, (-1, 2)).T
        return np.asarray(chdtrc(degrees_of_freedom, statistics))

    def compute_deflated_p_values(self, edges: IndexArray, inflation: FloatArray) -> FloatArray:
        """Return the chi-square p-values of each edge's G statistic divided by ``inflation``."""
        degrees_of_freedom = np.maximum(self.category_counts - 1, 1)[edges].prod(axis=1)
        g_statistic = compute_g_statistic(
            np.maximum(self.information[*edges.T], 0), self.n[*edges.T]
        )
        return np.asarray(chdtrc(degrees_of_freedom, g_statistic / inflation))

    def find_nonsignificant_pairs(self, alpha: float) -> IndexArray:
        """Return the pairs whose G test is not significant at ``alpha``.

        Independent columns with many categories can have more sample information than dependent
        columns with few. No pair is returned if there is no noise and all category counts are
        equal.
        """
        parameter_counts, inverse_indices = np.unique(
            np.maximum(self.category_counts - 1, 1), return_inverse=True
        )
        if len(parameter_counts) == 1 and not self.channel_joints:
            return super().find_nonsignificant_pairs(alpha)
        degrees_of_freedom = np.outer(parameter_counts, parameter_counts)
        critical_values = chdtri(degrees_of_freedom, alpha)[
            np.ix_(inverse_indices, inverse_indices)
        ]
        g_statistic = compute_g_statistic(self.information, self.n)
        return np.argwhere(np.triu(g_statistic < critical_values, 1))

    @property
    def residual_matrix_size(self) -> int:
        return len(self.joint_counts)


def compute_channel_joint(
    observed_probabilities: FloatArray, noise: ColumnNoise, column_index: int
) -> FloatArray:
    """Return a column's joint distribution of clean (rows) and observed (columns) categories.

    It is deconvolved from ``observed_probabilities``, with the channel at ``column_index`` in
    ``noise``.
    """
    confusion_matrix = noise.get_confusion_matrix(column_index, len(observed_probabilities))
    clean_probabilities = deconvolve_probabilities(observed_probabilities, confusion_matrix)
    return np.asarray(clean_probabilities[:, None] * confusion_matrix)


class DeconvolutionEffects(NamedTuple):
    """How noise affects the residual of each pair, as two arrays of shape (p, p).

    Attributes
    ----------
    inflation
        An upper bound on the factor by which deconvolution multiplies the residual's variance.
    reliability
        The largest proportion of a squared noise-free residual that the pair's channels retain.
    """

    inflation: FloatArray
    reliability: FloatArray


def compute_table_residuals(
    pairs: CategoricalStatistics, joint_probabilities: FloatArray, effects: DeconvolutionEffects
) -> ResidualMatrices:
    """Compare each contingency table in ``pairs`` with a model's ``joint_probabilities``.

    ``joint_probabilities`` has the layout of ``pairs.joint_counts``. The chi-square statistic is
    the smaller of G and Pearson's, divided by ``effects.inflation``. With missing
    values a pair's marginals differ from the model's, so they count in its degrees of freedom.
    Dependence is reported in nats, and the size of a residual is Cohen's (1988) w.
    """
    category_counts = pairs.category_counts
    sum_tables = partial(sum_category_blocks, category_offsets=pairs.category_offsets)
    row_counts = pairs.n.repeat(category_counts, 0).repeat(category_counts, 1)
    expected_counts = joint_probabilities * row_counts + _EXPECTED_COUNT_FLOOR
    statistic = _compute_conservative_chi_square(
        pairs.joint_counts.astype(np.float64), expected_counts, sum_tables
    )
    marginals = joint_probabilities.diagonal()
    likelihood_ratios = np.maximum(joint_probabilities, _MIN_PROBABILITY) / np.maximum(
        np.outer(marginals, marginals), _MIN_PROBABILITY
    )
    if pairs.is_complete:
        degrees_of_freedom = np.outer(category_counts - 1, category_counts - 1)
    else:
        degrees_of_freedom = np.outer(category_counts, category_counts) - 1
    return ResidualMatrices(
        observed_dependence=pairs.information,
        implied_dependence=sum_tables(joint_probabilities * np.log(likelihood_ratios)),
        statistic=statistic / effects.inflation,
        degrees_of_freedom=np.maximum(degrees_of_freedom, 1),
        residual_variance=effects.inflation / effects.reliability / np.maximum(pairs.n, 1),
    )


def compute_deconvolution_effects(
    channel_joints: Sequence[FloatArray], edges: IndexArray, column_count: int
) -> DeconvolutionEffects:
    """Return how noise affects the residual of each pair of ``column_count`` columns.

    The error of each of ``edges`` is amplified by the smallest canonical correlations of its two
    ``channel_joints``. The sum of errors along a pair's path is attenuated by the largest canonical
    correlations of that pair's channels. Both factors are 1 if ``channel_joints`` is empty.
    """
    if not channel_joints:
        ones = np.broadcast_to(1.0, (column_count, column_count))
        return DeconvolutionEffects(ones, ones)
    node_count = max(column_count, int(edges.max(initial=0)) + 1)
    max_reliability = np.ones(node_count)
    min_reliability = np.ones(node_count)
    for j, channel_joint in enumerate(channel_joints):
        correlations = compute_canonical_axes(channel_joint).canonical_correlations
        # The last of the k canonical correlations of k categories is always zero.
        extreme_correlations = correlations[[0, max(len(channel_joint) - 2, 0)]]
        max_reliability[j], min_reliability[j] = (
            extreme_correlations.clip(_MIN_CANONICAL_CORRELATION) ** 2
        )
    edge_variances = 1 / min_reliability[edges].prod(axis=1)
    path_variances = reduce_paths(node_count, edges, edge_variances, np.add)
    reliability = np.outer(max_reliability[:column_count], max_reliability[:column_count])
    inflation = 1 + path_variances[:column_count, :column_count] * reliability
    return DeconvolutionEffects(inflation, reliability)


def _compute_independence_chi_square(table: IndexArray) -> tuple[int, float]:
    """Return the degrees of freedom and the statistic of the independence test of ``table``.

    The statistic is the smaller of G and Pearson's X².
    Empty rows and columns are ignored. With fewer than two of either, return (1, 0.0).
    """
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 1, 0.0
    expected_counts = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    statistic = _compute_conservative_chi_square(table, expected_counts, np.sum)
    return (len(table) - 1) * (table.shape[1] - 1), float(statistic)


def _compute_conservative_chi_square(
    counts: NumericArray,
    expected_counts: FloatArray,
    sum_tables: Callable[[FloatArray], FloatArray | float],
) -> FloatArray:
    """Return the smaller of G and Pearson's statistic, for each table that ``sum_tables`` sums.

    Pearson's overstates coincidences of rare categories, and G overstates sparse tables.
    """
    g_statistic = 2 * sum_tables(counts * np.log(np.maximum(counts, 1) / expected_counts))
    pearson_statistic = sum_tables((counts - expected_counts) ** 2 / expected_counts)
    return np.asarray(np.maximum(np.minimum(g_statistic, pearson_statistic), 0))


def compute_g_statistic(information: FloatArray, row_count: NumericArray) -> FloatArray:
    """Return the G statistic of independence, from mutual ``information`` in nats."""
    return np.asarray(2 * information * row_count)


def sum_category_blocks(matrix: NumericArray, category_offsets: IndexArray) -> NumericArray:
    """Reduce a category-by-category ``matrix`` to shape (p, p), by summing each pair's block.

    ``category_offsets`` has the index of each column's first category, and then the total count.
    """
    starts = category_offsets[:-1]
    row_block_sums = np.add.reduceat(matrix, starts, axis=0, dtype=matrix.dtype)
    return np.add.reduceat(row_block_sums, starts, axis=1, dtype=matrix.dtype)
