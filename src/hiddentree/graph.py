"""The graph that learners return and that is fitted, drawn and saved, and traversals of forests."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count, islice
from operator import add, or_
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
lazy import pandas as pd

from hiddentree.diagnostics import Note

FloatArray = NDArray[np.float64]
IndexArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]
NumericArray = NDArray[Any]

# An edge with lower resampling support gets a rival, and is drawn dashed. A convention: a higher
# value flags more wrong edges, and also more true ones.
MIN_RELIABLE_SUPPORT = 0.9


@dataclass(frozen=True, eq=False)
class Graph:
    """A directed or undirected graph with named nodes and edge attributes. It may have cycles.

    Attributes
    ----------
    nodes
        The names of the observed nodes, then those of the hidden nodes.
    edges
        Indices into ``nodes``, of shape (edge count, 2): the source, then the target.
    observed_count
        The number of observed nodes.
    edge_attributes
        Arrays of shape (edge count,), by name: ``strength``, ``n``, ``support``, ...
    notes
        The diagnostic notes of the reader and the fit, in order.
    is_directed
        Whether an edge leads from its source to its target. If so, the attribute ``oriented``
        marks the edges whose direction the data identify.
    """

    nodes: tuple[Hashable, ...]
    edges: IndexArray
    observed_count: int
    edge_attributes: dict[str, NDArray[Any]] = field(default_factory=dict)
    notes: tuple[Note, ...] = ()
    is_directed: bool = field(default=False, kw_only=True)

    def __post_init__(self) -> None:
        if "oriented" in self.edge_attributes and not self.is_directed:
            raise ValueError("the edge attribute 'oriented' requires is_directed=True")

    @classmethod
    def from_edges(
        cls,
        names: Sequence[Hashable],
        edges: ArrayLike,
        notes: Sequence[Note] = (),
        *,
        is_directed: bool = False,
        **edge_attributes: ArrayLike,
    ) -> Self:
        """Build a graph whose observed nodes are ``names``.

        An index in ``edges`` of ``len(names)`` or more is a hidden node. Hidden nodes are named
        H1, H2, ..., skipping any that is in ``names``. Each of ``edge_attributes`` has one value
        per edge.

        >>> Graph.from_edges(["a", "b", "H1"], [(3, 0), (3, 1), (3, 2)]).hidden_nodes
        ('H2',)
        """
        edge_array = np.asarray(edges, dtype=np.int64).reshape(-1, 2)
        hidden_count = max(0, int(edge_array.max(initial=-1)) + 1 - len(names))
        used_names = set(names) if hidden_count else set()
        candidate_names = (f"H{number}" for number in count(1))
        hidden_names = (name for name in candidate_names if name not in used_names)
        return cls(
            nodes=(*names, *islice(hidden_names, hidden_count)),
            edges=edge_array,
            observed_count=len(names),
            edge_attributes={key: np.asarray(values) for key, values in edge_attributes.items()},
            notes=tuple(notes),
            is_directed=is_directed,
        )

    @property
    def hidden_nodes(self) -> tuple[Hashable, ...]:
        """The names of the hidden nodes."""
        return self.nodes[self.observed_count :]

    @property
    def oriented_mask(self) -> BoolArray:
        """Whether each edge's direction is identified: the edge attribute ``oriented``.

        Without that attribute, every entry equals ``is_directed``.
        """
        return self.edge_attributes.get("oriented", np.full(len(self.edges), self.is_directed))

    @property
    def lagged_mask(self) -> BoolArray:
        """Whether each edge has a positive ``lag``; `oriented_mask` without that attribute."""
        return np.asarray(self.edge_attributes.get("lag", self.oriented_mask) > 0)

    @property
    def feedback_mask(self) -> BoolArray:
        """Whether each edge is lagged, and another lagged edge leads in the reverse direction."""
        sources, targets = self.edges.T
        reverse_keys = (targets * len(self.nodes) + sources)[self.lagged_mask]
        return self.lagged_mask & np.isin(sources * len(self.nodes) + targets, reverse_keys)

    @property
    def alternative_mask(self) -> BoolArray:
        """Whether each edge has an ``alternative``: another explanation that the data allow."""
        return self.edge_attributes.get("alternative", np.zeros(len(self.edges))).astype(bool)

    @property
    def further_edge_mask(self) -> BoolArray:
        """Whether each edge is outside the spanning forest that the attribute ``in_tree`` marks.

        Without that attribute, every entry is False.
        """
        return ~self.edge_attributes.get("in_tree", np.ones(len(self.edges))).astype(bool)

    def prepend_notes(self, *notes: Note) -> Self:
        """Return a copy with ``notes`` before the existing notes."""
        return replace(self, notes=(*notes, *self.notes))

    def select_edges(self, edge_mask: BoolArray) -> Self:
        """Return a copy with all nodes, and only the edges where ``edge_mask`` is True."""
        attributes = {key: values[edge_mask] for key, values in self.edge_attributes.items()}
        return replace(self, edges=self.edges[edge_mask], edge_attributes=attributes)

    def get_node_indices(self, names: Iterable[Hashable]) -> list[int]:
        """Return the index in ``nodes`` of each of ``names``."""
        return [self._index_by_node[name] for name in names]

    @cached_property
    def _index_by_node(self) -> dict[Hashable, int]:
        return {node: index for index, node in enumerate(self.nodes)}

    def find_leaves_by_hidden_node(self) -> dict[Hashable, list[Hashable]]:
        """Return the names of the observed leaves adjacent to each hidden node that has any."""
        degrees = np.bincount(self.edges.ravel())
        leaves: dict[Hashable, list[Hashable]] = {}
        # Hidden nodes have the highest indices, so sorting an edge puts its observed end first.
        for node, neighbor in sorted(np.sort(self.edges).tolist(), key=lambda edge: edge[::-1]):
            if node < self.observed_count <= neighbor and degrees[node] == 1:
                leaves.setdefault(self.nodes[neighbor], []).append(self.nodes[node])
        return leaves

    def to_edge_table(self) -> pd.DataFrame:
        """Return a row per edge with its nodes and attributes, by decreasing absolute strength."""
        magnitudes = abs(self.edge_attributes.get("strength", np.zeros(len(self.edges))))
        order = np.argsort(-magnitudes, kind="stable")
        sources, targets = (
            [self.nodes[index] for index in indices] for indices in self.edges[order].T.tolist()
        )
        attributes = {key: values[order] for key, values in self.edge_attributes.items()}
        return pd.DataFrame({"source": sources, "target": targets, **attributes}, copy=False)

    def list_named_edges(self) -> list[tuple[Hashable, Hashable]]:
        """Return each edge as the names of its source and its target."""
        return [(self.nodes[u], self.nodes[v]) for u, v in self.edges.tolist()]


def root_forest(
    node_count: int, edges: IndexArray, *roots: int
) -> tuple[IndexArray, IndexArray, IndexArray]:
    """Root each connected component at the first of ``roots`` in it, or else at its lowest index.

    If ``edges`` have a cycle, the result describes a spanning forest.

    Returns
    -------
    order, parents, parent_edge_indices : ndarray of shape (node_count,)
        The nodes in depth-first preorder; each node's parent; the row of ``edges`` that joins it
        to its parent. A root has -1 in the last two.

    Examples
    --------
    >>> [array.tolist() for array in root_forest(4, np.array([[2, 1], [0, 2]]))]
    [[0, 2, 1, 3], [-1, 2, 0, -1], [-1, 0, 1, -1]]
    """
    adjacency: list[list[tuple[int, int]]] = [[] for _ in range(node_count)]
    for edge_index, (u, v) in enumerate(edges.tolist()):
        adjacency[u].append((v, edge_index))
        adjacency[v].append((u, edge_index))
    order = []
    parents = [-1] * node_count
    parent_edge_indices = [-1] * node_count
    is_visited = [False] * node_count
    for root in (*roots, *range(node_count)):
        stack = [] if is_visited[root] else [root]
        is_visited[root] = True
        while stack:
            node = stack.pop()
            order.append(node)
            for neighbor, edge_index in adjacency[node]:
                if not is_visited[neighbor]:
                    is_visited[neighbor] = True
                    parents[neighbor] = node
                    parent_edge_indices[neighbor] = edge_index
                    stack.append(neighbor)
    return np.array(order), np.array(parents), np.array(parent_edge_indices)


def reduce_subtrees[Value](
    order: IndexArray,
    parents: IndexArray,
    values: Iterable[Value],
    combine: Callable[[Value, Value], Value],
) -> list[Value]:
    """Return, for each node, the reduction by ``combine`` of the ``values`` in its subtree.

    ``order`` and ``parents`` are from `root_forest`.

    >>> from operator import add
    >>> reduce_subtrees(*root_forest(3, np.array([[0, 1], [1, 2]]))[:2], "abc", add)
    ['abc', 'bc', 'c']
    """
    totals = list(values)
    parent_list = parents.tolist()
    for node in order[::-1].tolist():
        parent = parent_list[node]
        if parent >= 0:
            totals[parent] = combine(totals[parent], totals[node])
    return totals


def make_subtree_predicate(
    order: IndexArray, parents: IndexArray
) -> Callable[[IndexArray, IndexArray | np.int64], BoolArray]:
    """Return a function of ``nodes`` and ``roots``: whether each node is in its root's subtree.

    Its arguments broadcast against each other. ``order`` and ``parents`` are from `root_forest`.

    >>> is_in_subtree = make_subtree_predicate(*root_forest(3, np.array([[0, 1], [1, 2]]))[:2])
    >>> is_in_subtree(np.arange(3), np.int64(1)).tolist()
    [False, True, True]
    """
    preorder_ranks = np.argsort(order)
    subtree_sizes = np.array(reduce_subtrees(order, parents, [1] * len(order), add))

    def is_in_subtree(nodes: IndexArray, roots: IndexArray | np.int64) -> BoolArray:
        """Return whether each of ``nodes`` is in the preorder range of the subtree at its root."""
        rank_offsets = preorder_ranks[nodes] - preorder_ranks[roots]
        return np.asarray((rank_offsets >= 0) & (rank_offsets < subtree_sizes[roots]))

    return is_in_subtree


def compute_observed_subtree_masks(
    order: IndexArray, parents: IndexArray, observed_count: int
) -> BoolArray:
    """Return a mask of shape (node count, ``observed_count``): the observed nodes of each subtree.

    ``order`` and ``parents`` are from `root_forest`.
    """
    node_masks = np.eye(len(order), observed_count, dtype=bool)
    return np.array(reduce_subtrees(order, parents, node_masks, or_))


def reduce_paths(
    node_count: int, edges: IndexArray, values: FloatArray, combine: np.ufunc
) -> FloatArray:
    """Reduce the edges' ``values`` by ``combine`` along the path between each pair of nodes.

    ``edges`` must form a forest. The result has shape (``node_count``, ``node_count``), with the
    identity of ``combine`` on the diagonal, and 0 for nodes in different components.

    >>> reduce_paths(3, np.array([[0, 1], [1, 2]]), np.array([2.0, 5.0]), np.add)[0]
    array([0., 2., 7.])
    """
    order, parents, parent_edge_indices = root_forest(node_count, edges)
    path_values = np.zeros((node_count, node_count))
    np.fill_diagonal(path_values, combine.identity)
    component_start = 0
    for position, node in enumerate(order):
        if parents[node] < 0:
            component_start = position
            continue
        visited_nodes = order[component_start:position]
        totals = combine(
            values[parent_edge_indices[node]], path_values[parents[node], visited_nodes]
        )
        path_values[node, visited_nodes] = path_values[visited_nodes, node] = totals
    return path_values


def label_components(node_count: int, edges: IndexArray) -> IndexArray:
    """Return the index of each node's connected component, with ``edges`` taken as undirected.

    >>> label_components(4, np.array([[3, 0], [1, 3]])).tolist()
    [0, 0, 1, 0]
    """
    order, parents, _ = root_forest(node_count, edges)
    return np.cumsum(parents[order] < 0)[np.argsort(order)] - 1


def count_cycles(node_count: int, edges: IndexArray) -> int:
    """Return the number of ``edges``, taken as undirected, beyond those of a spanning forest."""
    _, parents, _ = root_forest(node_count, edges)
    return len(edges) - int(np.count_nonzero(parents >= 0))


def has_cycle(node_count: int, edges: IndexArray) -> bool:
    """Return whether ``edges``, taken as undirected, have a cycle, a self-loop or a duplicate.

    >>> has_cycle(3, np.array([[0, 1], [1, 0]]))
    True
    """
    return count_cycles(node_count, edges) > 0
