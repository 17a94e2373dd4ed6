"""Groups of columns, by spectral clustering (Ng, Jordan and Weiss 2001).

The affinity of two columns is their absolute correlation. The correlations that a tree implies for
nonadjacent columns understate the dependence within a group. So where the sample correlations are
available, the affinity is a weighted mean of the implied and the sample correlation.
"""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.cluster.hierarchy import cut_tree, linkage
lazy from scipy.linalg import eigh
lazy from scipy.spatial.distance import cdist

from hiddentree.errors import require_count
from hiddentree.graph import FloatArray, Graph, IndexArray, reduce_paths

# The affinity matrix is dense: 200 MB at this size, and its eigendecomposition takes cubic time.
MAX_GROUPED_COLUMN_COUNT = 5_000
# A fit of a wider table does not keep its sample correlations, which take 32 MB at this size.
MAX_STORED_CORRELATION_COLUMNS = 2_000
# More eigenvectors would separate more groups, and make a saved tree larger.
_MAX_EIGENVECTOR_COUNT = 32
# The weight of a sample correlation, against 1 for the implied one. It is empirical, chosen on the
# two tables of docs/results.md, "Groups of columns". More weight admits more sampling noise.
_SAMPLE_CORRELATION_WEIGHT = 3
# Added to every affinity, so that a node with no edge has a positive degree.
_AFFINITY_FLOOR = 1e-6
_SAVED_DECIMAL_COUNT = 6  # Eigenpairs are rounded at once, so that saving changes no group.
_MIN_DIVISOR = 1e-12
_MAX_K_MEANS_ITERATION_COUNT = 100


def estimate_group_count(correlation: FloatArray, row_count: float) -> int:
    """Estimate the number of groups from the eigenvalues of the absolute ``correlation`` matrix.

    Parallel analysis (Horn 1965) counts the eigenvalues above the largest that p independent
    columns of n = ``row_count`` rows would have, (1 + √(p / n))² (Marchenko and Pastur 1967). A
    general factor lowers all other eigenvalues, so a count of two or more is only a lower bound.
    The largest eigengap from that count on then gives the estimate. A count below 2, or above p /
    2, is returned without that step, but raised to at least 1.

    >>> estimate_group_count(np.kron(np.eye(3), np.full((4, 4), 0.5)), row_count=200)
    3
    """
    column_count = len(correlation)
    affinity = abs(correlation)
    np.fill_diagonal(affinity, 1)
    index_range = _get_leading_index_range(column_count)
    eigenvalues = eigh(affinity, eigvals_only=True, subset_by_index=index_range)[::-1]
    threshold = (1 + np.sqrt(column_count / max(row_count, 1))) ** 2
    min_group_count = int(np.count_nonzero(eigenvalues > threshold))
    eigengaps = -np.diff(eigenvalues[: column_count // 2 + 1])
    if not 1 < min_group_count <= len(eigengaps):
        return max(min_group_count, 1)
    return min_group_count + int(eigengaps[min_group_count - 1 :].argmax())


def recover_group_count(
    tree: Graph, eigenvalues: FloatArray, eigenvectors: FloatArray, is_in_nats: bool
) -> int:
    """Estimate the number of groups for a tree in format version 2, which saved only eigenpairs.

    The first eigenvector is proportional to the square root of each column's total affinity, so the
    eigenpairs give the affinity up to a factor. The factor is chosen to match the correlation that
    ``tree`` implies between each column and its nearest neighbor. ``is_in_nats`` is whether the
    edge strengths are mutual informations.
    """
    scaled_eigenvectors = eigenvectors * abs(eigenvectors[:, :1])
    affinity = scaled_eigenvectors * eigenvalues @ scaled_eigenvectors.T
    implied_correlations = _compute_implied_correlations(tree, is_in_nats) - np.eye(
        tree.observed_count
    )
    nearest_pairs = np.arange(tree.observed_count), implied_correlations.argmax(axis=1)
    scale = implied_correlations[nearest_pairs].sum() / max(
        affinity[nearest_pairs].sum(), _MIN_DIVISOR
    )
    return estimate_group_count(scale * affinity, _get_median_row_count(tree))


def _compute_implied_correlations(tree: Graph, is_in_nats: bool) -> FloatArray:
    """Return the product of absolute correlations along the path between each two columns.

    If ``is_in_nats``, a strength is a mutual information I. It counts as √(1 - exp(-2 I)), the
    correlation of a Gaussian pair with that information. The paths of a graph with cycles are
    those of its spanning forest.
    """
    tree = tree.select_edges(~tree.further_edge_mask)
    strengths = abs(tree.edge_attributes["strength"])
    if is_in_nats:
        strengths = np.sqrt(-np.expm1(-2 * strengths))
    correlations = np.asarray(strengths, np.float64)
    products = reduce_paths(len(tree.nodes), tree.edges, correlations, np.multiply)
    return products[: tree.observed_count, : tree.observed_count]


def _get_median_row_count(tree: Graph) -> float:
    """Return the median sample size of the edges of ``tree``, or 1 if it has no edge."""
    return float(np.median(tree.edge_attributes["n"])) if len(tree.edges) else 1


def _get_leading_index_range(column_count: int) -> tuple[int, int]:
    """Return the inclusive index range of up to `_MAX_EIGENVECTOR_COUNT` largest eigenvalues.

    The matrix has order ``column_count``. The result is the ``subset_by_index`` of `eigh`.
    """
    return max(column_count - _MAX_EIGENVECTOR_COUNT, 0), column_count - 1


class SpectralEmbedding(NamedTuple):
    """The leading eigenpairs of the normalized affinity matrix, and the default ``group_count``.

    ``eigenvalues`` are in descending order. ``eigenvectors`` has shape (observed nodes,
    eigenpairs).
    """

    eigenvalues: FloatArray
    eigenvectors: FloatArray
    group_count: int

    @classmethod
    def from_graph(
        cls,
        tree: Graph,
        correlation: FloatArray | None,
        is_in_nats: bool = False,
        row_count: float | None = None,
    ) -> SpectralEmbedding:
        """Compute the embedding of the observed nodes of the forest ``tree``.

        Parameters
        ----------
        correlation
            The sample correlation matrix; None to use only what ``tree`` implies.
        is_in_nats
            Whether the strengths of ``tree`` are mutual informations.
        row_count
            The effective sample size of a correlation; by default, the edges' median sample size.
        """
        column_count = tree.observed_count
        require_count("the number of columns to group", column_count, 1, MAX_GROUPED_COLUMN_COUNT)
        implied_correlations = _compute_implied_correlations(tree, is_in_nats)
        if row_count is None:
            row_count = _get_median_row_count(tree)
        group_count = estimate_group_count(
            implied_correlations if correlation is None else correlation, row_count
        )
        affinity = implied_correlations + _AFFINITY_FLOOR
        if correlation is not None:
            weight = _SAMPLE_CORRELATION_WEIGHT
            affinity = (affinity + weight * abs(correlation)) / (1 + weight)
        # A column's affinity with itself is set to its affinity with its nearest neighbor.
        np.fill_diagonal(affinity, 0)
        np.fill_diagonal(affinity, affinity.max(axis=1))
        inverse_root_degrees = affinity.sum(axis=1) ** -0.5
        eigenvalues, eigenvectors = eigh(
            affinity * np.outer(inverse_root_degrees, inverse_root_degrees),
            subset_by_index=_get_leading_index_range(column_count),
        )
        return cls(
            eigenvalues[::-1].round(_SAVED_DECIMAL_COUNT),
            eigenvectors[:, ::-1].round(_SAVED_DECIMAL_COUNT),
            group_count,
        )

    def cluster_columns(self, group_count: int) -> IndexArray:
        """Return each column's group index, from 0 to ``group_count - 1``.

        The rows of the first ``group_count`` eigenvectors are scaled to unit length, and clustered
        by Ward's linkage. Then k-means runs until it converges, would empty a group, or reaches
        `_MAX_K_MEANS_ITERATION_COUNT` iterations.
        """
        coordinates = self.eigenvectors[:, :group_count]
        points = coordinates / (np.linalg.norm(coordinates, axis=1)[:, None] + _MIN_DIVISOR)
        assignments = cut_tree(linkage(points, "ward"), group_count)[:, 0]
        for _ in range(_MAX_K_MEANS_ITERATION_COUNT):
            centroids = [points[assignments == group].mean(axis=0) for group in range(group_count)]
            new_assignments = cdist(points, centroids).argmin(axis=1)
            if (new_assignments == assignments).all() or len(set(new_assignments)) < group_count:
                break
            assignments = new_assignments
        return np.asarray(assignments)


class LazyEmbedding:
    """A `SpectralEmbedding` that ``compute_embedding`` computes on first use.

    It is deferred because it takes longer than most fits.
    """

    def __init__(self, compute_embedding: Callable[[], SpectralEmbedding]) -> None:
        self._compute_embedding = compute_embedding

    @cached_property
    def embedding(self) -> SpectralEmbedding:
        """The spectral embedding of the columns, computed on first access and then cached."""
        return self._compute_embedding()
