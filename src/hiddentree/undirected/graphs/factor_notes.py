"""The notes that describe hidden factors."""

from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names
from hiddentree.graph import FloatArray
from hiddentree.learners.sparse_graph.factor_count import MAX_AUTOMATIC_FACTOR_COUNT
from hiddentree.undirected.graphs.search import GraphSearch

_MAX_DESCRIBED_FACTOR_COUNT = 10
_LEADING_COLUMN_COUNT = 3
# Empirical. If the factors leave a column less of its variance, it may itself be one of them.
_MIN_UNIQUENESS = 0.05


def iter_factor_notes(search: GraphSearch) -> Iterator[Note]:
    """Yield the notes on the number of factors in ``search``, and on what they explain."""
    estimate = search.estimate
    factor_count = estimate.factor_count
    if search.settings.factor_count == "auto":
        reason = "a further factor would explain no more than a few edges do"
        if factor_count == MAX_AUTOMATIC_FACTOR_COUNT:
            reason = "that is its limit, which a number as factor_count may exceed"
        yield Note(f"factor_count='auto' chose {factor_count}: {reason}.", NoteCode.MODEL_SELECTION)
    if not factor_count:
        return
    moments = estimate.residual_moments
    names = search.source.names
    primary_counts = moments.primary_counts
    squared_loadings = estimate.factor_loadings**2
    explained_variances = np.array(
        [
            squared_loadings[start : start + count].sum(axis=0)
            for start, count in zip(moments.feature_starts[:-1], primary_counts, strict=True)
        ]
    )
    yield _describe_factors(explained_variances, names)
    uniquenesses = 1 - explained_variances.sum(axis=1) / primary_counts
    if 0 < len(indices := np.flatnonzero(uniquenesses < _MIN_UNIQUENESS)) <= factor_count:
        yield Note(
            f"The factors explain over {1 - _MIN_UNIQUENESS:.0%} of the variance of "
            f"{format_names(names[index] for index in indices)}. A factor may be only a copy of "
            "such a column, and hide its edges: compare a fit with a smaller factor_count.",
            NoteCode.HIDDEN_NODES,
        )


def _describe_factors(explained_variances: FloatArray, names: Sequence[Hashable]) -> Note:
    """Describe each factor by the ``explained_variances``, of shape (columns, factors).

    They are the squares of `Result.loadings`, and every column has the same weight. Those of a
    nominal column may sum to more than 1, and are then scaled down.
    """
    totals = explained_variances.sum(axis=1, keepdims=True)
    fractions = (explained_variances / totals.clip(1)).mean(axis=0)
    descriptions = []
    for index, fraction in enumerate(fractions[:_MAX_DESCRIBED_FACTOR_COUNT]):
        ranking = np.argsort(-explained_variances[:, index], kind="stable")
        leading_names = format_names(names[column] for column in ranking[:_LEADING_COLUMN_COUNT])
        descriptions.append(f"F{index + 1} explains {fraction:.1%}, led by {leading_names}")
    return Note(
        f"Hidden factors explain {fractions.sum():.1%} of the columns' variance, and edges show "
        f"the dependence that remains. {'; '.join(descriptions)}.",
        NoteCode.HIDDEN_NODES,
    )
