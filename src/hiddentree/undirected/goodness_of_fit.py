"""The fit check: compare each pair's observed dependence with the one that the tree implies."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
lazy from scipy.special import chdtrc, chdtri, chndtrinc

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.fit_check import FitCheck, PairResidual
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.base import TreeModel
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.number_formats import format_p_clause
from hiddentree.progress import report_progress
from hiddentree.statistics.base import PairwiseStatistics, ResidualMatrices
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.undirected.explained.hidden_states import HiddenStateMoments
from hiddentree.undirected.path_retest import PathRetest
from hiddentree.undirected.residual_matrix import select_residual_matrix
from hiddentree.undirected.search import UndirectedTreeSearch

GOODNESS_OF_FIT_ALPHA = 0.01  # The significance level over all pairs; a convention.
# Columns, or categories in all. It bounds memory: the check holds a dozen matrices of this order.
MAX_RESIDUAL_DIMENSION = 3_000
_POWER = 0.8  # At the detectable residual; a convention (Cohen 1988).
MAX_RETEST_COUNT = 200  # Empirical: it bounds the time, at some milliseconds for each pair.
REPORTED_PAIR_COUNT = 5  # In `FitCheck.worst`.
_NOTE_PAIR_COUNT = 3


@report_progress("Checking the fit")
def check_goodness_of_fit(
    search: UndirectedTreeSearch,
    model: TreeModel,
    strengths: FloatArray,
    noise_rates: FloatArray,
    row_subsample: StridedRowSubsample,
) -> FitCheck | None:
    """Test the null hypothesis that ``model`` explains the dependence of every pair of columns.

    ``strengths`` belong to the edges of ``model``, and ``noise_rates`` to the columns. Each pair's
    residual statistic is divided by its design effect, and referred to a chi-square distribution,
    with a Bonferroni correction for the number of pairs, so the test is conservative. If values are
    missing, a `PathRetest` on ``row_subsample`` may replace a significant residual. Return None if
    the residual matrices would exceed `MAX_RESIDUAL_DIMENSION`.
    """
    dataset = search.dataset
    statistics = search.statistics
    if statistics.residual_matrix_size > MAX_RESIDUAL_DIMENSION:
        return None
    return evaluate_residuals(
        dataset.compute_residuals(statistics, model, strengths, noise_rates),
        dataset,
        _get_testable_pair_mask(search, model.edges),
        partial(_get_scale_and_trend, dataset, statistics),
        retest=None if statistics.is_complete else PathRetest(dataset, model, row_subsample),
    )


def check_hidden_states(
    search: UndirectedTreeSearch, model: HiddenStateModel, moments: HiddenStateMoments
) -> FitCheck:
    """Test the null hypothesis that ``model`` explains every pair's correlations in ``moments``."""

    def get_scale_and_trend(pair: IndexArray, observed_value: float) -> tuple[str, float | None]:
        """Return the `PairResidual.scale` and `PairResidual.trend` of ``pair``."""
        is_nominal = "nominal" in np.take(model.node_kinds, pair)
        return ("association", None) if is_nominal else ("correlation", observed_value)

    testable_mask = _get_testable_pair_mask(search, model.edges)
    return evaluate_residuals(
        moments.compute_residuals(), search.dataset, testable_mask, get_scale_and_trend
    )


def evaluate_residuals(
    residuals: ResidualMatrices,
    dataset: EncodedDataset,
    testable_mask: BoolArray,
    get_scale_and_trend: Callable[[IndexArray, float], tuple[str, float | None]],
    retest: PathRetest | None = None,
) -> FitCheck:
    """Test the ``residuals`` of all pairs of columns of ``dataset``, under its sampling design.

    The pairs in ``testable_mask`` determine the power. ``get_scale_and_trend`` describes a pair, of
    shape (1, 2), and its observed dependence. ``retest`` may replace a significant residual.
    """
    pairs = np.transpose(np.triu_indices(len(testable_mask), 1))
    residuals = residuals.select_pairs(pairs)
    design = dataset.design
    inflation = np.broadcast_to(design.residual_inflation_matrix, testable_mask.shape)[*pairs.T]
    table_mask = residuals.degrees_of_freedom > 1
    inflation[table_mask] = np.maximum(
        inflation[table_mask], design.compute_table_inflation(pairs[table_mask])
    )

    def compute_p_value(index: int) -> float:
        """Return the p-value of the pair at ``index``, times the number of pairs."""
        chi_square = residuals.statistic[index] / inflation[index]
        return float(chdtrc(residuals.degrees_of_freedom[index], chi_square)) * len(pairs)

    examined_indices: list[int] = []
    explained_count = 0  # Significant residuals that the selection of rows explains.
    for index in rank_residuals(residuals.statistic / inflation, residuals.degrees_of_freedom):
        if (
            retest is not None
            and len(examined_indices) < MAX_RETEST_COUNT
            and compute_p_value(index) < GOODNESS_OF_FIT_ALPHA
        ):
            path_residual = retest.compute_residual(*pairs[index])
            if path_residual is not None:
                for terms, path_terms in zip(residuals, path_residual, strict=True):
                    terms[index] = path_terms[0]
                explained_count += compute_p_value(index) >= GOODNESS_OF_FIT_ALPHA
        examined_indices.append(index)
        if len(examined_indices) - explained_count == REPORTED_PAIR_COUNT:
            break

    worst_residuals = []
    worst_indices = sorted(examined_indices, key=compute_p_value)[:REPORTED_PAIR_COUNT]
    for index in worst_indices:
        observed_dependence = float(residuals.observed_dependence[index])
        scale, trend = get_scale_and_trend(pairs[[index]], observed_dependence)
        worst_residuals.append(
            PairResidual(
                first=dataset.sorted_names[pairs[index, 0]],
                second=dataset.sorted_names[pairs[index, 1]],
                observed=observed_dependence,
                implied=float(residuals.implied_dependence[index]),
                p_value=min(1.0, compute_p_value(index)),
                scale=scale,
                trend=trend,
            )
        )
    testable_mask = testable_mask[*pairs.T]
    p_value = worst_residuals[0].p_value
    observed, implied = residuals.observed_dependence, residuals.implied_dependence
    # The sign of an association is that of its trend, and is not tested.
    differences = np.where(table_mask, abs(observed) - abs(implied), observed - implied)
    differences[np.isinf(residuals.residual_variance)] = np.nan
    return FitCheck(
        passed=p_value >= GOODNESS_OF_FIT_ALPHA,
        p_value=p_value,
        worst=tuple(worst_residuals),
        detectable_residual=compute_detectable_residual(
            (residuals.residual_variance * inflation)[testable_mask],
            residuals.degrees_of_freedom[testable_mask],
            GOODNESS_OF_FIT_ALPHA / len(pairs),
        ),
        residuals=select_residual_matrix(
            dataset.sorted_names, pairs, differences**2, worst_indices, differences.take
        ),
    )


def rank_residuals(chi_squares: FloatArray, degrees_of_freedom: FloatArray) -> IndexArray:
    """Return the indices of ``chi_squares``, the most significant first.

    The scores are proportional to the z-scores of Wilson and Hilferty (1931), so they rank pairs
    whose ``degrees_of_freedom`` differ, even if their p-values underflow.
    """
    scores = np.cbrt(chi_squares / degrees_of_freedom) - 1 + 2 / (9 * degrees_of_freedom)
    return np.argsort(-scores * degrees_of_freedom**0.5, kind="stable")


def _get_testable_pair_mask(search: UndirectedTreeSearch, edges: IndexArray) -> BoolArray:
    """Return the (p, p) mask of the pairs that could contradict the tree ``edges``.

    Neither an edge nor a constant column could. No pair could if the tree has as many parameters
    as there are pairs: one for each edge, and one for an estimated noise rate.
    """
    column_count = search.statistics.column_count
    constant_indices = search.dataset.find_constant_columns(search.statistics)
    varying_mask = ~np.isin(np.arange(column_count), constant_indices)
    parameter_count = int((~np.isin(edges, constant_indices).any(axis=1)).sum())
    parameter_count += search.noise_rates is None
    has_free_pairs = math.comb(int(varying_mask.sum()), 2) > parameter_count
    testable_mask = np.outer(varying_mask, varying_mask) & has_free_pairs
    u, v = edges[edges.max(axis=1, initial=0) < column_count].T
    testable_mask[u, v] = testable_mask[v, u] = False
    return np.asarray(testable_mask)


def compute_detectable_residual(
    residual_variances: FloatArray, degrees_of_freedom: FloatArray, alpha: float
) -> float:
    """Return `FitCheck.detectable_residual`, for pairs that are each tested at the level ``alpha``.

    A pair's squared residual, over its entry of ``residual_variances``, is the noncentrality of its
    chi-square statistic on ``degrees_of_freedom``.
    """
    if not len(residual_variances):
        return math.inf
    distinct_degrees, inverse_indices = np.unique(degrees_of_freedom, return_inverse=True)
    noncentralities = chndtrinc(chdtri(distinct_degrees, alpha), distinct_degrees, 1 - _POWER)
    return min(1.0, float((noncentralities[inverse_indices] * residual_variances).max()) ** 0.5)


def _get_scale_and_trend(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    pair: IndexArray,
    observed_dependence: float,
) -> tuple[str, float | None]:
    """Return the scale on which the dependence of two columns is measured, and its trend.

    The results are `PairResidual.scale` and `PairResidual.trend`. ``pair``, of shape (1, 2), holds
    the column indices. The trend is None if the dependence has no sign, and is
    ``observed_dependence`` if the family has only correlations.
    """
    if not statistics.has_correlations:
        return "nats", None
    attributes = dataset.compute_edge_attributes(statistics, pair, np.array([observed_dependence]))
    if "scale" not in attributes:
        return "correlation", observed_dependence
    trend = float(attributes["trend"][0])
    return str(attributes["scale"][0]), None if np.isnan(trend) else trend


def describe_fit_check(fit_check: FitCheck | None, model_name: str = "tree") -> Note:
    """Return the note on the ``fit_check`` of a ``model_name``, or on its omission if None."""
    if fit_check is None:
        text = (
            f"The fit check was skipped: its limit is {MAX_RESIDUAL_DIMENSION:,} columns or "
            "categories."
        )
    elif fit_check.passed:
        text = fit_check.describe_power(model_name)
        if fit_check.is_conclusive:
            text += (
                f" Its significance level is {GOODNESS_OF_FIT_ALPHA:.0%} "
                f"({format_p_clause(fit_check.p_value)})."
            )
    else:
        rejected_pairs_text = "; ".join(
            f"{residual.first} and {residual.second} ({residual.describe_values(model_name)})"
            for residual in fit_check.worst[:_NOTE_PAIR_COUNT]
            if residual.p_value < GOODNESS_OF_FIT_ALPHA
        )
        text = (
            f"The fit check rejects the {model_name} as a complete model of the dependence. The "
            f"most significant residuals: {rejected_pairs_text}."
        )
    return Note(text, NoteCode.GOODNESS_OF_FIT)
