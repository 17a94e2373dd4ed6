"""The edges of a fit as pairs of columns, by which different fits are compared.

Hidden nodes have no identity across fits, so each is contracted into its nearest column.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd

from hiddentree.graph import Graph, IndexArray, reduce_paths
from hiddentree.structure import Structure
from hiddentree.study.metrics import contract_edge_endpoints


class PairKey(NamedTuple):
    """Two column names, which are sorted unless a lagged edge leads from one to the other."""

    source: str
    target: str
    is_directed: bool

    @classmethod
    def from_names(cls, source: object, target: object, is_directed: bool) -> PairKey:
        """Return the key of the edge from ``source`` to ``target``."""
        names = str(source), str(target)
        return cls(*names, True) if is_directed else cls(min(names), max(names), False)


def list_edge_keys(edges: pd.DataFrame) -> list[PairKey]:
    """List the key of each row of the edge table ``edges``, without contracting hidden nodes."""
    lags = edges.get("lag", np.zeros(len(edges)))
    return list(map(PairKey.from_names, edges["source"], edges["target"], lags > 0, strict=True))


def list_pair_keys(graph: Graph) -> list[PairKey]:
    """List the pairs of columns that ``graph`` joins."""
    return list(_index_edges_by_key(graph, contract_edge_endpoints(graph)[0]))


def build_pair_table(result: Structure) -> pd.DataFrame:
    """Return the fields of each `PairKey` of ``result``, with its ``strength`` and ``scale``.

    The strength of a contracted edge is the one that the tree implies between its two columns.
    """
    graph = result.graph
    endpoints, strengths = contract_edge_endpoints(graph)
    if len(endpoints) and not graph.is_directed:
        signs = np.sign(graph.edge_attributes["strength"])
        if graph.hidden_nodes:
            path_signs = reduce_paths(len(graph.nodes), graph.edges, signs, np.multiply)
            signs = path_signs[endpoints[:, 0], endpoints[:, 1]]
        strengths = strengths * signs
    scales = _list_scales(result)
    return pd.DataFrame(
        [
            (*key, strengths[index], scales[index])
            for key, index in _index_edges_by_key(graph, endpoints).items()
        ],
        columns=[*PairKey._fields, "strength", "scale"],
    )


def _index_edges_by_key(graph: Graph, endpoints: IndexArray) -> dict[PairKey, int]:
    """Map each pair of columns to the index of its edge in ``graph``.

    ``endpoints`` are those of the edges after contraction. An edge at a hidden node is undirected.
    """
    directed_mask = graph.lagged_mask & (graph.edges.max(axis=1) < graph.observed_count)
    return {
        PairKey.from_names(graph.nodes[u], graph.nodes[v], directed_mask[index]): index
        for index, (u, v) in enumerate(endpoints.tolist())
        if u != v
    }


def _list_scales(result: Structure) -> list[str]:
    """List the measure of each edge's strength. Strengths on different scales do not compare."""
    graph = result.graph
    if graph.is_directed:
        return ["nats per step"] * len(graph.edges)
    prefix = "partial " if result.structure == "graph" else ""
    if result.fit_record.factor_names or result.fit_record.covariate_names:
        prefix = f"residual {prefix}"
    default_scales = graph.edge_attributes.get("unit", np.full(len(graph.edges), "correlation"))
    return [f"{prefix}{scale}" for scale in graph.edge_attributes.get("scale", default_scales)]
