"""The lagged values of a vector autoregression: their moments and variance inflation."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddentree.directed.statistics.innovations import CrossCorrelation, remove_gaussian_inflation
from hiddentree.directed.statistics.regression import MAX_MOMENT_DIMENSION, LaggedMoments
from hiddentree.directed.time_series import TimeSeries, compute_max_feasible_lag
from hiddentree.graph import BoolArray, FloatArray

_TRIAL_STEPS_PER_LAG = 8  # Empirical: a longer lag would discard over an eighth of each trial.


class LaggedDesign(NamedTuple):
    """The regressors of p processes: each of them at each lag.

    Attributes
    ----------
    moments
        The lagged moments of the processes.
    variance_inflation
        The divisor of each term's chi-square statistic, indexed [lag, target, source].
    allowed_edge_mask
        Whether an edge is allowed, indexed [source, target].
    imputed_fractions
        The fraction of each process's values that was imputed.
    """

    moments: LaggedMoments
    variance_inflation: FloatArray
    allowed_edge_mask: BoolArray
    imputed_fractions: FloatArray | float = 0

    def compute_contemporaneous_inflation(self, correlations: FloatArray) -> FloatArray:
        """Return the inflation at lag 0 of innovations that have the given ``correlations``."""
        return np.maximum(remove_gaussian_inflation(self.variance_inflation[0], correlations), 1)


def build_lagged_design(
    series: TimeSeries,
    cross_correlation: CrossCorrelation,
    allowed_edge_mask: BoolArray,
    imputed_fractions: FloatArray,
) -> LaggedDesign:
    """Build the design of standardized ``series``, at the lags of ``cross_correlation``.

    The longest lag is reduced to what the trial length, the missing values and
    `MAX_MOMENT_DIMENSION` allow.
    """
    order = min(
        len(cross_correlation.product_sums) - 1,
        MAX_MOMENT_DIMENSION // len(series.names) - 1,
        series.trial_length // _TRIAL_STEPS_PER_LAG,
    )
    order = max(1, compute_max_feasible_lag(series.complete_history_lengths, order))
    moments = LaggedMoments.from_time_series(series, order)
    dof_fraction = series.residual_dof_fraction
    inflation = cross_correlation.variance_inflation[: order + 1].astype(np.float64) * dof_fraction
    return LaggedDesign(
        moments=replace(moments, sample_count=int(moments.sample_count * dof_fraction)),
        variance_inflation=np.maximum(inflation, 1),
        allowed_edge_mask=allowed_edge_mask,
        imputed_fractions=imputed_fractions,
    )
