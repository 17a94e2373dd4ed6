"""The initial hidden states for EM: k-means clusters of the rows, separately for each node.

Each node clusters on the columns that are most similar to its own. All nodes use the same rows as
initial centroids, and add the distance over all columns. So corresponding states of adjacent nodes
contain mostly the same rows, and the initial tree can represent long-range dependence.
"""

from collections.abc import Sequence

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.em import WeightedCodeRows
from hiddentree.models.marginals import MarginalDistribution, compute_bin_mean_scores
from hiddentree.models.network import RealArray

# The next four are empirical, and trade time against the quality of the initial clusters.
_SAMPLED_ROW_COUNT = 2048
_NEIGHBOR_COLUMN_COUNT = 24
_MAX_INDICATOR_COUNT = 12  # For the most frequent categories of a nominal column.
_KMEANS_ITERATION_COUNT = 3
_STD_FLOOR = 1e-9  # Keeps the features of a constant column finite.


def cluster_rows_per_node(
    marginals: Sequence[MarginalDistribution],
    column_similarity: FloatArray,
    rows: WeightedCodeRows,
    cluster_count: int,
    rng: np.random.Generator,
) -> tuple[IndexArray, IndexArray]:
    """Sample ``rows`` by weight, and return their codes and their cluster at each hidden node.

    Both arrays have shape (columns, `_SAMPLED_ROW_COUNT`), and each node has ``cluster_count``
    clusters. A node weights its own column by 1 and each other column by its squared
    ``column_similarity``, and uses the `_NEIGHBOR_COLUMN_COUNT` of highest weight.
    """
    row_probabilities = rows.weights / rows.weights.sum()
    row_indices = rng.choice(len(rows.weights), _SAMPLED_ROW_COUNT, p=row_probabilities)
    codes = rows.codes[:, row_indices].astype(np.int64)
    features = [
        _build_category_features(marginal)[:, column_codes]
        for marginal, column_codes in zip(marginals, codes, strict=True)
    ]
    _, distinct_indices = np.unique(row_indices, return_index=True)
    centroid_indices = np.resize(rng.permutation(distinct_indices), cluster_count)
    global_features = np.vstack(features) / np.float32(np.sqrt(len(marginals)))
    global_distances = _compute_kmeans_distances(
        global_features, global_features[:, centroid_indices], 0
    )
    cluster_indices = np.empty_like(codes)
    for node, similarities in enumerate(column_similarity):
        weights = np.where(np.arange(len(similarities)) == node, 1, similarities**2)
        neighbors = np.argsort(-weights, kind="stable")[:_NEIGHBOR_COLUMN_COUNT]
        scales = np.sqrt(weights[neighbors] / weights[neighbors].sum()).astype(np.float32)
        local_features = np.vstack(
            [features[neighbor] * scale for neighbor, scale in zip(neighbors, scales, strict=True)]
        )
        distances = _compute_kmeans_distances(
            local_features, local_features[:, centroid_indices], global_distances
        )
        cluster_indices[node] = distances.argmin(axis=1)
    return codes, cluster_indices


def _build_category_features(marginal: MarginalDistribution) -> RealArray:
    """Return the k-means features of each category or bin of the column ``marginal``.

    They are its normal score or, if the column is nominal, the centred indicators of the
    `_MAX_INDICATOR_COUNT` most frequent categories. The features have a total variance of 1 and
    shape (features, categories + 1). The last column is zero, for the code -1 of a missing value.
    """
    probabilities = marginal.probabilities
    if marginal.kind == "nominal":
        frequent_codes = np.argsort(-probabilities, kind="stable")[:_MAX_INDICATOR_COUNT]
        features = np.eye(len(probabilities))[frequent_codes] - probabilities[frequent_codes, None]
    else:
        features = compute_bin_mean_scores(probabilities)[None]
    features = features / max(np.sqrt((features**2 @ probabilities).sum()), _STD_FLOOR)
    return np.pad(features, ((0, 0), (0, 1))).astype(np.float32)


def _compute_kmeans_distances(
    points: RealArray, centroids: RealArray, distance_offsets: RealArray | float
) -> RealArray:
    """Run Lloyd's algorithm, and return the squared distances of shape (points, centroids).

    ``points`` and the initial ``centroids`` have one column per vector. The distances include
    ``distance_offsets``, and omit each point's squared norm, which does not affect its cluster.
    Each centroid counts as one more point of its cluster, so the centroid of an empty cluster is
    unchanged.
    """
    one_hot_codes = np.eye(centroids.shape[1], dtype=np.float32)
    for _ in range(_KMEANS_ITERATION_COUNT):
        distances = (centroids**2).sum(axis=0) - 2 * points.T @ centroids + distance_offsets
        memberships = one_hot_codes[distances.argmin(axis=1)]
        centroids = (points @ memberships + centroids) / (memberships.sum(axis=0) + 1)
    return distances
