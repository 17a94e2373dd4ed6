"""Computing the `PilotSummary` of a fit, from the pairwise statistics of its family."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from hiddentree.graph import BoolArray, FloatArray
from hiddentree.memoization import DeferredValue
from hiddentree.models.base import TreeModel
from hiddentree.models.discretization import discretize_columns
from hiddentree.models.gaussian import GaussianModel
from hiddentree.pilot_summary import (
    ColumnChannels,
    PilotSummary,
    attenuate_correlations,
    to_fisher_z,
)
from hiddentree.statistics.base import PRUNING_ALPHA, PairwiseStatistics, to_gaussian_correlation
from hiddentree.statistics.categorical import CategoricalStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.gaussian import GaussianDataset, GaussianTableStatistics
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.mixed.pairwise import MixedStatistics

# Rows times columns. With 200 columns, they give a correlation's variance to within about 10%.
_MAX_MOMENT_VALUE_COUNT = 200_000
_MIN_MINORITY_COUNT = 5  # The usual minimum count for a normal approximation (Cochran 1954).
_MIN_DIVISOR = 1e-12


def prepare_pilot_summary(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    model: TreeModel,
    level: float = PRUNING_ALPHA,
) -> Callable[[], PilotSummary]:
    """Return a function that summarizes ``dataset``, and that is pickled without its rows.

    The pairwise ``statistics`` gave ``model``, with no hidden node, pruned at ``level``.
    """
    frequencies = None if dataset.weights is None else dataset.weights.frequencies
    return partial(
        _summarize_pilot,
        statistics,
        model,
        dataset.find_constant_columns(statistics),
        DeferredValue(
            partial(_estimate_variance_ratios, dataset, statistics), dataset.is_retainable
        ),
        design_effects=dataset.design.inflation_matrix,
        row_count=dataset.row_count if frequencies is None else int(frequencies.sum()),
        cluster_count=dataset.design.cluster_count,
        level=float(level),
    )


def _summarize_pilot(
    statistics: PairwiseStatistics,
    model: TreeModel,
    constant_columns: list[int],
    get_variance_ratios: Callable[[], FloatArray],
    **design_fields: Any,
) -> PilotSummary:
    """Return the summary with the variance ratios and ``design_fields``, from ``statistics``.

    ``constant_columns`` are indices into the columns of ``model``. The summary is rounded at once,
    so that saving it changes no plan.
    """
    channels = ColumnChannels.from_model(model)
    variance_ratios = get_variance_ratios()
    slopes = np.ones((1, 1))
    skewness = np.zeros(statistics.column_count)
    if isinstance(statistics, MixedStatistics):
        moments = statistics.marginal_moments
        clean_correlation = statistics.observed_scale_correlation
        slopes = _estimate_slopes(
            clean_correlation,
            statistics.correlation,
            statistics.discretization_attenuation,
            statistics,
        )
        is_discrete = np.array(model.node_kinds) != "continuous"
        correlation = attenuate_correlations(
            clean_correlation,
            np.where(is_discrete, channels.reliability_indices, 1),
            channels.nominal_mask,
        )
        variance_ratios = np.where(statistics.signed_pair_mask, variance_ratios, 1)
        skewness = np.where(moments.nominal_mask, 0, moments.skewness)
    elif isinstance(statistics, CategoricalStatistics):
        parameter_counts = np.maximum(statistics.category_counts - 1, 1)
        extra_degrees = np.outer(parameter_counts, parameter_counts) - 1
        bias = extra_degrees / (2 * np.maximum(statistics.n, 1))
        correlation = to_gaussian_correlation(np.maximum(statistics.information - bias, 0))
    else:
        correlation = statistics.correlation
    varying_mask = ~_get_nearly_constant_mask(statistics, model)
    varying_mask[constant_columns] = False
    summary = PilotSummary(
        correlation=correlation,
        slopes=slopes,
        variance_ratios=variance_ratios,
        pair_row_counts=statistics.n * np.outer(varying_mask, varying_mask),
        skewness=skewness,
        **design_fields,
    )
    return PilotSummary.from_saved(summary.to_saved(), statistics.column_count)


def _get_nearly_constant_mask(statistics: PairwiseStatistics, model: TreeModel) -> BoolArray:
    """Return the mask of the columns with no edge in ``model``, and almost all rows in one state.

    One coincidence decides the correlations of such a column, so they are far from normal.
    """
    if isinstance(model, GaussianModel):
        return np.zeros(statistics.column_count, bool)
    marginals, _ = discretize_columns(model)
    mode_probabilities = np.array([marginal.probabilities.max() for marginal in marginals])
    mask = (1 - mode_probabilities) * statistics.n.diagonal() < _MIN_MINORITY_COUNT
    mask[model.edges] = False
    return np.asarray(mask)


def _estimate_slopes(
    correlation: FloatArray,
    strengths: FloatArray,
    slopes_at_zero: FloatArray,
    statistics: PairwiseStatistics,
) -> FloatArray:
    """Return the ratio of the Fisher z of ``correlation`` to that of ``strengths``.

    Near zero that ratio is unstable. So it is averaged with its limit, ``slopes_at_zero``, which is
    weighted by the sampling variance of a correlation in ``statistics``.
    """
    z = abs(to_fisher_z(correlation))
    strength_z = abs(to_fisher_z(strengths))
    variances = 1 / np.maximum(statistics.n, 1)
    slopes = (z * strength_z + slopes_at_zero * variances) / (strength_z**2 + variances)
    return np.where(slopes_at_zero > 0, slopes, 1)  # A constant column has no slope.


def _estimate_variance_ratios(
    dataset: EncodedDataset, statistics: PairwiseStatistics
) -> FloatArray:
    """Return the variance of each correlation in ``statistics``, over that of two normal columns.

    The variance is the mean square of the influence function xy - r (x² + y²) / 2, in evenly spaced
    rows of ``dataset``, so it assumes no distribution. It is 1 for binary and categorical models.
    """
    max_row_count = _MAX_MOMENT_VALUE_COUNT // statistics.column_count
    if isinstance(dataset, MixedDataset) and isinstance(statistics, MixedStatistics):
        rows = np.arange(0, dataset.row_count, math.ceil(dataset.row_count / max_row_count))
        scores = dataset.compute_scores(rows)
        r = statistics.score_correlation
    elif isinstance(dataset, GaussianDataset) and isinstance(statistics, GaussianTableStatistics):
        rows = dataset.row_subsample.row_indices
        stride = math.ceil(len(rows) / max_row_count)
        rows = rows[::stride]
        values = dataset.subsample_values[:, ::stride]
        scales = np.where(statistics.standard_deviations > 0, statistics.standard_deviations, 1)
        scores = (values - statistics.raw_means[:, None]) / scales[:, None]
        r = statistics.correlation
    else:
        return np.ones((1, 1))
    row_weights = np.ones(1)
    if (weights := dataset.weights) is not None:
        frequencies = 1 if weights.frequencies is None else weights.frequencies[rows]
        row_weights = weights.values[rows] ** 2 / frequencies
    observed_mask = np.isfinite(scores)
    scores = np.where(observed_mask, scores, 0)
    squares = scores**2
    # Without missing values, a sum over each pair's rows is the same for all pairs of a column.
    indicators = (observed_mask[:1] if observed_mask.all() else observed_mask).astype(np.float64)
    one_sided_sums = r**2 / 4 * (row_weights * squares**2 @ indicators.T)
    one_sided_sums -= r * (row_weights * squares * scores @ scores.T)
    sums = (1 + r**2 / 2) * (row_weights * squares @ squares.T) + one_sided_sums + one_sided_sums.T
    variances = sums / np.maximum(row_weights * indicators @ indicators.T, _MIN_DIVISOR)
    return np.asarray(variances / (1 - np.tanh(to_fisher_z(r)) ** 2) ** 2)
