"""`learn_directed`: from a time series or a table of events to a directed tree or graph."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.dataset_settings import validate_keywords
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.directed.discrepancy.estimation import learn_discrepancy_tree
from hiddentree.directed.dynamics.estimation import estimate_dynamics
from hiddentree.directed.dynamics.fitted_series import FittedSeries
from hiddentree.directed.edge_support import add_bootstrap_support
from hiddentree.directed.events import BinnedEvents
from hiddentree.directed.model_selection import is_forest, select_directed_structure
from hiddentree.directed.pair_scores import compute_pair_scores, expand_pair_scores
from hiddentree.directed.preprocessing.pipeline import preprocess_series
from hiddentree.directed.preprocessing.usable_processes import (
    DEFAULT_MAX_LAG,
    MIN_STEPS_PER_LAG,
    resolve_max_lag,
    restore_excluded_processes,
    standardize_usable_processes,
    validate_numeric_processes,
)
from hiddentree.directed.result import DirectedResult
from hiddentree.directed.series_input import open_series_table, read_time_series
from hiddentree.directed.statistics.regression import MAX_MOMENT_DIMENSION
from hiddentree.directed.time_series import TimeSeries
from hiddentree.directed.var_graph.estimator import VarGraphEstimator
from hiddentree.errors import InputError, make_index_lookup, require_count
from hiddentree.fit_record import FitRecord, SampleDescription
from hiddentree.graph import BoolArray, FloatArray, Graph
from hiddentree.options import DirectedOptions
from hiddentree.process_dynamics import LazyDynamics
from hiddentree.progress import report_progress
from hiddentree.provenance import record_provenance


class DirectedFit(NamedTuple):
    """A learned ``graph``, its ``pair_scores`` by [source, target], and the fitted ``series``.

    ``sample`` describes the data that it was learned from.
    """

    graph: Graph
    pair_scores: FloatArray | None = None
    series: FittedSeries | BinnedEvents | None = None
    sample: SampleDescription | None = None


@report_progress("Fitting")
def learn_directed(
    series: Any,
    *,
    structure: str = "auto",
    hidden: bool = True,
    method: str = "auto",
    given: Iterable[Hashable] = (),
    season: str | float | Sequence[float] | None = "auto",
    bin: float | None = None,
    max_lag: int | None = None,
    level: float = 0.01,
    bootstrap: int = 0,
    seed: int = 0,
    forbidden: Iterable[Sequence[Hashable]] = (),
    names: Sequence[Hashable] | None = None,
    transform: str | None = None,
    cluster_column: Hashable = None,
    time_column: Hashable | Sequence[Hashable] = None,
    exclude_columns: Iterable[Hashable] = (),
    transpose: bool = False,
    **read_options: Any,
) -> DirectedResult:
    """Learn which time series drive which, as a latent tree or as a graph.

    An edge from u to v means that the past of u improves the prediction of v: Granger causality
    [1]_, measured as a directed information rate [2]_.

    Parameters
    ----------
    series : array_like, DataFrame, path or list
        One trial, of shape (steps, processes); or several, as an array of shape (trials, steps,
        processes), a list of trials, or a panel: a table with a row for each unit and time. A table
        may be anything that `hiddentree.read_table` opens. Each process is numeric or binary, with
        NaN for missing values.
    structure : {"auto", "tree", "graph"}, default "auto"
        "tree" is the minimal latent directed information tree [3]_, and "graph" is the directed
        information graph [4]_. "auto" is the graph, unless a latent tree explains the data with no
        more edges.
    hidden : bool, default True
        If False, the result is a tree of the observed processes only.
    method : {"auto", "discrepancy"}, default "auto"
        "discrepancy" is the tree estimator of [3]_. It requires trials with independent initial
        values, and far more of them.
    given : iterable of hashable, optional
        The names of observed common causes, such as rainfall. They are conditioned on, and get no
        edges.
    season : "auto", None, float or sequence of float, default "auto"
        The periods, in steps, of the cycles to regress out. "auto" detects them, and None removes
        neither cycles nor trends.
    bin : float, optional
        The width of a time step. If it is set, ``series`` is a table of events, with a column
        ``time`` and a column that names the unit.
    max_lag : int, optional
        The longest lag to search. The default is 16, or less for a short series.
    level : float, default 0.01
        The probability of any edge among independent processes, and the nominal false discovery
        rate of a graph's edges. It also sets the tests of directions, hidden processes and fit.
    bootstrap : int, default 0
        The number of block bootstrap [5]_ resamples behind each edge's ``support``.
    seed : int, default 0
        The seed of the resamples.
    forbidden : iterable of pairs, optional
        The pairs (source, target) that cannot be edges.
    names : sequence of hashable, optional
        The names of the processes, replacing the column names.
    transform : {"trend", "returns", "difference", "none"}, optional
        The changes to fit, within each unit, as in `hiddentree.transform`. By default the values
        are fitted as they are, with a note if they have a unit root.
    cluster_column : hashable, optional
        The column of each row's subject, site, firm or window. By default, it is recognised as in
        `hiddentree.read_table`. No lag spans two of these units.
    time_column, exclude_columns, transpose, **read_options
        The options of `hiddentree.read_table`, and ``weekly`` and ``unchanged`` of
        `hiddentree.transform`. ``transpose`` swaps the last two axes of an array.

    Returns
    -------
    DirectedResult
        Its ``structure`` is "tree" or "graph", and its ``notes`` give the reason. Each edge has a
        ``strength`` in nats per step, a ``lag``, a ``sign`` and a ``p_value``, which allows for the
        selection of the lag but is not adjusted over pairs. ``oriented`` is true only if the data
        exclude the reverse direction, and ``alternative`` names a hidden common cause unless they
        exclude one. The result also has ``coefficients``, ``pair_scores`` and ``scores``.

    Raises
    ------
    InputError
        If an option is invalid, or ``series`` is unreadable, too short or has fewer than two
        usable processes.

    Notes
    -----
    For a graph, stepwise regression screens each target's sources. Each source is then tested given
    the others, by the correlation of its lagged values, innovations and nonlinear terms with the
    target's residual. The null distribution comes from distant circular shifts of the source, so it
    allows for heavy tails, cycles and unit roots, and is conservative for a periodic source. The
    procedure of Benjamini and Hochberg [6]_ selects the edges at ``level``. An edge is oriented if
    its reverse is not an edge, and its p-value is below ``level`` times that of the reverse.

    In a panel, each unit's level and each time's mean are subtracted if they are significant.

    References
    ----------
    .. [1] Granger (1969). Investigating causal relations by econometric models and cross-spectral
       methods. Econometrica 37, 424-438.
    .. [2] Geweke (1982). Measurement of linear dependence and feedback between multiple time
       series. Journal of the American Statistical Association 77, 304-313.
    .. [3] Etesami, Kiyavash and Coleman. Learning minimal latent directed information trees.
    .. [4] Quinn, Kiyavash and Coleman (2015). Directed information graphs. IEEE Transactions on
       Information Theory 61, 6887-6909.
    .. [5] Künsch (1989). The jackknife and the bootstrap for general stationary observations.
       Annals of Statistics 17, 1217-1241.
    .. [6] Benjamini and Hochberg (1995). Controlling the false discovery rate: a practical and
       powerful approach to multiple testing. Journal of the Royal Statistical Society B 57,
       289-300.

    Examples
    --------
    >>> rain, noise = np.random.default_rng(0).normal(size=(2, 1000))
    >>> river = np.roll(rain, 2) + noise
    >>> result = learn_directed(np.column_stack([river, rain]), names=["river", "rain"])
    >>> result.structure, result.edges[["source", "target", "lag", "sign"]].values.tolist()
    ('tree', [['rain', 'river', 2, 1]])
    """
    options = DirectedOptions.from_settings(
        {
            "structure": structure,
            "hidden": hidden,
            "method": method,
            "given": given,
            "season": "none" if season is None else season,
            "bin": bin,
            "max_lag": max_lag,
            "level": level,
            "bootstrap": bootstrap,
            "seed": seed,
            "forbidden": forbidden,
        }
    )
    validate_keywords(learn_directed, read_options)
    table = open_series_table(
        series,
        transform=transform,
        cluster_column=cluster_column,
        exclude_columns=exclude_columns,
        time_column=time_column,
        transpose=transpose,
        **read_options,
    )
    if options.bin is None:
        fit = _learn_from_time_series(read_time_series(table, names), options)
    elif names is None:
        events = BinnedEvents.from_frame(table.read_events(), options.bin)
        fit = _learn_from_events(events, options)
    else:
        raise InputError(
            "names cannot be combined with bin, as a table of events names its units; omit names",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    is_tree = options.structure != "graph" and (options.is_tree_required or is_forest(fit.graph))
    settings = vars(options) | ({} if names is None else {"names": names})
    return build_directed_result(fit, table, "tree" if is_tree else "graph", settings, method)


def learn_after_preprocessing(
    series: TimeSeries,
    max_lag: int,
    options: DirectedOptions,
    learn_graph: Callable[[TimeSeries, int, BoolArray], DirectedFit],
) -> DirectedFit:
    """Preprocess ``series``, apply ``learn_graph``, and restore the processes that were excluded.

    ``learn_graph`` takes the preprocessed series, ``max_lag`` and the mask of allowed edges.
    """
    get_index = make_index_lookup(series.names, "process in given")
    covariate_names = [series.names[get_index(name)] for name in options.given]
    preprocessed_series, duplicates, notes = preprocess_series(
        series, covariate_names, options.season, max_lag, options.level
    )
    allowed_edge_mask = _build_allowed_edge_mask(
        series.names, preprocessed_series.names, options.forbidden
    )
    graph, pair_scores, *_ = learn_graph(preprocessed_series, max_lag, allowed_edge_mask)
    assert pair_scores is not None
    return DirectedFit(
        restore_excluded_processes(
            graph, series.names, notes, duplicates, preprocessed_series.collinear_names
        ),
        expand_pair_scores(
            pair_scores * allowed_edge_mask, preprocessed_series.names, series.names
        ),
        FittedSeries(
            series, preprocessed_series, covariate_names, options.season, max_lag, options.level
        ),
        _describe_series(series, max_lag),
    )


def _describe_series(series: TimeSeries, max_lag: int) -> SampleDescription:
    """Return the size of ``series``, in which lags up to ``max_lag`` are searched."""
    trial_count = series.trial_count if series.trial_count > 1 else None
    return SampleDescription(len(series.step_indices), trial_count, max_lag=int(max_lag))


def build_directed_result(
    fit: DirectedFit,
    table: PreprocessedTable,
    structure: str,
    settings: Mapping[str, object],
    method: str = "",
) -> DirectedResult:
    """Wrap ``fit`` in a `DirectedResult`, with the notes of ``table`` prepended.

    ``structure`` is "tree" or "graph", and ``method`` names the estimator. The provenance records
    the options of ``table`` and the fit's ``settings``.
    """
    lazy_dynamics = None
    if fit.series is not None:
        lazy_dynamics = LazyDynamics(
            partial(estimate_dynamics, fit.graph, fit.series, table.process_labels)
        )
    record = FitRecord(
        fit.graph.prepend_notes(*table.notes),
        method=method,
        preprocessing=table.preprocessing,
        structure=structure,
        provenance=record_provenance({**table.preprocessing.options, **settings}),
        pair_scores=fit.pair_scores,
        lazy_dynamics=lazy_dynamics,
        sample=fit.sample,
    )
    return DirectedResult(record)


def _learn_from_time_series(series: TimeSeries, options: DirectedOptions) -> DirectedFit:
    """Learn the tree or graph of raw ``series``, by the method that ``options`` name."""
    validate_numeric_processes(series)
    max_lag = resolve_max_lag(series, options.max_lag)
    if options.method == "discrepancy":
        standardized, notes = standardize_usable_processes(series, min_process_count=2)
        tree = learn_discrepancy_tree(standardized.sort_processes(), max_lag, options.level)
        graph = restore_excluded_processes(tree, series.names, notes)
        return DirectedFit(graph, sample=_describe_series(series, max_lag))
    learn_graph = partial(_select_structure_with_support, options=options)
    return learn_after_preprocessing(series, max_lag, options, learn_graph)


def _select_structure_with_support(
    series: TimeSeries, max_lag: int, allowed_edge_mask: BoolArray, options: DirectedOptions
) -> DirectedFit:
    """Learn the tree or graph of ``series``, and add each edge's bootstrap support.

    Every resample is fitted with the kind of structure that was selected for ``series``. If
    ``options.bootstrap`` is 0, no support is added.
    """
    selection = select_directed_structure(series, max_lag, allowed_edge_mask, options)
    resample_options = replace(options, structure=selection.structure)

    def learn_resample_graph(resample: TimeSeries) -> Graph:
        """Learn the selected kind of structure from ``resample``."""
        return select_directed_structure(
            resample, max_lag, allowed_edge_mask, resample_options
        ).graph

    graph = add_bootstrap_support(
        selection.graph, series, learn_resample_graph, options.bootstrap, options.seed
    )
    return DirectedFit(graph, compute_pair_scores(selection.pair_tests))


def _learn_from_events(events: BinnedEvents, options: DirectedOptions) -> DirectedFit:
    """Learn the tree or graph of ``events``.

    They are converted to a dense series of counts if that series is within the size limits, or if
    ``options`` require a tree or give seasonal periods. Otherwise the sparse estimator is used.
    Unless a tree is required, the structure "auto" is treated as "graph".
    """
    text = (
        f"Counted {len(events.unit_indices):,} events of {len(events.names)} units in "
        f"{events.trial_length:,} steps."
    )
    notes = [Note(text, NoteCode.INPUT_READ)]
    if options.structure == "auto" and not options.is_tree_required:
        text = (
            "Events are fitted with a graph. To search for hidden processes, set structure='tree'."
        )
        notes.append(Note(text, NoteCode.MODEL_SELECTION))
        options = replace(options, structure="graph")
    has_explicit_periods = not isinstance(options.season, str)
    if options.is_tree_required or has_explicit_periods or events.is_within_dense_limits:
        fit = _learn_from_time_series(events.to_time_series(), options)
    else:
        fit = _learn_sparse_event_graph(events, options)
    return fit._replace(graph=fit.graph.prepend_notes(*notes))


def _learn_sparse_event_graph(events: BinnedEvents, options: DirectedOptions) -> DirectedFit:
    """Learn the graph of ``events`` from their coincidences, without storing empty steps.

    The units in ``options.given`` are fitted like all units, and their edges are then dropped.
    """
    names = events.names
    lag_limit = max(
        1, min(MAX_MOMENT_DIMENSION // len(names) - 1, events.trial_length // MIN_STEPS_PER_LAG)
    )
    max_lag = options.max_lag or min(DEFAULT_MAX_LAG, lag_limit)
    require_count("max_lag", max_lag, 1, lag_limit)
    covariate_indices = list(map(make_index_lookup(names, "unit in given"), options.given))
    allowed_edge_mask = _build_allowed_edge_mask(names, names, options.forbidden)

    def learn_graph(sample: BinnedEvents) -> tuple[Graph, VarGraphEstimator]:
        """Return the graph of ``sample``, with no edge at a covariate, and its estimator."""
        design = sample.build_lagged_design(
            max_lag, allowed_edge_mask, subtract_block_rates=options.season == "auto"
        )
        estimator = VarGraphEstimator(names, design, options.level)
        graph = estimator.estimate_graph()
        return graph.select_edges(~np.isin(graph.edges, covariate_indices).any(axis=1)), estimator

    graph, estimator = learn_graph(events)
    graph = add_bootstrap_support(
        graph, events, lambda sample: learn_graph(sample)[0], options.bootstrap, options.seed
    )
    pair_scores = expand_pair_scores(compute_pair_scores(estimator), names, names)
    pair_scores[covariate_indices] = pair_scores[:, covariate_indices] = 0
    sample = SampleDescription(events.trial_length, max_lag=int(max_lag))
    return DirectedFit(graph, pair_scores, events, sample)


def _build_allowed_edge_mask(
    names: Sequence[Hashable], selected_names: Sequence[Hashable], forbidden: Iterable[object]
) -> BoolArray:
    """Return a mask of the allowed edges among ``selected_names``, indexed [source, target].

    ``forbidden`` holds the user's pairs, which may refer to any of ``names``. Self-loops are not
    allowed. Raise `InputError` if an entry is not a pair of ``names``.
    """
    get_index = make_index_lookup(names, "process in forbidden")
    allowed_edge_mask = ~np.eye(len(names), dtype=bool)
    for edge in forbidden:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2:
            raise InputError(
                f"each entry of forbidden must be a pair of source and target, got {edge!r}",
                ErrorCode.INVALID_OPTION,
            )
        allowed_edge_mask[get_index(edge[0]), get_index(edge[1])] = False
    indices = list(map(get_index, selected_names))
    return allowed_edge_mask[np.ix_(indices, indices)]
