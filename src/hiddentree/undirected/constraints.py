"""The validation of the options ``required`` and ``forbidden``."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.errors import InputError, make_index_lookup
from hiddentree.graph import IndexArray, has_cycle

NamedEdges = Iterable[Sequence[Hashable]]


def resolve_edge_constraints(
    required: NamedEdges, forbidden: NamedEdges, names: list[Hashable], allows_cycles: bool = False
) -> tuple[IndexArray, IndexArray]:
    """Return the ``required`` and the ``forbidden`` edges as pairs of indices into ``names``.

    Raise `InputError` if the required edges contain a forbidden edge or, unless
    ``allows_cycles``, a cycle.
    """
    required_edges = _resolve_edge_indices("required", required, names)
    forbidden_edges = _resolve_edge_indices("forbidden", forbidden, names)
    if not len(required_edges):
        return required_edges, forbidden_edges
    if not allows_cycles and has_cycle(len(names), required_edges):
        raise InputError(
            "the required edges contain a cycle, so no tree can have all of them",
            ErrorCode.INVALID_OPTION,
        )
    conflicting_edges = required_edges[get_edge_membership_mask(required_edges, forbidden_edges)]
    if len(conflicting_edges):
        u, v = conflicting_edges[0]
        raise InputError(
            f"the edge {names[u]!r} - {names[v]!r} is both required and forbidden",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return required_edges, forbidden_edges


def _resolve_edge_indices(option_name: str, edges: NamedEdges, names: list[Hashable]) -> IndexArray:
    """Return the distinct ``edges`` as sorted pairs of indices into ``names``.

    Raise `InputError`, naming ``option_name``, unless each edge is a pair of distinct columns.
    """
    edges = list(edges)
    if not edges:
        return np.empty((0, 2), np.int64)
    get_column_index = make_index_lookup(names, f"column in {option_name}")
    index_pairs = set()
    for edge in edges:
        if not isinstance(edge, tuple | list | np.ndarray) or len(edge) != 2 or edge[0] == edge[1]:
            raise InputError(
                f"a {option_name} edge must be a pair of two distinct columns, got {edge!r}",
                ErrorCode.INVALID_OPTION,
            )
        index_pairs.add(tuple(sorted(map(get_column_index, edge))))
    return np.array(sorted(index_pairs), np.int64)
