"""The record of a directed edge, and the edge attributes that every directed result has."""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hiddentree.diagnostics import Note
from hiddentree.graph import BoolArray, Graph, IndexArray

CONFOUNDER_ALTERNATIVE = "a hidden cause of both"
# Empirical: a correlation of this many standard errors is almost always selected as an edge.
_DETECTABLE_Z_SCORE = 6


class DirectedEdge(NamedTuple):
    """An edge between two processes, with its effect size and significance.

    At a positive lag, the source's past improves the prediction of the target. At lag 0, their
    innovations are correlated.

    Attributes
    ----------
    source, target
        Node indices.
    lag
        The delay of the effect, in steps.
    sign
        The sign of the coefficient at ``lag``: 1 or -1.
    strength
        The information rate, in nats per step.
    p_value
        The p-value of the test that the edge is absent.
    """

    source: int
    target: int
    lag: int
    sign: int
    strength: float
    p_value: float

    @property
    def correlation(self) -> float:
        """The absolute partial correlation that has the information ``strength``."""
        return math.sqrt(-math.expm1(-2 * max(self.strength, 0)))


def build_directed_graph(
    names: Sequence[Hashable],
    edges: Sequence[DirectedEdge],
    sample_counts: ArrayLike,
    oriented_mask: ArrayLike,
    notes: Sequence[Note] = (),
) -> Graph:
    """Return the graph of ``edges`` on the observed ``names``, with their attributes.

    ``sample_counts`` and ``oriented_mask`` are scalars or have an entry for each edge. A
    contemporaneous edge is never oriented.

    An edge between observed processes has `CONFOUNDER_ALTERNATIVE` as its ``alternative``, unless
    `_compute_unconfounded_mask` excludes that.
    """
    endpoints = np.array([(edge.source, edge.target) for edge in edges], np.int64).reshape(-1, 2)
    lags = np.array([edge.lag for edge in edges], np.int64)
    sample_counts = np.full(len(edges), sample_counts, np.int64)
    is_oriented = np.broadcast_to(oriented_mask, len(edges)).astype(bool) & (lags > 0)
    is_observed = endpoints.max(axis=1, initial=0) < len(names)
    may_be_confounded = is_observed & ~_compute_unconfounded_mask(edges, is_oriented, sample_counts)
    return Graph.from_edges(
        names,
        endpoints,
        notes,
        is_directed=True,
        strength=np.array([edge.strength for edge in edges], np.float64),
        n=sample_counts,
        oriented=is_oriented,
        lag=lags,
        sign=np.array([edge.sign for edge in edges], np.int64),
        p_value=np.array([edge.p_value for edge in edges], np.float64),
        alternative=np.where(may_be_confounded, CONFOUNDER_ALTERNATIVE, "").astype(object),
    )


def _compute_unconfounded_mask(
    edges: Sequence[DirectedEdge], oriented_mask: BoolArray, sample_counts: IndexArray
) -> BoolArray:
    """Return a mask of the oriented edges that a hidden cause of both ends cannot explain.

    A parent of the source is an instrument. If a hidden cause explained the edge, the source would
    be a collider, and conditioning on it would join that parent to the target, with about the
    product of the two edges' correlations. So the cause is excluded if some parent is not joined to
    the target, although that product would be detected. A second edge between the same two
    processes may still show such a cause.
    """
    edge_counts = Counter(frozenset((edge.source, edge.target)) for edge in edges)
    edges_by_target = defaultdict(list)
    for edge in compress(edges, oriented_mask):
        edges_by_target[edge.target].append(edge)
    return oriented_mask & np.array(
        [
            edge_counts[frozenset((edge.source, edge.target))] == 1
            and any(
                frozenset((parent_edge.source, edge.target)) not in edge_counts
                and math.sqrt(sample_count) * parent_edge.correlation * edge.correlation
                > _DETECTABLE_Z_SCORE
                for parent_edge in edges_by_target[edge.source]
            )
            for edge, sample_count in zip(edges, sample_counts, strict=True)
        ],
        bool,
    )


def build_unweighted_tree(
    names: Sequence[Hashable],
    edges: IndexArray,
    notes: Sequence[Note],
    sample_count: int,
    is_oriented: bool,
) -> Graph:
    """Return the directed tree ``edges`` on the observed ``names``, with NaN for every strength.

    ``sample_count`` and ``is_oriented`` apply to every edge.
    """
    return Graph.from_edges(
        names,
        edges,
        notes,
        is_directed=True,
        strength=np.full(len(edges), np.nan),
        n=np.full(len(edges), sample_count),
        oriented=np.full(len(edges), is_oriented),
    )
