"""The base class of pairwise statistics, and functions that every model family shares.

Each pair of columns has its own row count and marginals, so values may be missing. Binary and
Gaussian statistics may also hold a stack of simulated trials, along one leading axis.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import ClassVar, NamedTuple, Protocol, runtime_checkable

import numpy as np
lazy from scipy.special import betainc, ndtri

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.noise.channels import ColumnNoise, NoiseChannel
lazy from hiddentree.statistics.measures import compute_reliability

# The default of the option level: the probability that pruning keeps any edge among independent
# columns. The preliminary tests that classify columns and pairs always have this level.
PRUNING_ALPHA = 0.01
FISHER_Z_ROW_OFFSET = 3  # Fisher's z of n rows has the variance 1 / (n - 3) (Fisher 1921).
_MIN_P_VALUE = 1e-300  # Keeps the normal quantile finite.
_MAX_FINITE_CORRELATION = 1 - 1e-12  # Keeps Fisher's z and the Gaussian information finite.


def compute_per_pair_alpha(column_count: int, level: float = PRUNING_ALPHA) -> float:
    """Return ``level``, Bonferroni-corrected for all pairs of ``column_count`` columns.

    The correction covers every pair, because a tree's edges are selected from all pairs.
    """
    return level / (column_count * (column_count - 1) / 2)


class ResidualMatrices(NamedTuple):
    """The terms of the goodness-of-fit test, as arrays that broadcast to shape (p, p).

    Attributes
    ----------
    observed_dependence, implied_dependence
        Each pair's dependence in the data, and under the fitted tree.
    statistic, degrees_of_freedom
        The chi-square test of their difference.
    residual_variance
        The squared residual at which ``statistic`` has a noncentrality of 1, on the scale of a
        correlation between the noise-free columns. It is infinite for a pair that is not tested.
    """

    observed_dependence: FloatArray
    implied_dependence: FloatArray
    statistic: FloatArray
    degrees_of_freedom: FloatArray
    residual_variance: FloatArray

    def select_pairs(self, pairs: IndexArray) -> ResidualMatrices:
        """Return the terms of the ``pairs`` of columns, as new arrays with one entry per pair."""
        shape = self.observed_dependence.shape
        return ResidualMatrices(*(np.broadcast_to(terms, shape)[*pairs.T] for terms in self))


@dataclass(frozen=True, eq=False)
class PairwiseStatistics(ABC):
    """The statistics of every pair of p columns: the ``pairs`` that a custom ``method`` receives.

    Each array is symmetric, is computed on first use, and must not be modified. Indices follow the
    sorted column names; a simulation shuffles them. A pair's statistics come from the rows in
    which both of its columns are present. The attributes below are public, and the other members
    are internal.

    Attributes
    ----------
    model : {"ising", "gaussian", "categorical", "mixed"}
        The model family, which determines how the statistics are defined.
    n : ndarray of shape (p, p)
        The number of rows of each pair.
    correlation : ndarray of shape (p, p)
        The correlation of each pair. The model "categorical" has none.
    information : ndarray of shape (p, p)
        The mutual information of each pair, in nats.
    products : ndarray of shape (p, p)
        The mean product of each pair's coded values. The model "categorical" has none.

    Examples
    --------
    A method returns its edges as pairs of indices. This one joins every column to the first.

    >>> import hiddentree as ht
    >>> def learn_star(pairs):
    ...     return [(0, j) for j in range(1, len(pairs.correlation))]
    >>> table = np.random.default_rng(0).normal(size=(50, 3))
    >>> len(ht.learn(table, method=learn_star, prune=False).edges)
    2
    """

    model: ClassVar[str]
    channel: ClassVar[NoiseChannel]
    has_correlations: ClassVar[bool] = True
    row_counts: NumericArray  # Of shape (p, p), or (1, 1) if no value is missing.

    @property
    @abstractmethod
    def column_count(self) -> int:
        """The number of columns, p."""

    @property
    def is_complete(self) -> bool:
        """Whether no value is missing, so that all pairs have the same rows."""
        return self.row_counts.shape[-1] == 1

    @cached_property
    def n(self) -> NumericArray:
        """The number of rows in which both columns of each pair are present.

        Returns
        -------
        ndarray of int, shape (p, p)
            Read-only. With ``counts``, a row counts as often as it occurs. With ``weights``, the
            weights are scaled to sum to Kish's effective sample size [1]_, and each pair's sum is
            rounded.

        References
        ----------
        .. [1] Kish (1965). Survey Sampling. Wiley.
        """
        trial_shape = self.row_counts.shape[:-2]
        return np.broadcast_to(
            self.row_counts, (*trial_shape, self.column_count, self.column_count)
        )

    @cached_property
    def correlation(self) -> FloatArray:
        """The correlation of each pair, in the families that define one.

        Returns
        -------
        ndarray of shape (p, p)
            From -1 to 1, and 0 between a constant column and any other. For the models "ising"
            and "gaussian", it is Pearson's correlation. For "mixed", it is the correlation of the
            normal variables that underlie two ordered columns. A nominal column or a non-monotone
            dependence gets the correlation of two normal variables that are as dependent [1]_.

        Raises
        ------
        InputError
            If ``model`` is "categorical".

        References
        ----------
        .. [1] Linfoot (1957). An informational measure of correlation. Information and Control 1,
           85-89.
        """
        raise InputError(
            f"model={self.model!r} has no correlations, which this method needs; use "
            "method='chow-liu'",
            ErrorCode.UNSUPPORTED_OPERATION,
        )

    @cached_property
    @abstractmethod
    def information(self) -> FloatArray:
        """The mutual information of each pair, whose maximum spanning tree is Chow-Liu's [1]_.

        Returns
        -------
        ndarray of shape (p, p)
            In nats. For the models "ising" and "categorical", it is the plug-in estimate from the
            contingency table. For "gaussian" and "mixed", it is ``-log(1 - correlation**2) / 2``,
            capped at about 13.8.

        References
        ----------
        .. [1] Chow and Liu (1968). Approximating discrete probability distributions with
           dependence trees. IEEE Transactions on Information Theory 14, 462-467.
        """

    @cached_property
    def products(self) -> NumericArray:
        """The mean product of each pair's coded values: the weights of Algorithm 1 in [1]_.

        Returns
        -------
        ndarray of shape (p, p)
            For the model "ising", the values are coded as -1 and 1, and are not centered. For
            "gaussian" and "mixed", it equals `correlation`, except in a Gaussian simulation, where
            it is the second moment about the true mean.

        Raises
        ------
        InputError
            If ``model`` is "categorical".

        References
        ----------
        .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy
           data. AISTATS, PMLR 89.
        """
        return self.correlation

    @property
    def column_means(self) -> FloatArray:
        """Each column's mean, when it is coded as ±1 or standardized. The default is 0."""
        return np.zeros(self.n.shape[:-1])

    @property
    def prevalence(self) -> FloatArray | None:
        """Each column's proportion of its high category, or None unless the columns are binary."""
        return None

    def compute_dependence_weights(self) -> list[FloatArray]:
        """Return the weight matrices from which the Chow-Liu learner computes spanning trees.

        A weight's magnitude increases with the mutual information. With missing values the weights
        are on the scale of a correlation, whose standard error is known. A family that returns
        several matrices is a `LackOfFitScorer`.
        """
        return [self.information if self.is_complete else to_gaussian_correlation(self.information)]

    @abstractmethod
    def compute_p_values(self, edges: IndexArray) -> FloatArray:
        """Return the p-value of the test of independence for each pair in ``edges``."""

    def compute_deflated_p_values(self, edges: IndexArray, inflation: FloatArray) -> FloatArray:
        """Return the p-values of independence for ``edges``, at reduced sample sizes.

        Each pair's row count is divided by its variance inflation factor in ``inflation``. The
        default is the t test of the pair's correlation.
        """
        return compute_correlation_p_values(
            self.correlation[*edges.T], self.n[*edges.T] / inflation
        )

    def get_signed_edge_mask(self, edges: IndexArray) -> BoolArray:
        """Return the mask of the ``edges`` whose strengths are signed correlations."""
        return np.full(len(edges), self.has_correlations)

    def select_ordered_columns(self) -> tuple[IndexArray, PairwiseStatistics]:
        """Return the ordered columns' indices and statistics. The default selects every column."""
        return np.arange(self.column_count), self

    @property
    def is_noise_estimable(self) -> bool:
        """Whether the correlations follow the model of noise estimation. The default is True."""
        return True

    def find_nonsignificant_pairs(self, alpha: float) -> IndexArray:
        """Return the pairs that are not significant at ``alpha``, but could enter the tree.

        Such a pair can have a larger weight than a significant pair. The default is no pairs, which
        is correct if the p-value decreases with the weight.
        """
        return np.empty((0, 2), np.int64)

    def compute_noise_reliability_index(self, noise_rates: FloatArray) -> FloatArray:
        """Return each column's correlation with its value before the noise ``noise_rates``."""
        attenuation = self.channel.compute_attenuation(noise_rates)
        reliability = compute_reliability(attenuation, 1 - self.column_means**2)
        return np.sqrt(np.where(noise_rates > 0, reliability, 1))

    def compute_noise_bound_z_scores(self, edges: IndexArray, noise: ColumnNoise) -> FloatArray:
        """Return the z-score by which each edge's dependence exceeds what ``noise`` allows."""
        attenuation = self.channel.compute_attenuation(noise.noise_rates)
        max_correlation = np.sqrt(attenuation[edges].prod(axis=1))
        observed_z, max_z = np.arctanh(
            np.minimum([abs(self.correlation[*edges.T]), max_correlation], _MAX_FINITE_CORRELATION)
        )
        precision = np.maximum(self.n[*edges.T] - FISHER_Z_ROW_OFFSET, 0)
        return np.asarray((observed_z - max_z) * np.sqrt(precision))

    @property
    def residual_matrix_size(self) -> int:
        """The number of rows of the largest square matrix that the goodness-of-fit test builds."""
        return self.column_count


class LackOfFitScorer(Protocol):
    """Statistics with several matrices of dependence weights, selected among by lack of fit."""

    def compute_lack_of_fit(self, weights_index: int, edges: IndexArray, /) -> float:
        """Return the lack of fit of the tree ``edges`` to the weight matrix ``weights_index``."""


@runtime_checkable
class StackableStatistics(Protocol):
    """A class of pairwise statistics that can hold many simulated trials along a leading axis."""

    @classmethod
    def from_product_sums(
        cls, row_counts: IndexArray, product_sums: NumericArray, /
    ) -> PairwiseStatistics:
        """Build the stack from ``row_counts`` (trials,) and ``product_sums`` (trials, p, p)."""


def split_trials(statistics: PairwiseStatistics) -> list[PairwiseStatistics]:
    """Split stacked ``statistics`` into one object per trial; one table gives a list of one."""
    if statistics.row_counts.ndim == 2:
        return [statistics]
    arrays = {field.name: getattr(statistics, field.name) for field in fields(statistics)}
    return [
        replace(statistics, **{name: array[trial] for name, array in arrays.items()})
        for trial in range(len(statistics.row_counts))
    ]


def count_edge_rows(statistics: PairwiseStatistics, edges: IndexArray) -> IndexArray:
    """Count, for each of ``edges``, the rows in which its non-hidden endpoints have values.

    An edge between two hidden nodes gets the largest count of any pair.
    """
    if statistics.is_complete:
        return np.full(len(edges), statistics.row_counts[0, 0], np.int64)
    column_count = statistics.column_count
    u, v = np.sort(edges, axis=1).T
    clipped_u = np.minimum(u, column_count - 1)
    row_counts = statistics.n[clipped_u, np.where(v < column_count, v, clipped_u)]
    return np.where(u < column_count, row_counts, statistics.row_counts.max()).astype(np.int64)


def compute_correlation_p_values(correlation: FloatArray, sample_size: NumericArray) -> FloatArray:
    """Return the two-sided p-values of the t test that each ``correlation`` is zero.

    The statistic r √(n - 2) / √(1 - r²) has Student's t distribution with n - 2 degrees of freedom
    (at least 1), where n is ``sample_size``. The p-value is 1 where n is at most 2.
    """
    degrees_of_freedom = np.maximum(sample_size - 2, 1)
    return np.where(sample_size > 2, betainc(degrees_of_freedom / 2, 0.5, 1 - correlation**2), 1)


def to_absolute_z_scores(p_values: FloatArray | float) -> FloatArray:
    """Return the absolute standard normal z-scores that have the two-sided ``p_values``."""
    return np.asarray(-ndtri(np.maximum(p_values, _MIN_P_VALUE) / 2))


def to_gaussian_information(correlation: FloatArray) -> FloatArray:
    """Return the mutual information, in nats, of two normal variables with this ``correlation``.

    It is capped at about 13.8, so that it is finite at ±1.
    """
    return -0.5 * np.log1p(-np.minimum(correlation**2, _MAX_FINITE_CORRELATION))


def to_gaussian_correlation(information: FloatArray) -> FloatArray:
    """Return the absolute correlation of two normal variables that share ``information`` nats."""
    return np.sqrt(-np.expm1(-2 * information))
