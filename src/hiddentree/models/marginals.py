"""The marginal distribution of one column, and its states: categories or quantile bins."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
lazy from scipy.special import ndtri

from hiddentree.graph import FloatArray
from hiddentree.models.categories import CodeArray, to_numeric_values
from hiddentree.models.pooling import LazyPools, PooledValues, pool_values
from hiddentree.models.quantiles import QuantileFunction
from hiddentree.models.saved_fields import (
    parse_categories,
    parse_finite_array,
    parse_probabilities,
    require_condition,
    require_length,
)
from hiddentree.models.tails import fit_quantile_function
from hiddentree.option_types import COLUMN_KINDS

_KNOTS_PER_BIN = 8  # The number of sample quantiles per bin in format version 2.
_POINTS_PER_INTERVAL = 8  # The number of points of the midpoint rule for a mean value.
_MIN_DIVISOR = 1e-300

# A hidden node's bin count is this factor over its standard deviation given one neighbor, within
# the two limits. All three are empirical choices, of discretization error against time.
_HIDDEN_BIN_COUNT_FACTOR = 8
_MIN_HIDDEN_BIN_COUNT = 24
_MAX_HIDDEN_BIN_COUNT = 96
_PADDED_UNIT_VARIANCE = 1.0001  # It keeps the conditional variance positive at a correlation of 1.
_MAX_HIDDEN_SCORE = 10.0  # The identity map of a hidden node extends past every quadrature grid.


def compute_normal_thresholds(bin_probabilities: FloatArray) -> FloatArray:
    """Return the bounds, from -inf to inf, of standard normal bins with ``bin_probabilities``."""
    cumulative_probabilities = np.zeros(len(bin_probabilities) + 1)
    np.add.accumulate(bin_probabilities, out=cumulative_probabilities[1:])
    cumulative_probabilities[-1] = 1
    return np.asarray(ndtri(np.minimum(np.maximum(cumulative_probabilities, 0), 1)))


def compute_bin_mean_scores(bin_probabilities: FloatArray) -> FloatArray:
    """Return the mean of a standard normal variable within bins of ``bin_probabilities``.

    For a split at the median, the means are ±sqrt(2 / pi):

    >>> compute_bin_mean_scores(np.array([0.5, 0.5])).round(4).tolist()
    [-0.7979, 0.7979]
    """
    thresholds = compute_normal_thresholds(bin_probabilities)
    densities = np.exp(-0.5 * thresholds**2) / math.sqrt(2 * math.pi)
    partial_means = densities[:-1] - densities[1:]
    return np.asarray(partial_means / np.maximum(bin_probabilities, _MIN_DIVISOR))


@dataclass(frozen=True, eq=False)
class MarginalDistribution:
    """The distribution of one column, whose states are its categories or its quantile bins.

    Attributes
    ----------
    kind : {"binary", "ordinal", "nominal", "continuous"}
        The type of variable.
    probabilities : ndarray of shape (state_count,)
        The observed proportion of rows in each state.
    categories : list
        The categories of a discrete column, in order; empty for a continuous column.
    distribution : QuantileFunction, PooledValues, LazyPools or None
        A continuous column's quantile function, or the pools to which it is fitted on first use.
    is_integer : bool
        Whether a continuous column holds only integers.
    sample_quantiles : dict
        The entries ``bounds`` and ``knots`` of format version 2, which are saved again unchanged.
    """

    kind: str
    probabilities: FloatArray
    categories: list[Any] = field(default_factory=list)
    distribution: QuantileFunction | PooledValues | LazyPools | None = None
    is_integer: bool = False
    sample_quantiles: dict[str, Any] = field(default_factory=dict)

    @property
    def is_continuous(self) -> bool:
        """Whether the column is continuous, so that its states are quantile bins."""
        return self.kind == "continuous"

    @classmethod
    def from_max_correlation(cls, max_correlation: float) -> Self:
        """Build the standard normal marginal of a hidden node, with equally probable bins.

        The bin count is inversely proportional to the node's standard deviation given a neighbor
        with the correlation ``max_correlation``, from `_MIN_HIDDEN_BIN_COUNT` to
        `_MAX_HIDDEN_BIN_COUNT`.
        """
        ideal_count = _HIDDEN_BIN_COUNT_FACTOR / np.sqrt(_PADDED_UNIT_VARIANCE - max_correlation**2)
        bin_count = int(np.clip(ideal_count, _MIN_HIDDEN_BIN_COUNT, _MAX_HIDDEN_BIN_COUNT))
        scores = np.array([-_MAX_HIDDEN_SCORE, _MAX_HIDDEN_SCORE])
        identity_map = QuantileFunction(scores, scores)
        return cls("continuous", np.full(bin_count, 1 / bin_count), distribution=identity_map)

    @classmethod
    def from_dict(cls, saved: dict[str, Any], key: str) -> Self:
        """Build the marginal from ``saved``; raise ValueError, naming ``key``, if it is invalid."""
        kind = saved["kind"]
        require_condition(
            kind in COLUMN_KINDS,
            f"{key}.kind is {kind!r}, expected one of {', '.join(COLUMN_KINDS)}",
        )
        state_count = len(saved["masses"])
        probabilities = parse_probabilities(saved["masses"], (state_count,), f"{key}.masses")
        sample_quantiles: dict[str, Any] = {
            name: saved[name] for name in ("bounds", "knots") if name in saved
        }
        if kind != "continuous":
            categories = parse_categories(saved["levels"], f"{key}.levels")
            require_length(categories, state_count, f"{key}.levels", "entry of masses")
            return cls(kind, probabilities, categories, sample_quantiles=sample_quantiles)
        quantile_name = "knots" if sample_quantiles else "quantiles"
        for name in ("whole", quantile_name):
            require_condition(name in saved, f"{key}.{name} is missing")
        is_integer = bool(saved["whole"])
        distribution: QuantileFunction | PooledValues
        if sample_quantiles:
            shape = state_count, _KNOTS_PER_BIN
            knots = parse_finite_array(saved["knots"], shape, f"{key}.knots")
            distribution = _pool_sample_quantiles(knots, probabilities, is_integer)
        else:
            distribution = QuantileFunction.from_dict(saved["quantiles"], f"{key}.quantiles")
        return cls(
            kind,
            probabilities,
            distribution=distribution,
            is_integer=is_integer,
            sample_quantiles=sample_quantiles,
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the entries that `from_dict` reads."""
        saved = {
            "kind": self.kind,
            "masses": self.probabilities,
            "levels": self.categories,
            "whole": self.is_integer,
        }
        if self.is_continuous and not self.sample_quantiles:
            return saved | {"quantiles": self.quantile_function.to_dict()}
        return saved | self.sample_quantiles

    @cached_property
    def quantile_function(self) -> QuantileFunction:
        """The map between a continuous column's normal scores and its values."""
        if isinstance(self.distribution, LazyPools):
            return fit_quantile_function(self.distribution.get_pools())
        if isinstance(self.distribution, PooledValues):
            return fit_quantile_function(self.distribution)
        assert self.distribution is not None
        return self.distribution

    def discretize_values(self, values: FloatArray) -> CodeArray:
        """Return the bin or category code of each of the encoded ``values``; -1 for NaN."""
        if not self.is_continuous:
            return np.fmax(values, -1).astype(np.int16)
        scores = self.quantile_function.evaluate_observations(values).normal_scores
        states = np.searchsorted(compute_normal_thresholds(self.probabilities)[1:-1], scores)
        return np.where(np.isnan(values), -1, states).astype(np.int16)

    @cached_property
    def state_values(self) -> FloatArray:
        """Each state's numeric value: a bin's mean, or a category's value or else its index."""
        if not self.is_continuous:
            return to_numeric_values(self.categories)
        point_probabilities = self.probabilities.repeat(_POINTS_PER_INTERVAL) / _POINTS_PER_INTERVAL
        point_values = self.compute_values(compute_bin_mean_scores(point_probabilities))
        return np.asarray(point_values.reshape(len(self.probabilities), -1).mean(axis=1))

    def compute_values(self, scores: FloatArray) -> FloatArray:
        """Map normal ``scores`` to the column's values, rounded if it holds integers."""
        values = self.quantile_function.compute_values(scores)
        return np.rint(values) if self.is_integer else values

    def compute_mean_values(self, scores: FloatArray, width: float) -> FloatArray:
        """Return the mean value over an interval of ``width`` around each of ``scores``."""
        offsets = (np.arange(_POINTS_PER_INTERVAL) + 0.5) / _POINTS_PER_INTERVAL - 0.5
        point_values = self.quantile_function.compute_values(scores[:, None] + width * offsets)
        return np.asarray(point_values.mean(axis=1))


def _pool_sample_quantiles(
    knots: FloatArray, bin_probabilities: FloatArray, is_integer: bool
) -> PooledValues:
    """Pool the sample quantiles ``knots`` of format version 2, as if they were the data.

    ``knots`` has shape (bins, `_KNOTS_PER_BIN`), and the knots of a bin share its entry of
    ``bin_probabilities`` equally. ``is_integer`` is as in `pool_values`.
    """
    values, value_indices = np.unique(knots.ravel(), return_inverse=True)
    min_row_count = len(bin_probabilities) ** 2  # Of the fit: see `choose_bin_count`.
    value_weights = np.bincount(value_indices, bin_probabilities.repeat(_KNOTS_PER_BIN))
    return pool_values(values, value_weights * min_row_count / _KNOTS_PER_BIN, is_integer)
