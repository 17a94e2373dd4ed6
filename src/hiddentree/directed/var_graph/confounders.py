"""The adjustment of a graph for unobserved common factors: a veto on the pairs that they explain.

A factor makes the innovations of the processes correlated, and each process a predictor of the
others. If a model with factors has a higher penalized likelihood than one with contemporaneous
edges alone, a pair is no lagged edge if the factors significantly reduce its coefficient.
"""

from dataclasses import replace
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
lazy from scipy.linalg import eigh

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.statistics.lagged_design import LaggedDesign
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.time_series import TimeSeries
from hiddentree.directed.var_graph.factor_model import (
    FACTOR_AR_ORDER,
    FORCED_LOADING_LAG,
    FactorModel,
    FactorModelEstimator,
    compute_deviance,
)
from hiddentree.directed.var_graph.stepwise_regression import (
    LaggedRegressionFit,
    compute_critical_values,
    select_terms_stepwise,
)
from hiddentree.graph import BoolArray, FloatArray
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

_MAX_FACTOR_COUNT = 3  # A limit on cost, which grows with the cube of the number of factors.
# A factor is identified only by three processes or more. Empirical: with a larger `pair_share`, it
# is a copy of an observed process (a Heywood case), or the dependence of one pair.
_MAX_PAIR_SHARE = 0.9
_MIN_UNIQUENESS = 1e-4  # Of a process's innovation variance. Below it, a factor is such a copy too.
# A factor correlates all pairs of its processes. This limit keeps their edges linear in number.
_MAX_PARTNER_COUNT = 4


class ConfounderAdjustment(NamedTuple):
    """The pairs that may still be lagged and contemporaneous edges, indexed [source, target].

    ``has_common_factor`` is whether they were adjusted for an unobserved common factor.
    """

    lagged_mask: BoolArray
    contemporaneous_mask: BoolArray
    has_common_factor: bool
    notes: list[Note]


class _ScoredModel(NamedTuple):
    """A ``model`` fitted from ``initial_scores``, with its innovations' correlations and edges."""

    model: FactorModel
    initial_scores: FloatArray
    correlations: LaggedMoments
    contemporaneous_mask: BoolArray
    penalized_deviance: float


def adjust_for_confounders(
    design: LaggedDesign,
    series: TimeSeries | None,
    regressions: list[LaggedRegressionFit],
    level: float,
) -> ConfounderAdjustment:
    """Return the pairs whose dependence no common factor explains: all, if there is no factor.

    ``regressions`` are stepwise fits on ``design`` at a liberal level, and ``series`` holds its
    processes. It is None for sparse events, which get no factor. A factor is added while the
    innovations are correlated at the significance level ``level``, and a penalized likelihood
    selects their number. The search ends at the first model whose factors are not identified.
    """
    moments = design.moments
    process_count = len(regressions)
    all_pairs_mask = np.ones((process_count, process_count), dtype=bool)
    unadjusted = ConfounderAdjustment(
        all_pairs_mask, all_pairs_mask, has_common_factor=False, notes=[]
    )
    # k factors are identified only among 2k + 1 processes or more (Anderson and Rubin 1956).
    max_factor_count = min(_MAX_FACTOR_COUNT, (process_count - 1) // 2)
    if series is None or not max_factor_count:
        return unadjusted
    model = FactorModel(
        regressions,
        factor_moments=np.empty((0, len(moments.matrix))),
        deviance=compute_deviance(regressions, moments.sample_count),
        variance_inflation=np.ones(process_count),
    )
    correlations = model.compute_innovation_correlations(moments)
    if not _has_common_correlation(correlations, level):
        return unadjusted

    own_lag_terms = process_count * np.arange(1, moments.max_lag + 1)
    estimator = FactorModelEstimator(
        moments,
        values=replace_nan_with_zero(series.values),
        window_end_mask=series.complete_history_lengths >= moments.max_lag,
        candidate_terms=[
            np.union1d(target + own_lag_terms, fit.term_indices)
            for target, fit in enumerate(regressions)
        ],
        critical_values=compute_critical_values(design, level),
    )
    top_indices = process_count - max_factor_count, process_count - 1
    _, components = eigh(correlations.matrix, subset_by_index=top_indices)
    scores = components[:, ::-1].T @ estimator.values
    scores /= scores.std(axis=1, keepdims=True)
    best = baseline = _score_model(estimator, model, scores[:0], correlations)
    for factor_count in range(1, max_factor_count + 1):
        candidate = _fit_and_score_model(estimator, scores[:factor_count], regressions)
        if candidate is None:
            break
        best = min(best, candidate, key=attrgetter("penalized_deviance"))
        if not _has_common_correlation(candidate.correlations, level):
            break
    if not len(best.initial_scores):
        return unadjusted

    # A factor in the measurements needs a loading at the lag of each edge.
    max_edge_lag = max(
        (terms[terms % process_count != target] // process_count).max(initial=0)
        for target, terms in enumerate(map(best.model.get_design_terms, range(process_count)))
    )
    if max_edge_lag > FORCED_LOADING_LAG:
        estimator = replace(estimator, max_loading_lag=int(max_edge_lag) + FORCED_LOADING_LAG)
        best = _fit_and_score_model(estimator, best.initial_scores, regressions) or best
    return _build_adjustment(estimator, best, baseline, level)


def _has_common_correlation(correlations: LaggedMoments, level: float) -> bool:
    """Test the largest eigenvalue of the clipped ``correlations`` against independence.

    For n samples of p independent standard normal variables, its root exceeds 1 + (√p + t) / √n
    with a probability of at most exp(-t² / 2) (Davidson and Szarek 2001), here ``level``. The
    correlations are clipped so that, by Gershgorin's theorem, the bound is exceeded only if some
    process is correlated with more than √p / 2 others. So a few strong edges start no fit.
    """
    root_process_count = np.sqrt(len(correlations.matrix))
    deviation = root_process_count + np.sqrt(-2 * np.log(level))
    bound = (1 + deviation / np.sqrt(correlations.sample_count)) ** 2
    limit = 2 * (bound - 1) / root_process_count
    matrix = correlations.matrix.clip(-limit, limit)
    np.fill_diagonal(matrix, 1)
    return bool(np.linalg.eigvalsh(matrix)[-1] > bound)


def _fit_and_score_model(
    estimator: FactorModelEstimator, scores: FloatArray, baseline_fits: list[LaggedRegressionFit]
) -> _ScoredModel | None:
    """Fit and score the model whose factors start at ``scores``; None if they are unidentified."""
    try:
        model = estimator.fit_model(scores)
    except np.linalg.LinAlgError:  # A process has no innovation left, given the factors.
        return None
    min_uniqueness = min(
        fit.residual_variance / baseline_fit.residual_variance
        for fit, baseline_fit in zip(model.regressions, baseline_fits, strict=True)
    )
    if model.pair_share > _MAX_PAIR_SHARE or min_uniqueness < _MIN_UNIQUENESS:
        return None
    correlations = model.compute_innovation_correlations(estimator.moments)
    return _score_model(estimator, model, scores, correlations)


def _score_model(
    estimator: FactorModelEstimator,
    model: FactorModel,
    initial_scores: FloatArray,
    correlations: LaggedMoments,
) -> _ScoredModel:
    """Add contemporaneous edges to ``model``, whose innovations have the given ``correlations``.

    Each innovation is regressed stepwise on the preceding ones, with the critical values of lag 1.
    The penalty of any term is its target's median critical value at that lag, which allows for
    heavy tails. The score omits the terms that are not worth their penalty. The factors' own
    coefficients have the penalty of BIC.
    """
    process_count = len(model.regressions)
    sample_count = correlations.sample_count
    contemporaneous_mask = np.zeros((process_count, process_count), dtype=bool)
    thresholds = np.minimum(estimator.critical_values[:, 1], estimator.critical_values[:, 1].T)
    np.fill_diagonal(thresholds, np.inf)
    penalized_deviance = model.deviance - compute_deviance(model.regressions, sample_count)
    penalized_deviance += FACTOR_AR_ORDER * len(initial_scores) ** 2 * np.log(sample_count)
    for target, (fit, row) in enumerate(zip(model.regressions, thresholds, strict=True)):
        finite_thresholds = row[np.isfinite(row)]
        penalty = np.median(finite_thresholds) if len(finite_thresholds) else np.log(sample_count)
        penalties = np.full(len(fit.term_indices), penalty)
        row[target:] = np.inf
        fits = [
            select_terms_stepwise(correlations, target, row * model.variance_inflation[target]),
            estimator.regress_process(model.factor_moments, target, fit.term_indices, penalties),
        ]
        contemporaneous_mask[fits[0].term_indices, target] = True
        term_count = sum(len(pruned_fit.term_indices) for pruned_fit in fits)
        penalized_deviance += compute_deviance(fits, sample_count) + penalty * term_count
    contemporaneous_mask |= contemporaneous_mask.T
    return _ScoredModel(
        model, initial_scores, correlations, contemporaneous_mask, penalized_deviance
    )


def _build_adjustment(
    estimator: FactorModelEstimator,
    scored_model: _ScoredModel,
    baseline: _ScoredModel,
    level: float,
) -> ConfounderAdjustment:
    """Veto the pairs that ``scored_model`` explains, relative to ``baseline``, which has no factor.

    A process has a loading if its chi-square statistic exceeds the BIC penalty. Two such processes
    need a screened term for a lagged edge. For a contemporaneous one, they need an edge in
    ``scored_model``, or one must be among the other's `_MAX_PARTNER_COUNT` most correlated.
    """
    model = scored_model.model
    width = len(model.factor_moments)
    min_statistic = np.log(estimator.moments.sample_count)
    loaded_mask = np.array(
        [
            (fit.chi_square_statistics[fit.term_indices < width] > min_statistic).any()
            for fit in model.regressions
        ]
    )
    factor_count = len(scored_model.initial_scores)
    subject = (
        "An unobserved common factor drives"
        if factor_count == 1
        else f"{factor_count} unobserved common factors drive"
    )
    text = (
        f"{subject} {loaded_mask.sum()} of the processes. Lagged edges that this explains were "
        "removed, and contemporaneous ones may be due to it. List known causes in the option given."
    )
    lagged_mask = ~np.outer(loaded_mask, loaded_mask)
    contemporaneous_mask = lagged_mask | scored_model.contemporaneous_mask
    # The first rank is that of the process itself.
    ranks = np.argsort(-abs(baseline.correlations.matrix)).argsort()
    contemporaneous_mask |= np.minimum(ranks, ranks.T) <= _MAX_PARTNER_COUNT
    for target in np.flatnonzero(loaded_mask).tolist():
        fit = baseline.model.regressions[target]
        for source in set((fit.term_indices % len(loaded_mask)).tolist()) - {target}:
            lagged_mask[source, target] = not _is_explained(
                estimator, model, fit, source, target, level
            )
    return ConfounderAdjustment(
        lagged_mask,
        contemporaneous_mask,
        has_common_factor=True,
        notes=[Note(text, NoteCode.HIDDEN_NODES)],
    )


def _is_explained(
    estimator: FactorModelEstimator,
    model: FactorModel,
    baseline_fit: LaggedRegressionFit,
    source: int,
    target: int,
    level: float,
) -> bool:
    """Return whether ``model`` explains each term of ``source`` in the target's ``baseline_fit``.

    A term is refitted given the factors and the target's own lags: once with the target's other
    sources, and once with the source's own sources. As in the PC algorithm (Spirtes et al. 2000),
    either set may explain it, if it is then not significant at the familywise ``level``. That could
    be a lack of power. So if it was significant in ``baseline_fit``, its coefficient must also have
    decreased, by a one-sided test at ``level``.
    """
    process_count, width = len(model.regressions), len(model.factor_moments)
    target_terms, source_terms = model.get_design_terms(target), model.get_design_terms(source)
    own_terms = target_terms[target_terms % process_count == target]
    source_terms = source_terms[source_terms % process_count != source]
    for index in np.flatnonzero(baseline_fit.term_indices % process_count == source):
        term = baseline_fit.term_indices[index]
        lag = term // process_count
        critical_value = estimator.critical_values[target, lag, source]
        was_significant = baseline_fit.chi_square_statistics[index] > critical_value
        for conditions in target_terms, np.union1d(own_terms, source_terms + lag * process_count):
            conditions = np.setdiff1d(conditions[conditions < len(estimator.moments.matrix)], term)
            all_terms = np.concatenate([[width + term], np.arange(width), width + conditions])
            fit = estimator.regress_process(model.factor_moments, target, all_terms)
            statistic = fit.chi_square_statistics[0] / model.variance_inflation[target]
            ratio = fit.coefficients[0] / baseline_fit.coefficients[index]
            # The standard error of the ratio is |ratio| / √statistic.
            has_decreased = (1 - ratio) * np.sqrt(statistic) >= -ndtri(level) * abs(ratio)
            if statistic <= critical_value and (has_decreased or not was_significant):
                break
        else:
            return False
    return True
