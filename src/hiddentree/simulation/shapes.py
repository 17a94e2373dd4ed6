"""Trees with a correlation on each edge: the standard shapes, and user-specified edge lists."""

from collections.abc import Collection, Hashable, Iterable

import numpy as np
lazy import pandas as pd

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice, require_count
from hiddentree.graph import Graph, IndexArray, has_cycle

type CorrelationEdge = tuple[Hashable, Hashable, float]
type CorrelationEdges = Iterable[CorrelationEdge] | pd.DataFrame

MAX_SIMULATED_NODE_COUNT = 2_000
SHAPE_NAMES = ("chain", "star", "random", "authors", "hard")
# The edge correlations in Figure 1 of Nikolakakis, Kalogerias and Sarwate (2019).
_DEFAULT_WEAK_CORRELATION = 0.2
_DEFAULT_STRONG_CORRELATION = 0.8
_EDGE_COLUMN_NAMES = ["source", "target", "strength"]
# The edge table of each of these tree types is identified by a column that only it has.
_TREE_TYPE_BY_COLUMN_NAME = {"oriented": "directed", "unit": "categorical"}


def shape(
    name: str,
    nodes: int,
    correlation: float | tuple[float, float] | list[float] | None = None,
    *,
    signs: str = "positive",
    variant: int = 0,
    seed: int = 0,
) -> list[CorrelationEdge]:
    """Return the edges of a standard tree, with a correlation on each.

    Parameters
    ----------
    name : {"chain", "star", "random", "authors", "hard"}
        The shape. The center of ``"star"`` is node 0. In ``"random"``, each node's parent is drawn
        uniformly from the earlier nodes. ``"authors"`` is the random tree of Figure 1 in [1]_: an
        edge is weak if its parent is even, and otherwise strong. ``"hard"`` is the chain of
        alternating weak and strong edges of Theorem 2 in [1]_.
    nodes : int
        The number of nodes, from 2 to 2,000. They are named 0, 1, and so on.
    correlation : float or (float, float), optional
        One value for all edges, or ``(weak, strong)``. The first three shapes draw each correlation
        uniformly between the two, and default to 0.8. The last two default to ``(0.2, 0.8)``.
    signs : {"positive", "mixed"}, default "positive"
        ``"mixed"`` multiplies each correlation by a random sign.
    variant : int, default 0
        The member of the ``"hard"`` family, at most ``(nodes - 1) // 2``. A value k > 0 moves the
        second endpoint of the k-th weak edge to the next node.
    seed : int, default 0
        The seed of the random parents, correlations and signs.

    Returns
    -------
    list of tuple
        ``nodes - 1`` edges ``(u, v, correlation)``, with ``u < v``.

    Raises
    ------
    InputError
        If an argument is invalid.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.

    Examples
    --------
    >>> shape("hard", 5, variant=2)
    [(0, 1, 0.2), (1, 2, 0.8), (2, 4, 0.2), (3, 4, 0.8)]
    """
    require_choice("shape", name, SHAPE_NAMES)
    require_choice("signs", signs, ("positive", "mixed"))
    require_count("nodes", nodes, 2, MAX_SIMULATED_NODE_COUNT)
    require_count("variant", variant, 0, (nodes - 1) // 2 if name == "hard" else 0)
    require_count("seed", seed, 0)
    has_two_strengths = name in ("authors", "hard")
    if correlation is None:
        correlation = _DEFAULT_STRONG_CORRELATION
        if has_two_strengths:
            correlation = (_DEFAULT_WEAK_CORRELATION, _DEFAULT_STRONG_CORRELATION)
    if np.shape(correlation) not in ((), (1,), (2,)):
        raise InputError(
            f"correlation must be one number or two, got {correlation!r}", ErrorCode.INVALID_OPTION
        )
    weak_correlation, strong_correlation = np.broadcast_to(correlation, 2)
    rng = np.random.default_rng(seed)
    children = np.arange(1, nodes)
    parents = _select_parents(name, children, rng)
    if has_two_strengths:
        correlations = np.asarray(np.where(parents % 2, strong_correlation, weak_correlation))
    else:
        correlation_range = strong_correlation - weak_correlation
        correlations = weak_correlation + correlation_range * rng.random(nodes - 1)
    if variant:
        children[2 * variant - 2] += 1
    if signs == "mixed":
        correlations = correlations * rng.choice([-1, 1], nodes - 1)
    return list(zip(parents.tolist(), children.tolist(), correlations.tolist(), strict=True))


def _select_parents(shape_name: str, children: IndexArray, rng: np.random.Generator) -> IndexArray:
    """Return the parent of each of ``children``, an earlier node, in the shape ``shape_name``."""
    if shape_name in ("random", "authors"):
        return rng.integers(children)
    if shape_name == "star":
        return np.zeros_like(children)
    return children - 1


def validate_correlation_scale(column_names: Collection[str], scales: Collection[object]) -> None:
    """Raise `InputError` if the strengths of an edge table are not all correlations.

    ``column_names`` are the table's columns, and ``scales`` the values of its ``scale`` column.
    """
    if "association" in scales or "dispersion" in scales:
        raise InputError(
            "some of these edges are associations, not correlations. Give the fitted tree itself, "
            "or its tree.json",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    for column_name, tree_type in _TREE_TYPE_BY_COLUMN_NAME.items():
        if column_name in column_names:
            raise InputError(
                f"these are the edges of a {tree_type} tree, whose strengths are nats, not "
                "correlations. Only undirected binary or Gaussian trees can be simulated",
                ErrorCode.UNSUPPORTED_OPERATION,
            )


def build_tree_from_edges(edges: CorrelationEdges) -> Graph:
    """Return the graph of ``edges``, a list of (u, v, correlation) or a result's ``.edges``.

    The nodes are in order of first appearance. Raise `InputError` unless the edges form a forest,
    and the magnitude of each correlation lies strictly between 0 and 1.
    """
    if hasattr(edges, "columns"):
        edges = _extract_table_edges(edges)
    index_by_node: dict[Hashable, int] = {}
    index_pairs = []
    correlations = []
    try:
        for u, v, correlation in edges:
            for node in (u, v):
                index_by_node.setdefault(node, len(index_by_node))
            index_pairs.append((index_by_node[u], index_by_node[v]))
            correlations.append(float(correlation))
    except TypeError, ValueError:
        raise InputError(
            "edges must be a list of (node, node, correlation)", ErrorCode.INVALID_OPTION
        ) from None
    if not index_pairs:
        raise InputError("edges is empty: a tree needs at least one edge", ErrorCode.INVALID_OPTION)
    require_count("the number of nodes", len(index_by_node), 1, MAX_SIMULATED_NODE_COUNT)
    tree = Graph.from_edges(list(index_by_node), index_pairs, strength=correlations)
    for edge, correlation in zip(tree.list_named_edges(), correlations, strict=True):
        if not 0 < abs(correlation) < 1:
            raise InputError(
                f"the correlation of edge {edge} must be nonzero and strictly between -1 and 1, "
                f"got {correlation:g}",
                ErrorCode.INVALID_OPTION,
            )
    if has_cycle(len(index_by_node), tree.edges):
        raise InputError(
            "edges must form a tree or forest, but they contain a cycle or a repeated edge",
            ErrorCode.INVALID_OPTION,
        )
    return tree


def _extract_table_edges(edge_table: pd.DataFrame) -> Iterable[CorrelationEdge]:
    """Return the (source, target, strength) of each row of ``edge_table``.

    Raise `InputError` if one of those columns is absent, or the strengths are not correlations.
    """
    if not set(_EDGE_COLUMN_NAMES) <= set(edge_table.columns):
        raise InputError(
            "edges must have the columns source, target and strength", ErrorCode.INVALID_OPTION
        )
    validate_correlation_scale(edge_table.columns, list(edge_table.get("scale", ())))
    return edge_table[_EDGE_COLUMN_NAMES].itertuples(index=False)
