"""The terms by which a source may enter a target's regression, and their prior weights."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiddentree.directed.statistics.shift_test import standardize_rows
from hiddentree.directed.time_series import TimeSeries
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

WINSORIZING_LIMIT = 3  # In standard deviations. Empirical: it bounds the leverage of one step.
_LAG_WEIGHT_EXPONENT = -2  # An empirical prior: most effects have a short lag.
_AVERAGED_STEP_COUNT = 5  # Empirical: it trades the source's noise against the lag's precision.
_MIN_MAGNITUDE_STD = 1e-3  # Below it, the magnitude is a linear function of a binary process.


class TermKind(Enum):
    """A function of the source's past."""

    VALUE = auto()
    # The normal score of what the source's own past does not predict. It is stationary, and has
    # no cycle or outlier, whatever the source has.
    INNOVATION = auto()
    # Of `_AVERAGED_STEP_COUNT` values: for a noisy source, or an effect that is spread over lags.
    MOVING_AVERAGE = auto()
    DIFFERENCE = auto()  # For an effect that is added to a persistent target, and does not last.
    MAGNITUDE = auto()  # The winsorized absolute value, less its regression on the value.
    PRODUCT = auto()  # Of the winsorized values of two processes.
    PREDICTION = auto()  # Of the target from its own long past, at lag 0. It is never tested.


# Each kind's fraction of a pair's significance level. An empirical prior: most effects are linear.
WEIGHT_BY_KIND = {
    TermKind.VALUE: 0.2,
    TermKind.INNOVATION: 0.3,
    TermKind.MOVING_AVERAGE: 0.2,
    TermKind.DIFFERENCE: 0.2,
    TermKind.MAGNITUDE: 0.05,
    TermKind.PRODUCT: 0.05,
}
LINEAR_KINDS = TermKind.VALUE, TermKind.INNOVATION, TermKind.MOVING_AVERAGE, TermKind.DIFFERENCE


class Term(NamedTuple):
    """A regressor: a function, of the given ``kind``, of one or two ``sources`` at a ``lag``."""

    kind: TermKind
    lag: int
    sources: tuple[int, ...]


def compute_lag_weights(max_lag: int) -> FloatArray:
    """Return the fraction of a significance level that each lag from 0 to ``max_lag`` gets.

    >>> compute_lag_weights(2).tolist()
    [0.0, 0.8, 0.2]
    """
    weights = np.arange(1.0, max_lag + 1) ** _LAG_WEIGHT_EXPONENT
    return np.append(0, weights / weights.sum())


def lag_within_trials(
    values: FloatArray, lag: int, step_indices: IndexArray, fill_value: float = 0
) -> FloatArray:
    """Delay ``values`` by a positive ``lag``, with ``fill_value`` at the start of each trial."""
    lagged_values = np.empty_like(values)
    lagged_values[..., lag:] = values[..., :-lag]
    np.copyto(lagged_values, fill_value, where=step_indices < lag)
    return lagged_values


@dataclass(frozen=True, eq=False)
class TermLibrary:
    """The values and the weights of every term of standardized ``series``, up to ``max_lag``.

    Attributes
    ----------
    innovations, innovation_scores
        The residuals of each process's own autoregression, and their normal scores. Both have the
        shape of ``series.values``, with NaN where unknown.
    """

    series: TimeSeries
    innovations: FloatArray
    innovation_scores: FloatArray
    max_lag: int

    @cached_property
    def winsorized_values(self) -> FloatArray:
        """The processes limited to `WINSORIZING_LIMIT`, with 0 for missing values."""
        values = replace_nan_with_zero(self.series.values)
        return np.clip(values, -WINSORIZING_LIMIT, WINSORIZING_LIMIT, dtype=np.float32)

    @cached_property
    def magnitudes(self) -> FloatArray:
        """The standardized terms of the kind `TermKind.MAGNITUDE`, at lag 0."""
        values = standardize_rows(replace_nan_with_zero(self.series.values).astype(np.float32))
        magnitudes = abs(self.winsorized_values)
        magnitudes -= magnitudes.mean(axis=1, keepdims=True)
        magnitudes -= np.vecdot(magnitudes, values)[:, None] / values.shape[1] * values
        stds = magnitudes.std(axis=1, keepdims=True)
        return np.asarray(magnitudes / np.where(stds > _MIN_MAGNITUDE_STD, stds, np.inf))

    @cached_property
    def moving_averages(self) -> FloatArray:
        """The standardized terms of the kind `TermKind.MOVING_AVERAGE`, at lag 0.

        The first steps of a trial average the values that they have.
        """
        values = replace_nan_with_zero(self.series.values)
        step_indices = self.series.step_indices
        sums = values.copy()
        for lag in range(1, _AVERAGED_STEP_COUNT):
            sums += lag_within_trials(values, lag, step_indices)
        sums /= np.minimum(step_indices + 1, _AVERAGED_STEP_COUNT)
        return standardize_rows(sums).astype(np.float32)

    @cached_property
    def _lag_weights(self) -> FloatArray:
        return compute_lag_weights(self.max_lag)

    def get_weights_by_lag(self, kind: TermKind) -> FloatArray:
        """Return the fraction of a pair's significance level for a term of ``kind``, by lag.

        The weights of all terms of one source sum to 1. A product shares its weight with the
        products of that source and every other process.
        """
        weight = WEIGHT_BY_KIND[kind]
        if kind is TermKind.PRODUCT:
            weight /= len(self.series.names)
        return weight * self._lag_weights

    def compute_values(self, term: Term) -> FloatArray:
        """Return ``term`` at every step.

        Where it is unknown, a value or a prediction is NaN, since a regression must omit that step
        to condition on it. Any other term is 0.
        """
        source, step_indices = term.sources[0], self.series.step_indices
        values = self.series.values[source]
        match term.kind:
            case TermKind.PREDICTION:
                return np.asarray(values - self.innovations[source])
            case TermKind.VALUE:
                return lag_within_trials(values, term.lag, step_indices, np.nan)
            case TermKind.INNOVATION:
                values = replace_nan_with_zero(self.innovation_scores[source])
            case TermKind.MOVING_AVERAGE:
                values = self.moving_averages[source]
            case TermKind.DIFFERENCE:
                previous_values = lag_within_trials(values, 1, step_indices, np.nan)
                values = replace_nan_with_zero(values - previous_values)
            case TermKind.MAGNITUDE:
                values = self.magnitudes[source]
            case TermKind.PRODUCT:
                values = self.winsorized_values[source] * self.winsorized_values[term.sources[1]]
        return lag_within_trials(values, term.lag, step_indices)
