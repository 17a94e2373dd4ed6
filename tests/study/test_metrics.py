"""The accuracy of a tree against true edges and group labels."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

import hiddentree as ht
from hiddentree.study.metrics import compute_accuracy_metrics, compute_adjusted_rand_index


def test_compute_adjusted_rand_index_random_partitions_matches_scikit_learn():
    for seed in range(20):
        labelings = np.random.default_rng(seed).integers(1 + seed % 4, size=(2, 2 + seed))
        expected_index = adjusted_rand_score(*labelings)
        assert compute_adjusted_rand_index(*labelings) == pytest.approx(expected_index)


def test_compute_accuracy_metrics_hidden_node_is_contracted_into_its_nearest_column():
    model_edges = [("h", "a", 0.9), ("h", "b", 0.6), ("h", "c", 0.6), ("c", "d", 0.7)]
    result = ht.learn(ht.simulate(model_edges, 9000).drop(columns="h"), method="latent")
    true_edges = [("b", "a"), ("c", "d")]
    labels = dict(zip("abcd", "xxyy", strict=True))
    assert result.hidden
    assert compute_accuracy_metrics(result, true_edges, labels, group_count=2) == pytest.approx(
        {
            "edges": 3,
            "true_edges": 2,
            "true_edges_found": 2,
            "precision": 2 / 3,
            "recall": 1,
            "f1": 0.8,
            "labelled_edges": 3,
            "edges_within_a_group": 2 / 3,
            "max_edges_within_a_group": 2 / 3,
            "group_count": 2,
            "adjusted_rand": 1,
        }
    )


def test_compute_accuracy_metrics_without_group_count_scores_the_default_groups():
    result = ht.learn(ht.simulate(ht.shape("star", 9, 0.8), 2000).add_prefix("q"))
    labels = {f"q{node}": str(node % 4) for node in range(9)}
    metrics = compute_accuracy_metrics(result, None, labels)
    groups = result.groups()
    assert metrics["group_count"] == groups.nunique() != 4
    expected_index = adjusted_rand_score(groups[list(labels)], list(labels.values()))
    assert metrics["adjusted_rand"] == pytest.approx(expected_index)
    assert metrics["edges_within_a_group"] == 2 / 8
    assert metrics["max_edges_within_a_group"] == 5 / 8
