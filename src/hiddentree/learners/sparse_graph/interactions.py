"""The removal of edges that only stand for an interaction among discrete neighbours.

A regression on contrasts is additive. If a column depends on a combination of its neighbours'
categories, other columns serve as proxies for that combination, and get false edges. Such an edge
vanishes within the strata that all combinations define, where the generalized Mantel-Haenszel test
(Landis, Heyman and Koch 1978) needs no model.
"""

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.sparse_graph.pair_tests import PairTests
from hiddentree.models.graph.contrasts import build_contrasts
from hiddentree.statistics.features.blocks import compute_whitening
from hiddentree.statistics.features.moments import CategoryRows
from hiddentree.statistics.mixed.columns import MISSING_CODE

_MIN_P_VALUE = 0.05  # An edge is removed only if it is not significant even at the usual level.
# The test must have power: the strata must leave this fraction of the degrees of freedom, and the
# cell counts this much variance under the null hypothesis, in all. Both are empirical.
_MIN_RETAINED_FRACTION = 0.5
_MIN_TOTAL_VARIANCE = 10
_MAX_CELL_COUNT = 150  # Of a pair's table. The time grows with its square.


def find_proxy_edges(
    rows: CategoryRows, ordered_mask: BoolArray, edges: IndexArray, tested_indices: IndexArray
) -> BoolArray:
    """Return the mask of the ``edges`` that vanish given one end's other neighbours jointly.

    The edges at ``tested_indices`` are tested in that order, each in the graph that remains. An end
    is tested only if it has two other neighbours or more, and all columns involved are in ``rows``.
    """
    neighbors: list[set[int]] = [set() for _ in ordered_mask]
    for u, v in edges.tolist():
        neighbors[u].add(v)
        neighbors[v].add(u)

    def is_independent(column: int, other: int) -> bool:
        """Return whether ``column`` is independent of ``other`` given its remaining neighbours."""
        if len(neighbors[column]) < 3 or not neighbors[column] | {column} <= rows.codes.keys():
            return False
        tables = _count_strata(rows, column, other, sorted(neighbors[column] - {other}))
        return _is_independence_confirmed(tables, ordered_mask[[column, other]], rows.weights.sum())

    proxy_mask = np.zeros(len(edges), bool)
    for index in tested_indices.tolist():
        u, v = edges[index].tolist()
        if is_independent(u, v) or is_independent(v, u):
            proxy_mask[index] = True
            neighbors[u].remove(v)
            neighbors[v].remove(u)
    return proxy_mask


def _count_strata(rows: CategoryRows, u: int, v: int, given: list[int]) -> FloatArray:
    """Return the table of ``u`` by ``v`` in each stratum of ``given``, from the complete rows.

    A stratum is left out if it has one row. So are all, if a table exceeds `_MAX_CELL_COUNT`.
    """
    codes = np.array([rows.codes[column] for column in (u, v, *given)])
    complete_mask = (codes != MISSING_CODE).all(axis=0)
    weights = rows.weights
    if not complete_mask.all():
        codes, weights = codes.compress(complete_mask, axis=1), weights[complete_mask]
    u_codes, v_codes, *given_codes = codes
    code_counts = codes.max(axis=1, initial=0).astype(np.int64) + 1
    shape = code_counts[0], code_counts[1]
    if shape[0] * shape[1] > _MAX_CELL_COUNT:
        return np.zeros((0, *shape))
    strata = np.zeros(len(u_codes), np.int64)
    stratum_count = 1
    for column_codes, code_count in zip(given_codes, code_counts[2:], strict=True):
        strata = strata * code_count + column_codes
        stratum_count *= code_count
        if stratum_count * shape[0] * shape[1] > len(strata):  # Drop the empty strata.
            ranks = (np.bincount(strata, minlength=1) > 0).cumsum()
            strata, stratum_count = (ranks - 1)[strata], max(ranks[-1], 1)
    cell_indices = (strata * shape[0] + u_codes) * shape[1] + v_codes
    cell_count = stratum_count * shape[0] * shape[1]
    tables = np.bincount(cell_indices, weights, cell_count).reshape(-1, *shape)
    return np.asarray(tables[tables.sum(axis=(1, 2)) >= 2], np.float64)


def _is_independence_confirmed(
    tables: FloatArray, ordered_mask: BoolArray, sample_size: float
) -> bool:
    """Return whether a test of the stratified ``tables`` has power, and finds no dependence.

    ``ordered_mask`` is that of the two columns, and ``sample_size`` that of the whole table.
    """
    sizes = tables.sum(axis=(1, 2))
    if (sizes - 1).sum() < _MIN_RETAINED_FRACTION * sample_size:
        return False
    u_margins, v_margins = (tables.sum(axis) / sizes[:, None] for axis in (2, 1))
    deviations = tables.sum(axis=0) - (u_margins.T * sizes) @ v_margins
    # The hypergeometric covariance of the cells is the product of two multinomial ones.
    u_covariances, v_covariances = (
        margins[:, :, None] * (np.eye(margins.shape[1]) - margins[:, None])
        for margins in (u_margins, v_margins)
    )
    u_covariances *= (sizes**2 / (sizes - 1))[:, None, None]
    covariance = np.tensordot(u_covariances, v_covariances, (0, 0)).swapaxes(1, 2)
    covariance = covariance.reshape(deviations.size, deviations.size)
    if covariance.trace() < _MIN_TOTAL_VARIANCE:
        return False
    primary_contrasts = np.kron(
        *(
            build_contrasts(sizes @ margins / sizes.sum(), is_ordered, 1 if is_ordered else None)
            for margins, is_ordered in zip((u_margins, v_margins), ordered_mask, strict=True)
        )
    )
    tests = PairTests(*np.zeros((2, 2, 1)))
    for row, contrasts in enumerate([primary_contrasts, np.eye(deviations.size)]):
        whitening = compute_whitening(contrasts @ covariance @ contrasts.T)
        z_scores = whitening @ contrasts @ deviations.ravel()
        tests.statistics[row], tests.degrees_of_freedom[row] = z_scores @ z_scores, len(z_scores)
    return bool(tests.compute_p_values()[0] > _MIN_P_VALUE)
