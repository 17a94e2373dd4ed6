"""The tests of the pairs that screening proposes: calibrated for series, and Wald's for events."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, fdtrc

from hiddentree.directed.edge_table import DirectedEdge
from hiddentree.directed.statistics.lagged_design import LaggedDesign
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.statistics.shift_test import compute_shift_test_p_value, standardize_rows
from hiddentree.directed.var_graph.screening import (
    screen_moving_averages,
    screen_nonlinear_terms,
    screen_single_terms,
)
from hiddentree.directed.var_graph.stepwise_regression import (
    OWN_LAG_CRITICAL_VALUE,
    LaggedRegressionFit,
    compute_innovation_correlations,
    estimate_information,
    select_terms_stepwise,
)
from hiddentree.directed.var_graph.target_regression import ConditioningSet, TargetRegression
from hiddentree.directed.var_graph.terms import Term, TermKind, TermLibrary, compute_lag_weights
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.progress import track_progress
from hiddentree.statistics.autocorrelation import replace_nan_with_zero
from hiddentree.statistics.ranks import compute_normal_scores


class Screening(NamedTuple):
    """The stepwise ``regressions`` on lagged values, and what limits the candidates for edges.

    Attributes
    ----------
    statistics
        Indexed [target, source]: the chi-square statistic of the source's best lagged value.
    lagged_mask, contemporaneous_mask
        Indexed [source, target]: the pairs that may be edges.
    candidate_alpha, retention_alpha
        The significance levels for one pair at which it is tested, and at which its terms then stay
        in the target's regression.
    """

    regressions: list[LaggedRegressionFit]
    statistics: FloatArray
    lagged_mask: BoolArray
    contemporaneous_mask: BoolArray
    candidate_alpha: float
    retention_alpha: float


def evaluate_series_pairs(
    design: LaggedDesign, screening: Screening, library: TermLibrary, z_scores: NumericArray
) -> list[DirectedEdge]:
    """Return the lagged and contemporaneous candidates, with p-values from the shift test.

    ``z_scores`` are those of the innovations' pairwise correlations, indexed [lag - 1, target,
    source]. They propose terms that least squares misses under heavy tails or persistence.
    """
    process_count = len(screening.regressions)
    source_mask = screening.lagged_mask.T | np.eye(process_count, dtype=bool)
    linear_terms = [
        _list_linear_terms(target, fit.term_indices, process_count)
        for target, fit in enumerate(screening.regressions)
    ]
    residuals = np.array(
        [
            TargetRegression.from_terms(library, target, terms).compute_residuals()
            for target, terms in enumerate(linear_terms)
        ]
    )
    scores = replace_nan_with_zero(compute_normal_scores(residuals.T).T).astype(np.float32)
    nonlinear_terms = screen_nonlinear_terms(
        library, scores, screening.statistics, source_mask, screening.candidate_alpha
    )

    average_terms = screen_moving_averages(library, source_mask, screening.candidate_alpha)

    # An imputed value carries no information, and adds sampling noise, so it counts twice.
    imputed_fractions = np.broadcast_to(design.imputed_fractions, process_count)
    dof_fraction = library.series.residual_dof_fraction
    information_fractions = dof_fraction * (1 - imputed_fractions) ** 2
    edges = []
    for target in track_progress(range(process_count), "Testing pairs"):
        statistics = z_scores[:, target] ** 2 * screening.lagged_mask[:, target]
        innovation_terms = screen_single_terms(
            library, TermKind.INNOVATION, statistics, screening.candidate_alpha
        )
        terms = [
            *linear_terms[target],
            *innovation_terms,
            *average_terms[target],
            *nonlinear_terms[target],
        ]
        regression = _select_terms(
            TargetRegression.from_terms(library, target, terms),
            innovation_terms[:1],
            screening.candidate_alpha,
        )
        for source in regression.list_sources():
            # A product leaves with either factor.
            if source_mask[target, source] and source in regression.list_sources():
                edges.append(regression.test_source(source, information_fractions[source]))
                if edges[-1].p_value > screening.retention_alpha:
                    regression = regression.remove_source(source)
        residuals[target] = regression.compute_residuals()
    return edges + _test_residual_pairs(design, screening, residuals, dof_fraction)


def evaluate_event_pairs(design: LaggedDesign, screening: Screening) -> list[DirectedEdge]:
    """Return the lagged and contemporaneous candidates, with p-values from Wald's test.

    A lagged pair has the p-value of its most significant term, divided by that lag's weight.
    """
    moments = design.moments
    process_count, sample_count = len(screening.regressions), moments.sample_count
    lag_weights = compute_lag_weights(moments.max_lag)
    edges = []
    for target, fit in enumerate(screening.regressions):
        lags, sources = np.divmod(fit.term_indices, process_count)
        statistics = fit.chi_square_statistics / design.variance_inflation[lags, target, sources]
        for source in sorted(set(sources.tolist()) - {target}):
            source_mask = sources == source
            best_index = np.argmax(statistics * source_mask)
            p_value = fdtrc(1, sample_count, statistics[best_index]) / lag_weights[lags[best_index]]
            edge = DirectedEdge(
                source=source,
                target=target,
                lag=int(lags[best_index]),
                sign=1 if fit.coefficients[best_index] > 0 else -1,
                strength=estimate_information(moments, target, fit, fit.term_indices[~source_mask]),
                p_value=min(p_value, 1),
            )
            edges.append(edge)
    correlations = compute_innovation_correlations(moments, screening.regressions)
    return edges + [edge for edge, _ in _select_neighbors(design, screening, correlations)]


def _list_linear_terms(target: int, term_indices: IndexArray, process_count: int) -> list[Term]:
    """Return the prediction of ``target``, and its screened ``term_indices``.

    A source that a common factor explains is not tested, but stays as a proxy for that factor.
    """
    lags_and_sources = (divmod(index, process_count) for index in term_indices.tolist())
    return [Term(TermKind.PREDICTION, 0, (target,))] + [
        Term(TermKind.VALUE, lag, (source,)) for lag, source in lags_and_sources
    ]


def _select_terms(
    regression: TargetRegression, forced_terms: Sequence[Term], pair_alpha: float
) -> TargetRegression:
    """Return the stepwise selection from the terms of ``regression``, at the level ``pair_alpha``.

    The target's prediction and ``forced_terms`` are always selected.
    """
    library, target, terms = regression.library, regression.target, regression.terms

    def get_critical_value(term: Term) -> float:
        """Return the chi-square statistic that ``term`` needs."""
        if term.kind is TermKind.PREDICTION or term in forced_terms:
            return 0
        if term.kind is TermKind.VALUE and term.sources == (target,):
            return OWN_LAG_CRITICAL_VALUE
        return float(chdtri(1, pair_alpha * library.get_weights_by_lag(term.kind)[term.lag]))

    critical_values = np.array([*map(get_critical_value, terms), np.inf])
    fit = select_terms_stepwise(regression.moments, len(terms), critical_values)
    return TargetRegression.from_terms(library, target, [terms[k] for k in fit.term_indices])


def _test_residual_pairs(
    design: LaggedDesign,
    screening: Screening,
    residuals: FloatArray,
    dof_fraction: float,
) -> list[DirectedEdge]:
    """Return the contemporaneous candidates among ``residuals``, which are NaN where unknown."""
    known_mask = ~np.isnan(residuals)
    residuals = standardize_rows(replace_nan_with_zero(residuals))
    sample_count = design.moments.sample_count
    correlations = LaggedMoments(residuals @ residuals.T / residuals.shape[1], sample_count, 0)
    edges = []
    for edge, neighbors in _select_neighbors(design, screening, correlations):
        pair = [edge.source, edge.target]
        rows = residuals[[*pair, *neighbors]].compress(known_mask[pair].all(axis=0), axis=1)
        degrees_of_freedom = rows.shape[1] - len(rows)
        if degrees_of_freedom > 0:
            conditions = ConditioningSet(standardize_rows(rows[2:]))
            response, regressor = (
                conditions.score_response(rows[0]),
                conditions.score_regressors(rows[1]),
            )
            p_value = compute_shift_test_p_value(
                response, regressor, regressor, degrees_of_freedom * dof_fraction
            )
            edges.append(edge._replace(p_value=p_value))
    return edges


def _select_neighbors(
    design: LaggedDesign, screening: Screening, correlations: LaggedMoments
) -> Iterator[tuple[DirectedEdge, IndexArray]]:
    """Yield each contemporaneous candidate with Wald's p-value, and the processes it is given.

    This is neighbourhood selection (Meinshausen and Bühlmann 2006): each innovation is regressed
    stepwise on the others, from their ``correlations``. A pair is a candidate if either selects the
    other, and keeps the more significant of its two tests.
    """
    sample_count = correlations.sample_count
    inflation = design.compute_contemporaneous_inflation(correlations.matrix)
    critical_values = chdtri(1, screening.retention_alpha) * inflation
    critical_values[~screening.contemporaneous_mask] = np.inf
    candidates = []
    for v, thresholds in enumerate(critical_values):
        fit = select_terms_stepwise(correlations, v, thresholds)
        for u, coefficient, chi_square in zip(
            fit.term_indices.tolist(), fit.coefficients, fit.chi_square_statistics, strict=True
        ):
            edge = DirectedEdge(
                source=min(u, v),
                target=max(u, v),
                lag=0,
                sign=1 if coefficient > 0 else -1,
                strength=np.log1p(chi_square / sample_count) / 2,
                p_value=fdtrc(1, sample_count, chi_square / inflation[v, u]),
            )
            candidates.append((edge, fit.term_indices[fit.term_indices != u]))
    candidates.sort(key=lambda candidate: candidate[0].strength)
    yield from {(edge.source, edge.target): (edge, given) for edge, given in candidates}.values()
