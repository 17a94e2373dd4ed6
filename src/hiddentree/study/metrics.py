"""The accuracy of a tree against a dataset's true edges, or against its columns' group labels."""

from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from math import comb

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.sparse.csgraph import dijkstra

from hiddentree.edge_matching import compute_oriented_f1, divide_or_nan, score_edge_set
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.result import Result
from hiddentree.structure import Structure
from hiddentree.study.ground_truth import NamePair

_DEFAULT_STRENGTH = 0.5  # Arbitrary: it gives an edge with no estimate a finite length.
_CORRELATION_MARGIN = 1e-9  # From 0 and 1, so that every edge length is finite and positive.


def contract_hidden_nodes(graph: Graph) -> list[tuple[NamePair, float]]:
    """List the pairs of column names from `contract_edge_endpoints`, and their strengths."""
    edges, strengths = contract_edge_endpoints(graph)
    return [
        ((str(graph.nodes[u]), str(graph.nodes[v])), strength)
        for (u, v), strength in zip(edges, strengths.tolist(), strict=True)
        if u != v
    ]


def contract_edge_endpoints(graph: Graph) -> tuple[IndexArray, FloatArray]:
    """Return each edge's endpoints and absolute strength, with the hidden nodes contracted.

    Each hidden node is merged into its nearest column, so some edges become self-loops. An
    edge's length is ``-log|correlation|``. A contracted edge's absolute strength is the product of
    the correlations on the path between its two columns. That makes it comparable with an edge
    between columns, whereas an edge to a hidden node is systematically stronger. A directed graph's
    strengths are in nats, and are converted to correlations and back.
    """
    node_count = len(graph.nodes)
    edges = graph.edges
    strengths = abs(graph.edge_attributes["strength"]) if len(edges) else np.empty(0)
    if graph.hidden_nodes:
        correlations = np.nan_to_num(strengths, nan=_DEFAULT_STRENGTH)
        if graph.is_directed:  # The correlation of a Gaussian pair with this information, in nats.
            correlations = np.sqrt(-np.expm1(-2 * correlations))
        lengths = -np.log(correlations.clip(_CORRELATION_MARGIN, 1 - _CORRELATION_MARGIN))
        adjacency = csr_array((lengths, edges.T), (node_count, node_count))
        distances, _, nearest_columns = dijkstra(
            adjacency,
            directed=False,
            indices=np.arange(graph.observed_count),
            return_predecessors=True,
            min_only=True,
        )
        strengths = np.exp(-lengths - distances[edges].sum(axis=1))
        if graph.is_directed:
            strengths = -np.log1p(-(strengths**2)) / 2
        edges = nearest_columns[edges]
    return edges, np.asarray(strengths, np.float64)


def compute_accuracy_metrics(
    result: Structure,
    true_edges: list[NamePair] | None,
    labels: Mapping[str, str] | None,
    group_count: int | None = None,
) -> dict[str, float]:
    """Return the row of ``accuracy.csv`` that scores ``result`` on ``true_edges`` and ``labels``.

    Hidden nodes are contracted, and only ``f1_of_arrows`` depends on the edges' directions.
    ``group_count`` is the user's option ``groups``; it is never inferred from ``labels``. If
    ``true_edges`` or ``labels`` is None, its metrics are omitted.
    """
    edges = {frozenset(pair) for pair, _ in contract_hidden_nodes(result.graph)}
    metrics: dict[str, float] = {"edges": len(edges)}
    if true_edges is not None:
        edge_score = score_edge_set(true_edges, edges)
        metrics |= {
            "true_edges": edge_score.true_count,
            "true_edges_found": edge_score.true_positive_count,
            "precision": edge_score.precision,
            "recall": edge_score.recall,
            "f1": edge_score.f1,
        }
        if result.graph.is_directed:
            metrics["f1_of_arrows"] = compute_oriented_f1(true_edges, result.graph)
    if labels is not None:
        metrics |= _compute_label_metrics(result, edges, labels, group_count)
    return metrics


def _compute_label_metrics(
    result: Structure,
    edges: Collection[frozenset[str]],
    labels: Mapping[str, str],
    group_count: int | None,
) -> dict[str, float]:
    """Return the metrics that compare the fit ``result`` with the columns' true group ``labels``.

    These are the number of ``edges`` between labelled columns, the proportion of those within a
    true group, and its attainable maximum. For an undirected fit, unless ``labels`` has one group
    or only singletons, they include the number and the adjusted Rand index of the groups
    ``result.groups(group_count)``.
    """
    within_group_mask = [labels[u] == labels[v] for u, v in edges if u in labels and v in labels]
    labelled_count = len(within_group_mask)
    group_sizes = Counter(labels.values()).values()
    max_within_count = sum(
        size - 1 if result.structure == "tree" else comb(size, 2) for size in group_sizes
    )
    attainable_count = min(max_within_count, labelled_count)
    metrics = {
        "labelled_edges": labelled_count,
        "edges_within_a_group": divide_or_nan(sum(within_group_mask), labelled_count),
        "max_edges_within_a_group": divide_or_nan(attainable_count, labelled_count),
    }
    if isinstance(result, Result) and 1 < len(group_sizes) < len(labels):
        estimated_groups = {str(name): group for name, group in result.groups(group_count).items()}
        metrics["group_count"] = len(set(estimated_groups.values()))
        metrics["adjusted_rand"] = compute_adjusted_rand_index(
            list(labels.values()), [estimated_groups[name] for name in labels]
        )
    return metrics


def compute_adjusted_rand_index(
    first_labels: Sequence[Hashable], second_labels: Sequence[Hashable]
) -> float:
    """Compute the adjusted Rand index of two partitions, each given by a label for every item.

    It is 1 for equal partitions, and has mean 0 for random ones of the same group sizes (Hubert and
    Arabie 1985, Comparing partitions, Journal of Classification 2, 193-218).

    >>> round(compute_adjusted_rand_index("aabb", "xxyz"), 3)
    0.571
    """
    first_pair_count = _count_agreeing_pairs(first_labels)
    second_pair_count = _count_agreeing_pairs(second_labels)
    joint_pair_count = _count_agreeing_pairs(first_labels, second_labels)
    if first_pair_count == second_pair_count == joint_pair_count:
        return 1.0
    expected_count = first_pair_count * second_pair_count / comb(len(first_labels), 2)
    return (joint_pair_count - expected_count) / (
        (first_pair_count + second_pair_count) / 2 - expected_count
    )


def _count_agreeing_pairs(*labelings: Sequence[Hashable]) -> int:
    """Count the pairs of items that have equal labels in every one of ``labelings``."""
    return sum(comb(size, 2) for size in Counter(zip(*labelings, strict=True)).values())
