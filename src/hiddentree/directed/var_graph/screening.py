"""The candidate terms of each target, beyond the lagged values that stepwise regression selects.

Screening only proposes terms. Their tests allow for every term that it could have proposed.
"""

from collections.abc import Sequence

import numpy as np
from scipy.special import chdtri

from hiddentree.directed.statistics.lagged_products import sum_lagged_products
from hiddentree.directed.statistics.shift_test import standardize_rows
from hiddentree.directed.var_graph.terms import Term, TermKind, TermLibrary, lag_within_trials
from hiddentree.graph import BoolArray, FloatArray, NumericArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.stepwise import ENTRY_THRESHOLD_FRACTION

# Limits on the cost for each target, which then does not grow with the number of processes.
_MAX_CANDIDATE_COUNT = 3  # Of each kind of term that has one source.
_MAX_PRODUCT_COUNT = 6  # At each lag.
_MAX_PRODUCT_SOURCE_COUNT = 20
_MAX_NONLINEAR_LAG = 3


def screen_single_terms(
    library: TermLibrary, kind: TermKind, statistics: NumericArray, pair_alpha: float
) -> list[Term]:
    """Return the best term of ``kind`` of each of the few best sources, the best first.

    ``statistics`` are one target's chi-square statistics, indexed [lag - 1, source]. A term must
    reach `ENTRY_THRESHOLD_FRACTION` of its critical value, for the level ``pair_alpha``.
    """
    weights = library.get_weights_by_lag(kind)[1 : len(statistics) + 1]
    ratios = statistics / chdtri(1, pair_alpha * weights)[:, None]
    best_ratios = ratios.max(axis=0)
    return [
        Term(kind, 1 + int(ratios[:, source].argmax()), (source,))
        for source in np.argsort(-best_ratios)[:_MAX_CANDIDATE_COUNT].tolist()
        if best_ratios[source] > ENTRY_THRESHOLD_FRACTION
    ]


def screen_moving_averages(
    library: TermLibrary, source_mask: BoolArray, pair_alpha: float
) -> list[list[Term]]:
    """Return the moving averages at lag 1 that correlate most with each target's innovations.

    ``source_mask``, the allowed sources, is indexed [target, source].
    """
    step_indices = library.series.step_indices
    scores = replace_nan_with_zero(library.innovation_scores).astype(np.float32)
    sums = scores @ lag_within_trials(library.moving_averages, 1, step_indices).T
    return [
        screen_single_terms(library, TermKind.MOVING_AVERAGE, statistics[None], pair_alpha)
        for statistics in source_mask * sums**2 / len(step_indices)
    ]


def screen_nonlinear_terms(
    library: TermLibrary,
    residual_scores: NumericArray,
    linear_statistics: FloatArray,
    source_mask: BoolArray,
    pair_alpha: float,
) -> list[list[Term]]:
    """Return the magnitudes and the products that may explain each target's ``residual_scores``.

    Every source's magnitude is screened. Products are screened among the target and its
    `_MAX_PRODUCT_SOURCE_COUNT` best sources. These are ranked by the largest of three statistics:
    ``linear_statistics``, that of the magnitude, and that between the magnitudes of source and
    residual, which are correlated if the residual holds a product (Fan et al. 2016).

    ``linear_statistics`` and ``source_mask``, the allowed sources, are indexed [target, source].
    """
    step_indices = library.series.step_indices
    max_lag = min(library.max_lag, _MAX_NONLINEAR_LAG)
    responses = np.vstack([residual_scores, standardize_rows(abs(residual_scores))])
    previous_magnitudes = lag_within_trials(library.magnitudes, 1, step_indices)
    sums = sum_lagged_products(responses, previous_magnitudes, max_lag - 1, step_indices)
    magnitude_statistics, volatility_statistics = np.split(sums**2 / len(step_indices), 2, axis=1)
    magnitude_statistics *= source_mask
    evidence = np.maximum(magnitude_statistics, volatility_statistics).max(axis=0)
    evidence = np.maximum(evidence, linear_statistics)
    np.fill_diagonal(evidence, np.inf)

    terms_by_target = []
    for target, scores in enumerate(residual_scores):
        ranked_sources = np.argsort(-evidence[target], kind="stable")
        sources = ranked_sources[source_mask[target, ranked_sources]][:_MAX_PRODUCT_SOURCE_COUNT]
        terms = screen_single_terms(
            library, TermKind.MAGNITUDE, magnitude_statistics[:, target], pair_alpha
        )
        terms += _screen_products(library, scores, sources.tolist(), max_lag, pair_alpha)
        terms_by_target.append(terms)
    return terms_by_target


def _screen_products(
    library: TermLibrary,
    residual_scores: NumericArray,
    sources: Sequence[int],
    max_lag: int,
    pair_alpha: float,
) -> list[Term]:
    """Return the products of two of ``sources`` that correlate most with ``residual_scores``."""
    step_indices = library.series.step_indices
    values = library.winsorized_values[sources]
    squares = values**2
    variances = np.maximum(squares @ squares.T, np.finfo(values.dtype).tiny)
    critical_values = chdtri(1, pair_alpha * library.get_weights_by_lag(TermKind.PRODUCT))
    terms = []
    for lag in range(1, max_lag + 1):
        later_scores = np.roll(residual_scores * (step_indices >= lag), -lag)
        statistics = np.triu(((values * later_scores) @ values.T) ** 2 / variances, 1).ravel()
        for index in np.argsort(-statistics)[:_MAX_PRODUCT_COUNT]:
            if statistics[index] > ENTRY_THRESHOLD_FRACTION * critical_values[lag]:
                first, second = divmod(index, len(sources))
                terms.append(Term(TermKind.PRODUCT, lag, (sources[first], sources[second])))
    return terms
