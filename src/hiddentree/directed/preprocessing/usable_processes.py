"""Validation of the processes and the lags that a time series has enough data for."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.directed.edge_table import DirectedEdge, build_directed_graph
from hiddentree.directed.preprocessing.collinearity import DuplicateProcess
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import BoolArray, Graph

MIN_STEP_COUNT = 50  # The usual rule of thumb for fitting an autoregression (Box and Jenkins).
MIN_TRANSITION_COUNT = MIN_STEP_COUNT // 2  # Of observed steps with an observed history.
DEFAULT_MAX_LAG = 16  # Empirical: it trades long delays against power and time.
MIN_STEPS_PER_LAG = 20  # Empirical: it keeps the chi-square approximations accurate.
# Limits on cost.
MAX_SUPPORTED_LAG = 100
MAX_CROSS_CORRELATION_SIZE = 100_000_000  # Ordered pairs of processes times lags.


def resolve_max_lag(series: TimeSeries, max_lag: int | None) -> int:
    """Return ``max_lag`` or, if it is None, the default that ``series`` is long enough for.

    Raise `InputError` if ``series`` is too short for ``max_lag`` or for any fit, or if ``max_lag``
    is outside the supported range.
    """
    process_count = len(series.names)
    transition_count = int(np.count_nonzero(series.step_indices > 0) * series.residual_dof_fraction)
    length_description = f"{series.trial_count} trial(s) of {series.trial_length} steps"
    if series.trial_length < 2 or transition_count < MIN_STEP_COUNT - 1:
        message = (
            f"the series is too short: it has {length_description}, and at least {MIN_STEP_COUNT} "
            "steps must follow another step of their trial"
        )
        if process_count > series.trial_length:
            message += ". Each row must be a step; if not, set the option transpose"
        raise InputError(message, ErrorCode.INSUFFICIENT_DATA)
    feasible_lag = max(1, min(series.trial_length // 2, transition_count // MIN_STEPS_PER_LAG))
    if max_lag is None:
        return min(DEFAULT_MAX_LAG, feasible_lag)
    lag_limit = min(MAX_SUPPORTED_LAG, MAX_CROSS_CORRELATION_SIZE // process_count**2)
    require_count("max_lag", max_lag, 1, lag_limit)
    if max_lag > feasible_lag:
        raise InputError(
            f"the series is too short for max_lag={max_lag}: the maximum is {feasible_lag} for "
            f"{length_description}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    return int(max_lag)


def validate_numeric_processes(series: TimeSeries) -> None:
    """Raise if a process of ``series`` is nominal, with three or more categories."""
    if nominal_names := series.list_nominal_names():
        raise InputError(
            "a tree requires numeric or binary processes, but there are more than two categories "
            f"in {format_names(nominal_names)}: encode ordinal categories as numbers or, if every "
            "process is discrete, use directed_graph. If the rows are events, set the option bin",
            ErrorCode.INVALID_DATA,
        )


def standardize_usable_processes(
    series: TimeSeries, min_process_count: int = 0
) -> tuple[TimeSeries, list[Note]]:
    """Standardize ``series``, and return its usable processes with notes on the excluded ones.

    A process is excluded if it is constant or is in `compute_insufficient_data_mask`. Raise
    `InputError` if fewer than ``min_process_count`` remain.
    """
    if len(series.names) < min_process_count:
        raise InputError(
            f"the series must have at least {min_process_count} processes, got {len(series.names)}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    standardized_series = series.standardize_processes()
    insufficient_mask = compute_insufficient_data_mask(series)
    constant_mask = ~insufficient_mask & ~(standardized_series.values > 0).any(axis=1)
    constant_reason = (
        "Constant within each unit, or equal in every trial"
        if series.trial_count > 1
        else "Constant"
    )
    notes = []
    for reason, mask in [
        (constant_reason, constant_mask),
        ("Too few consecutive observed steps", insufficient_mask),
    ]:
        if mask.any():
            text = f"{reason}, so given no edges: {format_names(compress(series.names, mask))}."
            notes.append(Note(text, NoteCode.INPUT_DROPPED))
    usable_indices = np.flatnonzero(~constant_mask & ~insufficient_mask)
    validate_usable_process_count(len(usable_indices), min_process_count, notes)
    if len(usable_indices) < len(series.names):
        standardized_series = standardized_series.select_processes(usable_indices)
    return standardized_series, notes


def validate_usable_process_count(
    process_count: int, min_process_count: int, notes: Sequence[Note]
) -> None:
    """Raise `InputError`, quoting ``notes``, if ``process_count`` < ``min_process_count``."""
    if process_count < min_process_count:
        raise InputError(
            f"fewer than {min_process_count} processes can be used. {' '.join(map(str, notes))}",
            ErrorCode.INSUFFICIENT_DATA,
        )


def compute_insufficient_data_mask(series: TimeSeries) -> BoolArray:
    """Return a mask of the processes with fewer than `MIN_TRANSITION_COUNT` transitions.

    A transition is a pair of consecutive observed steps in one trial.
    """
    observed_mask = ~np.isnan(series.values)
    transition_mask = observed_mask[:, 1:] & observed_mask[:, :-1] & (series.step_indices[1:] > 0)
    return np.asarray(np.count_nonzero(transition_mask, axis=1) < MIN_TRANSITION_COUNT)


def restore_excluded_processes(
    graph: Graph,
    names: Sequence[Hashable],
    notes: Sequence[Note],
    duplicates: Sequence[DuplicateProcess] = (),
    collinear_names: Collection[Hashable] = (),
) -> Graph:
    """Reindex ``graph`` from a subset of the processes to all ``names``, and prepend ``notes``.

    Each of ``duplicates`` gets an edge from its original at its lag, with a support of 1 if
    ``graph`` has that attribute. An edge at one of ``collinear_names`` loses its orientation.
    """
    collinear_mask = np.array(
        [u in collinear_names or v in collinear_names for u, v in graph.list_named_edges()], bool
    )
    oriented_mask = graph.edge_attributes["oriented"] & ~collinear_mask
    graph = replace(graph, edge_attributes=graph.edge_attributes | {"oriented": oriented_mask})
    index_by_name = {name: index for index, name in enumerate(names)}
    node_indices = [index_by_name[name] for name in graph.nodes[: graph.observed_count]]
    node_indices += range(len(names), len(names) + len(graph.hidden_nodes))
    duplicate_edges = [
        DirectedEdge(
            source=index_by_name[duplicate.original_name],
            target=index_by_name[duplicate.name],
            lag=duplicate.lag,
            sign=duplicate.sign,
            strength=np.nan,
            p_value=0,
        )
        for duplicate in duplicates
    ]
    step_counts = [duplicate.step_count for duplicate in duplicates]
    duplicate_graph = build_directed_graph(names, duplicate_edges, step_counts, True)
    duplicate_attributes = duplicate_graph.edge_attributes | {"support": np.ones(len(duplicates))}
    attributes = {
        key: np.append(values, duplicate_attributes[key])
        for key, values in graph.edge_attributes.items()
    }
    edges = np.vstack([np.array(node_indices)[graph.edges], duplicate_graph.edges])
    return Graph.from_edges(names, edges, [*notes, *graph.notes], is_directed=True, **attributes)
