"""The discrepancy estimator: onset delays in repeated trials, and the tree that they imply."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.directed.discrepancy.matrix import recover_minimal_tree_edges
from hiddentree.directed.edge_table import build_unweighted_tree
from hiddentree.directed.latent_tree.onsets import MIN_ONSET_TRIAL_COUNT
from hiddentree.directed.preprocessing.usable_processes import (
    resolve_max_lag,
    validate_numeric_processes,
)
from hiddentree.directed.series_input import MAX_PROCESS_COUNT, read_time_series
from hiddentree.directed.statistics.initial_steps import (
    compute_initial_innovations,
    count_leading_independent_steps,
    has_independent_initial_values,
)
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import FloatArray, Graph
from hiddentree.options import DirectedOptions
from hiddentree.progress import report_progress


@report_progress("Estimating")
def estimate_discrepancy(
    series: Any, *, max_lag: int | None = None, names: Sequence[Hashable] | None = None
) -> FloatArray:
    """Estimate the discrepancy matrix of processes from repeated trials.

    Entry [v, u] is the number of initial steps of process v that test as independent of process
    u. If the processes follow a directed tree, and each trial starts from independent values, that
    is the delay from their lowest common ancestor to v [1]_.

    Parameters
    ----------
    series : array_like of shape (trials, steps, processes), list, DataFrame or path
        At least 50 trials of numeric processes, in any form that `learn_directed` accepts.
    max_lag : int, optional
        The longest delay to search, in steps. The default is 16, or less for short trials. At most
        one step is examined for every five trials.
    names : sequence of hashable, optional
        A name for each process, for error messages. The default is the column names or indices.

    Returns
    -------
    ndarray of shape (processes, processes)
        Delays in steps, with zeros on the diagonal. An entry is infinite if no examined step shows
        dependence.

    Raises
    ------
    InputError
        If there are fewer than 2 processes or 50 trials, or if the initial values are dependent,
        as in segments of one stationary recording.

    See Also
    --------
    tree_from_discrepancy : The minimal tree of a discrepancy matrix.
    discrepancy_matrix : The exact matrix of a tree.

    Notes
    -----
    Each step of a process is regressed on its earlier steps, across trials. The residual of v is
    tested against all residuals of u, both by its multiple correlation (Bartlett's chi-square
    approximation) and by its largest single correlation. For p processes, each test has the level
    0.01 / (4p²). A false positive underestimates a delay, and low power overestimates it.

    References
    ----------
    .. [1] Etesami, Kiyavash and Coleman (2012). Learning minimal latent directed information
       trees. IEEE International Symposium on Information Theory.

    Examples
    --------
    Process 0 drives process 1 with a delay of two steps.

    >>> trials = np.random.default_rng(0).normal(size=(500, 12, 2))
    >>> trials[:, 2:, 1] += trials[:, :-2, 0]
    >>> estimate_discrepancy(trials).tolist()
    [[0.0, 0.0], [2.0, 0.0]]
    """
    time_series = read_time_series(series, names)
    validate_numeric_processes(time_series)
    require_count("the number of processes", len(time_series.names), 2)
    return _estimate_ancestor_delays(
        time_series.standardize_processes(),
        resolve_max_lag(time_series, max_lag),
        DirectedOptions.level,
    )


def recover_tree_from_discrepancy(matrix: ArrayLike) -> Graph:
    """Return the unique minimal tree that has the discrepancy ``matrix`` (Theorem 4.2).

    Entry [v, u] is any measure of the path from v to its lowest common ancestor with u that is zero
    for an empty path and increases with the path. Observed nodes are named by index. Raise
    `InputError` if ``matrix`` is malformed or no tree has it.

    >>> recover_tree_from_discrepancy([[0, 1, 1], [1, 0, 0], [2, 1, 0]]).list_named_edges()
    [('H1', 1), (1, 2), ('H1', 0)]
    """
    discrepancies = _validate_discrepancy_matrix(matrix)
    edges, conflicting_pair = recover_minimal_tree_edges(discrepancies)
    if conflicting_pair:
        _, transposed_conflict = recover_minimal_tree_edges(discrepancies.T)
        hint = "; its transpose has one" if transposed_conflict is None else ""
        u, v = conflicting_pair
        raise InputError(
            f"no tree has this discrepancy matrix: rows {u} and {v} disagree with each other or "
            f"with other rows about the lowest common ancestor of those two nodes{hint}",
            ErrorCode.INVALID_DATA,
        )
    return build_unweighted_tree(range(len(discrepancies)), edges, [], 0, True)


def _validate_discrepancy_matrix(matrix: ArrayLike) -> FloatArray:
    """Return ``matrix`` as floats, if it is a well-formed discrepancy matrix.

    Raise `InputError` unless it is square, finite, nonnegative and zero on the diagonal, with 1 to
    `MAX_PROCESS_COUNT` rows.
    """
    try:
        discrepancies = np.asarray(matrix, dtype=np.float64)
    except TypeError, ValueError:
        raise InputError(
            "a discrepancy matrix must be a square array of numbers", ErrorCode.INVALID_DATA
        ) from None
    if discrepancies.ndim != 2 or discrepancies.shape[0] != discrepancies.shape[1]:
        raise InputError(
            f"a discrepancy matrix must be square, got shape {discrepancies.shape}",
            ErrorCode.INVALID_DATA,
        )
    require_count("the number of processes", len(discrepancies), 1, MAX_PROCESS_COUNT)
    valid_mask = np.isfinite(discrepancies) & (discrepancies >= 0)
    np.fill_diagonal(valid_mask, discrepancies.diagonal() == 0)
    if not valid_mask.all():
        row, column = np.argwhere(~valid_mask)[0]
        raise InputError(
            "discrepancies must be finite, nonnegative, and zero on the diagonal, but "
            f"matrix[{row}, {column}] is {discrepancies[row, column]:g}",
            ErrorCode.INVALID_DATA,
        )
    return discrepancies


def _estimate_ancestor_delays(series: TimeSeries, max_lag: int, alpha: float) -> FloatArray:
    """Estimate, at [v, u], the delay to process v from its lowest common ancestor with u.

    ``series`` is standardised, and delays up to ``max_lag`` are searched, at the familywise level
    ``alpha``. Raise `InputError` unless there are enough trials, with independent initial values.
    See `estimate_discrepancy`.
    """
    trial_count = series.trial_count
    if trial_count < MIN_ONSET_TRIAL_COUNT:
        description = "one recording" if trial_count == 1 else f"{trial_count} trials"
        raise InputError(
            f"the discrepancy needs at least {MIN_ONSET_TRIAL_COUNT} repeated trials from "
            f'independent starting values, got {description}: use method="auto"',
            ErrorCode.INSUFFICIENT_DATA,
        )
    innovations = compute_initial_innovations(series, max_lag)
    if not has_independent_initial_values(innovations, alpha):
        raise InputError(
            "the discrepancy needs trials from independent starting values, but the processes are "
            'correlated at the first step, as in segments of ongoing activity: use method="auto"',
            ErrorCode.INVALID_DATA,
        )
    return count_leading_independent_steps(innovations, alpha)


def learn_discrepancy_tree(series: TimeSeries, max_lag: int, alpha: float) -> Graph:
    """Estimate the discrepancy matrix of standardised ``series``, and return its minimal tree.

    Delays up to ``max_lag`` are searched, at the familywise level ``alpha``. If no tree has the
    estimated matrix, no edge is oriented. If all processes test as independent, there are no edges.
    """
    delays = _estimate_ancestor_delays(series, max_lag, alpha)
    independent_pairs = np.argwhere(np.isinf(delays))
    edges, conflicting_pair = recover_minimal_tree_edges(np.minimum(delays, max_lag + 1))
    is_consistent = conflicting_pair is None and not len(independent_pairs)
    text = f"Delays of up to {max_lag} steps were searched. This method estimates no strengths."
    notes = [Note(text, NoteCode.FIT_DESCRIPTION)]
    if len(independent_pairs) == len(delays) * (len(delays) - 1):
        edges = edges[:0]
        text = "The processes test as independent: no direction found."
        notes.append(Note(text, NoteCode.ORIENTATION))
    elif not is_consistent:
        pair_names = [series.names[node] for node in conflicting_pair or independent_pairs[0]]
        text = (
            "The estimated delays contradict a tree with a single root, first at "
            f"{format_names(pair_names)}, so no edge is oriented. More trials, or "
            'method="auto", may identify the directions.'
        )
        notes.append(Note(text, NoteCode.CONTRADICTION))
    return build_unweighted_tree(
        series.names, edges, notes, len(series.step_indices), is_consistent
    )
