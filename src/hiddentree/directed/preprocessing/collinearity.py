"""Removal of duplicates and linear combinations, given which no process predicts another."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.time_series import TimeSeries
from hiddentree.errors import format_names
from hiddentree.graph import FloatArray

# The residual variance that a linear relation may leave in a process, relative to that given its
# single most correlated process. Empirical: it trades rounded totals against strong true edges.
_RELATION_TOLERANCE = 0.01
# Each process loses its own cycles, so a relation holds only roughly in the residuals. Without one,
# the variance of a sum is about that of its largest term, or more.
_RESIDUAL_RELATION_TOLERANCE = 0.5
_MIN_WEIGHT_CHI_SQUARE = 25  # A weight within five standard errors of 0 is not in the relation.
# Empirical: with fewer than 3 differences per process, and 10 more, relations arise by chance.
_MIN_STEPS_PER_PROCESS = 3
_MIN_EXTRA_STEP_COUNT = 10
_MAX_SCREENED_STEP_COUNT = 20_000  # A limit on cost.
# The ridge makes a singular matrix factorizable. It biases the residual variance of an exact
# relation upward, so an allowance of ten times the ridge is subtracted.
_RIDGE_PENALTY = 1e-10
_MAX_RIDGE_BIAS = 1e-9


class DuplicateProcess(NamedTuple):
    """A process ``name`` that is a scaled copy of the process ``original_name``, ``lag`` later.

    ``sign`` is that of their correlation, and ``step_count`` is the length of the series.
    """

    original_name: Hashable
    name: Hashable
    sign: int
    step_count: int
    lag: int = 0


def drop_collinear_processes(
    series: TimeSeries, unadjusted_series: TimeSeries
) -> tuple[TimeSeries, list[DuplicateProcess], list[Note]]:
    """Drop one process of each linear relation among the processes of ``series``.

    Return the remaining series, the dropped processes that duplicate another, and notes, which list
    processes in the order of ``unadjusted_series``: the standardized values before any regression.
    A relation must hold in those values, in their first differences, and in the residuals given the
    previous step of all processes: strongly coupled processes are nearly collinear, but their
    innovations are not, and a moving average shares only its innovations. It must also hold in
    ``series``, or else it is that of shared trends or cycles. Only the first
    `_MAX_SCREENED_STEP_COUNT` complete differences are used. At least two processes remain, and
    none is dropped if those are too few.
    """
    names = series.names
    steps = np.flatnonzero(series.complete_history_lengths > 0)[:_MAX_SCREENED_STEP_COUNT]
    if len(steps) < _MIN_STEPS_PER_PROCESS * len(names) + _MIN_EXTRA_STEP_COUNT:
        return series, [], []
    raw_indices = list(map(unadjusted_series.names.index, names))
    values = unadjusted_series.values[raw_indices, : steps[-1] + 1]
    previous_values = values.take(steps - 1, axis=1)
    differences = values.take(steps, axis=1) - previous_values
    if _find_first_linear_relation(differences @ differences.T, len(steps)) is None:
        return series, [], []
    coefficients = np.linalg.lstsq(
        previous_values @ previous_values.T, previous_values @ differences.T
    )[0]
    innovations = differences - coefficients.T @ previous_values
    products = innovations @ innovations.T
    scales = np.array([series.scale_by_name[n] / unadjusted_series.scale_by_name[n] for n in names])

    candidate_indices = list(range(len(names)))
    dropped_indices, duplicates, notes = [], [], []
    while len(candidate_indices) > 2:
        weights = _find_first_linear_relation(
            products[np.ix_(candidate_indices, candidate_indices)], len(steps) - len(names)
        )
        if weights is None:
            break
        member_indices = [candidate_indices[index] for index in np.flatnonzero(weights)]
        weights = weights[weights != 0]
        residuals = series.values[member_indices][:, steps] * scales[member_indices, None]
        if not (
            _is_relation(weights, previous_values[member_indices])
            and _is_relation(weights, differences[member_indices])
            and _is_relation(weights, residuals, _RESIDUAL_RELATION_TOLERANCE)
        ):
            candidate_indices.remove(member_indices[-1])
            continue
        signs = np.sign(weights)
        # A total is the only member of its relation with its sign.
        total_indices = [
            member
            for member, sign in zip(member_indices, signs, strict=True)
            if (signs == sign).sum() == 1
        ]
        dropped_index = (total_indices or member_indices)[-1]
        retained_indices = sorted(
            set(member_indices) - {dropped_index}, key=raw_indices.__getitem__
        )
        other_names = format_names((names[member] for member in retained_indices), 12)
        if len(member_indices) == 2:
            duplicates.append(
                DuplicateProcess(
                    original_name=names[member_indices[0]],
                    name=names[dropped_index],
                    sign=int(-signs.prod()),
                    step_count=len(series.step_indices),
                )
            )
            text = f"{names[dropped_index]!r} is a copy of {other_names}, and has no other edge."
        elif total_indices:
            text = (
                f"{names[dropped_index]!r} is collinear with {other_names}, as a total is, "
                "and was excluded."
            )
        else:
            text = (
                f"{names[dropped_index]!r} and {other_names} are collinear: they sum to zero, "
                f"as after an average reference. {names[dropped_index]!r} was excluded. Each of "
                "the rest is a mixture of all, so their edges may be false or missing, and none is "
                "oriented: use the series from before that transform."
            )
            member_names = {names[member] for member in member_indices}
            series = replace(series, collinear_names=series.collinear_names | member_names)
        notes.append(Note(text, NoteCode.INPUT_DROPPED))
        candidate_indices.remove(dropped_index)
        dropped_indices.append(dropped_index)
    if dropped_indices:
        series = series.select_processes(np.delete(np.arange(len(names)), dropped_indices))
    return series, duplicates, notes


def _find_first_linear_relation(products: FloatArray, sample_count: int) -> FloatArray | None:
    """Return the weights of the first linear combination that is nearly zero, or None.

    Each process is regressed on the preceding ones, from their sums of ``products`` over
    ``sample_count`` samples. The residual is compared with the variance of every process in that
    relation, since a total need not come last. Insignificant weights are 0.
    """
    identity = np.eye(len(products))
    norms = np.sqrt(products.diagonal()) + 1e-150
    correlations = np.where(identity, 1, products / np.outer(norms, norms))
    cholesky = np.linalg.cholesky(correlations + _RIDGE_PENALTY * identity)
    whitening_matrix = np.tril(np.linalg.inv(cholesky))
    weights = whitening_matrix * cholesky.diagonal()[:, None]
    # Two processes that are merely highly correlated, as adjacent sensors are, are not a relation.
    baseline_variances = 1 - (correlations**2 - identity).max(axis=1)
    tolerances = _RELATION_TOLERANCE * (weights**2 * baseline_variances).max(axis=1)
    relation_mask = cholesky.diagonal() ** 2 - _MAX_RIDGE_BIAS < tolerances
    if not relation_mask.any():
        return None
    index = relation_mask.argmax()
    variances = (whitening_matrix[:index] ** 2).sum(axis=0) / sample_count
    significant_mask = whitening_matrix[index] ** 2 > _MIN_WEIGHT_CHI_SQUARE * variances
    return np.asarray(weights[index] * significant_mask / norms)


def _is_relation(
    weights: FloatArray, rows: FloatArray, tolerance: float = 2 * _RELATION_TOLERANCE
) -> bool:
    """Return whether the sum of ``rows`` with ``weights`` is negligible beside its largest term.

    The default ``tolerance`` is doubled, since a difference has two rounding errors.
    """
    terms = weights[:, None] * rows
    return bool(terms.sum(axis=0).var() <= tolerance * terms.var(axis=1).max())
