"""The fit check, hidden nodes, noise, groups and hidden states follow the sampling design."""

import numpy as np
import pytest
from tree_tables import simulate_tree_table

import hiddentree as ht

TREE = ht.shape("random", 7, (0.6, 0.85), seed=1)


@pytest.mark.parametrize("design", ["clustered", "duplicated", "autocorrelated"])
@pytest.mark.parametrize("kind", ["binary", "continuous", "nominal"])
def test_learn_true_tree_of_dependent_rows_passes_check_without_hidden_node(design, kind):
    method = "auto" if kind == "nominal" else "latent"
    for seed in range(2):
        table, options = simulate_tree_table(TREE, kind, design, seed=seed, cluster_size=20)
        result = ht.learn(table, method=method, check=True, **options)
        assert result.check.passed and not result.hidden


@pytest.mark.parametrize("design", ["clustered", "autocorrelated"])
def test_learn_common_cause_of_dependent_rows_rejects_tree_and_finds_hidden_node(design):
    table, options = simulate_tree_table(ht.shape("star", 6, 0.75), "continuous", design, 4000)
    leaf_table = table.drop(columns="x0")
    assert not ht.learn(leaf_table, check=True, **options).check.passed
    assert len(ht.learn(leaf_table, method="latent", **options).hidden) == 1


@pytest.mark.parametrize(("kind", "noise"), [("binary", 0.1), ("continuous", 0.4)])
def test_learn_rows_duplicated_in_clusters_keeps_width_of_noise_interval(kind, noise):
    table, options = simulate_tree_table(
        TREE, kind, "duplicated", 8000, noise=noise, cluster_size=4
    )
    duplicated_width, distinct_width = (
        np.ptp(result.noise_interval)
        for result in (
            ht.learn(table, noise="estimate", **options),
            ht.learn(table[::4].drop(columns="subject"), noise="estimate"),
        )
    )
    assert duplicated_width == pytest.approx(distinct_width, rel=0.25)


def test_learn_true_noise_of_duplicated_perfect_copies_is_not_contradicted():
    edges = ht.shape("chain", 6, 0.999)
    table, options = simulate_tree_table(
        edges, "binary", "duplicated", 5000, 0, 0.2, cluster_size=50
    )
    assert "contradict" not in " ".join(ht.learn(table, noise=0.2, **options).notes)


def test_groups_independent_columns_of_duplicated_rows_form_one_group():
    edges = ht.shape("chain", 20, 0.001)
    table, options = simulate_tree_table(edges, "continuous", "duplicated", cluster_size=40)
    assert ht.learn(table, model="gaussian", prune=False, **options).groups().nunique() == 1


def test_learn_auto_states_of_duplicated_rows_does_not_validate_on_training_clusters():
    edges = ht.shape("chain", 12, 0.3)
    table, options = simulate_tree_table(edges, "binary", "duplicated", 600, cluster_size=15)
    assert "did no better" in " ".join(ht.learn(table, states="auto", **options).notes)
