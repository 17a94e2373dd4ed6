"""The sampling design: how the rows of a table are weighted, and how they depend on each other.

Every test, interval, resample, validation split and plan takes its variance from the design.
Weights and counts enter through the sample sizes of the pairwise statistics. Clusters and time
multiply a variance by a further *inflation* factor, the design effect of Kish (1965).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
lazy from scipy.special import ndtri, stdtrit

from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.row_dependence import RowDependence
from hiddentree.statistics.weights import RowWeights


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """The weights of a table's rows, and their dependence within clusters or over time.

    Attributes
    ----------
    row_count
        The number of rows.
    weights
        The sampling weights and frequencies, or None if the rows have neither.
    cluster_indices
        Each row's cluster, numbered from 0 without gaps; None if there are no clusters.
    block_length
        The number of consecutive rows that form one sampling unit. It is 1 unless the rows are a
        time series without clusters, or the option ``block`` sets it.
    row_dependence
        The estimated dependence among the rows, or None if they are independent.
    """

    row_count: int
    weights: RowWeights | None = None
    cluster_indices: IndexArray | None = None
    block_length: int = 1
    row_dependence: RowDependence | None = None

    @property
    def has_dependent_rows(self) -> bool:
        """Whether the rows are clustered or autocorrelated."""
        return self.row_dependence is not None

    @cached_property
    def cluster_count(self) -> int | None:
        """The number of clusters, or None if there are none."""
        return None if self.cluster_indices is None else int(self.cluster_indices.max()) + 1

    @cached_property
    def unit_indices(self) -> IndexArray:
        """Each row's independent sampling unit, from 0: its block, its cluster, or itself."""
        if self.cluster_indices is None or self.block_length > 1:
            return np.arange(self.row_count) // self.block_length
        return self.cluster_indices

    def draw_subsample(self, rng: np.random.Generator, proportion: float) -> NumericArray:
        """Retain each sampling unit with probability ``proportion``; return each row's copies.

        The result is a mask unless the rows have frequencies. Blocks start at a random offset. If
        the units are rows, one of frequency f is retained Binomial(f, ``proportion``) times.
        For blocks, and rows without frequencies, ``proportion`` is rounded to a multiple of 1/256.
        """
        frequencies = None if self.weights is None else self.weights.frequencies
        if self.cluster_count is not None and self.block_length == 1:
            row_mask = (rng.random(self.cluster_count) < proportion)[self.unit_indices]
        elif frequencies is not None and self.block_length == 1:
            return rng.binomial(frequencies.astype(np.int64), proportion)
        else:
            block_count = -(-self.row_count // self.block_length)
            random_bytes = rng.integers(256, size=block_count + 1, dtype=np.uint8)
            row_mask = random_bytes < round(256 * proportion)  # Faster than floats.
            offset = rng.integers(self.block_length)
            if self.block_length > 1:
                row_mask = row_mask.repeat(self.block_length)
            row_mask = row_mask[offset : offset + self.row_count]
        return row_mask if frequencies is None else frequencies.astype(np.int64) * row_mask

    def compute_design_effects(self, edges: IndexArray) -> FloatArray:
        """Return the variance inflation of the correlation of each of ``edges``, at least 1.

        ``edges`` join observed columns. Independent rows have an inflation of 1.
        """
        if self.row_dependence is None:
            return np.ones(len(edges))
        return self.row_dependence.compute_design_effects(edges)

    @cached_property
    def inflation_matrix(self) -> FloatArray:
        """The variance inflation of every pair's correlation, which broadcasts to shape (p, p).

        It follows from each column's own dependence across rows, without the sandwich estimate
        that `compute_design_effects` adds.
        """
        if self.row_dependence is None:
            return np.ones((1, 1))
        return self.row_dependence.compute_inflation_matrix()

    @cached_property
    def residual_inflation_matrix(self) -> FloatArray:
        """The variance inflation of every pair's partial correlation, given all other columns.

        It is at least `inflation_matrix`, and broadcasts to shape (p, p).
        """
        if self.row_dependence is None:
            return self.inflation_matrix
        residual_dependence = self.row_dependence.estimate_residual_dependence()
        return np.maximum(self.inflation_matrix, residual_dependence.compute_inflation_matrix())

    def estimate_mean_inflation(
        self, values: FloatArray, weights: FloatArray, row_indices: IndexArray
    ) -> float:
        """Return the variance inflation, at least 1, of the weighted mean of ``values``.

        It is the sandwich estimate from the sums of the sampling units. ``values`` and ``weights``,
        in effective rows, belong to the rows at ``row_indices``.
        """
        if not self.has_dependent_rows:
            return 1.0
        deviations = values - np.average(values, weights=weights)
        units, unit_positions = np.unique(self.unit_indices[row_indices], return_inverse=True)
        row_variance = weights @ deviations**2
        if len(units) == 1 or not row_variance:
            return float(max(weights.sum(), 1))
        unit_sums = np.bincount(unit_positions, weights * deviations)
        unit_variance = len(units) * unit_sums.var(ddof=1)
        if self.block_length > 1:  # Autocorrelation crosses the boundary of adjacent blocks.
            unit_variance += 2 * max((unit_sums[1:] * unit_sums[:-1]) @ (np.diff(units) == 1), 0)
        return max(1.0, float(unit_variance / row_variance))

    @property
    def student_factor(self) -> float:
        """Student's t over the normal quantile, for a 95% interval with a sandwich variance."""
        if not self.has_dependent_rows:
            return 1.0
        return float(stdtrit(max(self.unit_indices.max(), 1), 0.975) / ndtri(0.975))

    def compute_table_inflation(self, edges: IndexArray) -> FloatArray:
        """Return the factor by which clusters and periods inflate each edge's chi-square."""
        if self.row_dependence is None:
            return np.ones(len(edges))
        return self.row_dependence.compute_table_inflation(edges)

    def compute_p_values(self, statistics: PairwiseStatistics, edges: IndexArray) -> FloatArray:
        """Return the unadjusted p-value of independence for each of ``edges``.

        ``statistics`` are those of all rows.
        """
        if self.row_dependence is None:
            return statistics.compute_p_values(edges)
        return self.row_dependence.compute_p_values(statistics, edges)
