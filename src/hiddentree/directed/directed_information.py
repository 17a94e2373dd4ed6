"""Public estimators of the directed information between processes, and of its graph."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace
from itertools import compress, permutations
from typing import Any

import numpy as np

from hiddentree.dataset_settings import validate_keywords
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.directed.edge_table import DirectedEdge, build_directed_graph
from hiddentree.directed.fit import DirectedFit, build_directed_result, learn_after_preprocessing
from hiddentree.directed.pair_scores import compute_pair_scores, convert_p_values_to_scores
from hiddentree.directed.preprocessing.panel_effects import select_panel_effects
from hiddentree.directed.preprocessing.usable_processes import (
    compute_insufficient_data_mask,
    resolve_max_lag,
    standardize_usable_processes,
)
from hiddentree.directed.result import DirectedResult
from hiddentree.directed.series_input import open_series_table, read_time_series
from hiddentree.directed.statistics.demeaning_bias import compute_bias_corrected_p_value
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.discrete_information import (
    MAX_CATEGORY_COUNT,
    DiscreteTimeSeries,
)
from hiddentree.directed.statistics.information_test import InformationTest
from hiddentree.directed.time_series import TimeSeries
from hiddentree.directed.var_graph.edge_selection import (
    compute_oriented_mask,
    select_significant_edges,
)
from hiddentree.directed.var_graph.estimator import NO_LAGGED_EDGE_NOTE, VarGraphEstimator
from hiddentree.directed.var_graph.gaussian_information import estimate_linear_information
from hiddentree.errors import InputError, format_names, require_choice
from hiddentree.graph import BoolArray
from hiddentree.options import DirectedOptions
from hiddentree.progress import report_progress

INFORMATION_MODELS = ("auto", "gaussian", "discrete")
# Empirical: with a shorter context, the plug-in estimator misses more than the linear one does.
_MIN_AUTO_CONTEXT_ORDER = 2


@report_progress("Testing")
def directed_information_test(
    series: Any,
    source: Hashable,
    target: Hashable,
    *,
    given: Iterable[Hashable] = (),
    model: str = "auto",
    max_lag: int | None = None,
    names: Sequence[Hashable] | None = None,
    **read_options: Any,
) -> InformationTest:
    """Estimate the directed information rate from one process to another, and test it against zero.

    The rate [1]_ is the mutual information between the source's past and the target's next value,
    conditional on the past of the target and of the processes in ``given``.

    Parameters
    ----------
    series : array_like, DataFrame, path or list
        As for `learn_directed`. A process may also be nominal, with up to eight categories.
    source, target : hashable
        The names of two processes.
    given : hashable or iterable of hashable, optional
        The names of the processes whose past is conditioned on.
    model : {"auto", "gaussian", "discrete"}, default "auto"
        "gaussian" is a linear autoregression, and "discrete" is the plug-in estimator from the
        counts of lag patterns. "auto" is "discrete" if a process is nominal, or if every process
        has at most eight values and the series is long enough for patterns of two lags.
    max_lag : int, optional
        The longest lag to search. The default is 16, or less for a short series.
    names : sequence of hashable, optional
        The names of the processes, replacing the column names.
    **read_options
        As for `learn_directed`, such as ``cluster_column``, ``time_column`` and ``transform``.

    Returns
    -------
    InformationTest
        A named tuple of ``information`` in nats per step, ``p_value``, the source's longest lag
        ``lags``, and the number of steps ``n``.

    Raises
    ------
    InputError
        If a name is unknown or repeated, ``model`` does not suit the values, or ``series`` is too
        short.

    Notes
    -----
    The Gaussian estimate is half the log ratio of the target's residual variances without and with
    the source's past [2]_. Its test is that of an edge of `learn_directed`, against circular shifts
    of the source. The discrete model has a G test of conditional independence with Williams's
    correction [3]_ for each order of the source, and combines them by Bonferroni with weights
    1 / lag. In both, AIC selects the lags of the estimate, which is corrected for bias.

    References
    ----------
    .. [1] Massey (1990). Causality, feedback and directed information. Proceedings of the
       International Symposium on Information Theory and its Applications, 303-305.
    .. [2] Geweke (1982). Measurement of linear dependence and feedback between multiple time
       series. Journal of the American Statistical Association 77, 304-313.
    .. [3] Williams (1976). Improved likelihood ratio tests for complete contingency tables.
       Biometrika 63, 33-37.
    """
    validate_keywords(directed_information_test, read_options)
    all_processes = read_time_series(open_series_table(series, **read_options), names)
    is_single_name = isinstance(given, str) or not isinstance(given, Iterable)
    covariate_names = [given] if is_single_name else given
    selected_names = [target, *covariate_names, source]
    for name in selected_names:
        require_choice("process", name, all_processes.names)
    if len(set(selected_names)) < len(selected_names):
        raise InputError(
            f"source, target and given must all differ, got {format_names(selected_names)}",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    selected_series = all_processes.select_processes_by_name(selected_names)
    max_lag = resolve_max_lag(selected_series, max_lag)
    insufficient_names = list(
        compress(selected_names, compute_insufficient_data_mask(selected_series))
    )
    if insufficient_names:
        raise InputError(
            f"too few consecutive observed steps in {format_names(insufficient_names)}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    selected_series, _ = select_panel_effects(selected_series, DirectedOptions.level)
    standardized_series, _ = standardize_usable_processes(selected_series)
    discrete_series = _encode_if_discrete_model(
        selected_series, model, max_lag, _MIN_AUTO_CONTEXT_ORDER
    )
    if not {source, target} <= set(standardized_series.names):  # One of the two is constant.
        return InformationTest(
            information=0.0, p_value=1.0, lags=0, n=len(selected_series.step_indices)
        )
    if discrete_series is not None:
        return discrete_series.estimate_directed_information(len(selected_names) - 1, 0)
    test = estimate_linear_information(standardized_series, max_lag)
    source_index = len(standardized_series.names) - 1
    corrected_p_value = compute_bias_corrected_p_value(
        standardized_series, source_index, 0, range(1, source_index), max(test.lags, 1)
    )
    return test._replace(p_value=max(test.p_value, corrected_p_value))


@report_progress("Estimating")
def directed_information(
    series: Any,
    source: Hashable,
    target: Hashable,
    *,
    given: Iterable[Hashable] = (),
    **options: Any,
) -> float:
    """Estimate the directed information rate [1]_ from one process to another.

    Parameters
    ----------
    series : array_like, DataFrame, path or list
        As for `directed_information_test`.
    source, target : hashable
        The names of two processes.
    given : hashable or iterable of hashable, optional
        The names of the processes whose past is conditioned on, besides that of ``target``.
    **options
        ``model``, ``max_lag``, ``names`` and the read options, as for `directed_information_test`.

    Returns
    -------
    float
        The rate in nats per step, corrected for bias and at least 0. For the Gaussian model, it is
        half the measure of linear feedback of [2]_.

    References
    ----------
    .. [1] Massey (1990). Causality, feedback and directed information. Proceedings of the
       International Symposium on Information Theory and its Applications, 303-305.
    .. [2] Geweke (1982). Measurement of linear dependence and feedback between multiple time
       series. Journal of the American Statistical Association 77, 304-313.

    Examples
    --------
    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    >>> pair = np.column_stack([x, np.roll(x, 2) + noise])
    >>> round(directed_information(pair, 0, 1), 1), round(directed_information(pair, 1, 0), 3)
    (0.3, 0.0)
    """
    return directed_information_test(series, source, target, given=given, **options).information


@report_progress("Fitting")
def directed_graph(
    series: Any,
    *,
    level: float = 0.01,
    model: str = "auto",
    season: str | float | Sequence[float] | None = "auto",
    max_lag: int | None = None,
    names: Sequence[Hashable] | None = None,
    **read_options: Any,
) -> DirectedResult:
    """Learn the directed information graph [1]_, at a familywise error rate.

    It has an edge wherever the directed information, given all other processes, is not zero.

    Parameters
    ----------
    series : array_like, DataFrame, path or list
        As for `directed_information_test`.
    level : float, default 0.01
        The probability of any false edge.
    model : {"auto", "gaussian", "discrete"}, default "auto"
        As for `directed_information_test`. "auto" also requires patterns as long as the longest
        lag of the linear graph.
    season, max_lag, names, **read_options
        As for `learn_directed`.

    Returns
    -------
    DirectedResult
        A graph, which may have cycles. Its edges have the attributes of `learn_directed`, so both
        edges of a feedback pair are unoriented.

    Raises
    ------
    InputError
        If an option is invalid, ``model`` does not suit the values, or ``series`` is unreadable or
        too short.

    Notes
    -----
    The Gaussian model is that of ``learn_directed(structure="graph")``, with two differences:
    contemporaneous edges are omitted, and Bonferroni's correction replaces the false discovery
    rate. The discrete model applies `directed_information_test` to every ordered pair, given all
    other processes, with Holm's correction [2]_. Its G test is not calibrated against shifts.

    References
    ----------
    .. [1] Quinn, Kiyavash and Coleman (2015). Directed information graphs. IEEE Transactions on
       Information Theory 61, 6887-6909.
    .. [2] Holm (1979). A simple sequentially rejective multiple test procedure. Scandinavian
       Journal of Statistics 6, 65-70.
    """
    options = DirectedOptions(level=level, season="none" if season is None else season)
    validate_keywords(directed_graph, read_options)
    table = open_series_table(series, **read_options)
    raw_series = read_time_series(table, names)

    def learn_graph(
        preprocessed_series: TimeSeries, lag_limit: int, allowed_edge_mask: BoolArray
    ) -> DirectedFit:
        """Return the discrete model's graph if that model applies, and else the Gaussian one."""
        dependence = PairwiseLaggedDependence.from_time_series(
            preprocessed_series, lag_limit, level
        )
        estimator = VarGraphEstimator.from_dependence(
            dependence, allowed_edge_mask, level, is_familywise=True
        )
        linear_edges = select_significant_edges(
            estimator.pair_tests.candidates, len(estimator.names), level, is_familywise=True
        )
        discrete_series = _encode_if_discrete_model(
            replace(
                raw_series.select_processes_by_name(preprocessed_series.names),
                panel_layout=preprocessed_series.panel_layout,
            ),
            model,
            lag_limit,
            min_context_order=max([_MIN_AUTO_CONTEXT_ORDER, *(edge.lag for edge in linear_edges)]),
        )
        if discrete_series is None:
            return DirectedFit(estimator.estimate_graph(), compute_pair_scores(estimator))
        return _learn_discrete_graph(discrete_series, dependence, level)

    lag_limit = resolve_max_lag(raw_series, max_lag)
    fit = learn_after_preprocessing(raw_series, lag_limit, options, learn_graph)
    lagged_graph = fit.graph.select_edges(fit.graph.edge_attributes["lag"] > 0)
    settings = {"level": level, "model": model, "season": options.season, "max_lag": max_lag}
    return build_directed_result(fit._replace(graph=lagged_graph), table, "graph", settings)


def _learn_discrete_graph(
    series: DiscreteTimeSeries, dependence: PairwiseLaggedDependence, alpha: float
) -> DirectedFit:
    """Return the graph of the ordered pairs with significant directed information.

    Holm's method controls the familywise error rate at ``alpha``. An edge's sign is that of the
    cross-correlation in ``dependence`` at the edge's lag.
    """
    names = dependence.time_series.names
    test_by_pair = {
        pair: series.estimate_directed_information(*pair)
        for pair in permutations(range(len(names)), 2)
    }
    ranked_pairs = sorted(test_by_pair, key=lambda pair: test_by_pair[pair].p_value)
    edges = []
    for rank, (source, target) in enumerate(ranked_pairs):
        test = test_by_pair[source, target]
        if test.p_value * (len(ranked_pairs) - rank) > alpha:
            break
        sign = 1 if dependence.cross_correlation.product_sums[test.lags, target, source] > 0 else -1
        edges.append(DirectedEdge(source, target, test.lags, sign, test.information, test.p_value))
    text = f"Patterns of up to {series.max_context_order} lags of all processes were counted."
    notes = [Note(text, NoteCode.FIT_DESCRIPTION)]
    if not edges:
        notes.append(NO_LAGGED_EDGE_NOTE)
    p_values = np.ones((len(names), len(names)))
    for pair, test in test_by_pair.items():
        p_values[pair] = test.p_value
    edges.sort()
    oriented_mask = compute_oriented_mask(edges, p_values, alpha)
    graph = build_directed_graph(names, edges, len(series.window_end_indices), oriented_mask, notes)
    return DirectedFit(graph, convert_p_values_to_scores(p_values))


def _encode_if_discrete_model(
    series: TimeSeries, model: str, max_lag: int, min_context_order: int
) -> DiscreteTimeSeries | None:
    """Return ``series`` encoded for the discrete model, or None if the Gaussian model applies.

    The ``model`` "auto" is discrete for nominal processes, or if no process has over
    `MAX_CATEGORY_COUNT` values and the series is long enough to count the joint patterns of
    ``min(min_context_order, max_lag)`` lags. Raise `InputError` if ``model`` is unknown or cannot
    be fitted to ``series``.
    """
    require_choice("model", model, INFORMATION_MODELS)
    nominal_names = series.list_nominal_names()
    if model == "gaussian":
        if nominal_names:
            raise InputError(
                "model='gaussian' requires numeric or binary processes, but "
                f"{format_names(nominal_names)} has more than two categories",
                ErrorCode.INVALID_OPTION,
            )
        return None
    discrete_series = DiscreteTimeSeries.from_time_series(series, max_lag)
    if model == "auto" and not nominal_names:
        if series.has_unit_levels:
            return None  # Counts that are pooled over units would confound their levels.
        if discrete_series is None or discrete_series.max_context_order < min(
            min_context_order, max_lag
        ):
            return None
        return discrete_series
    if discrete_series is None:
        raise InputError(
            f"the discrete model requires at most {MAX_CATEGORY_COUNT} values in each process",
            ErrorCode.LIMIT_EXCEEDED,
        )
    if discrete_series.max_context_order < 1:
        raise InputError(
            f"the series is too short: {len(discrete_series.window_end_indices):,} complete steps "
            f"are too few to count the patterns of {len(series.names)} discrete processes",
            ErrorCode.INSUFFICIENT_DATA,
        )
    return discrete_series
