"""The options, edge attributes, invariances and accuracy of `learn_directed`."""

import numpy as np
import pandas as pd
import pytest
from directed_helpers import has_note, simulate_linear_system
from nuisance_effects import (
    NUISANCE_TRANSFORMS,
    compute_public_dataset_f1,
    get_observed_edges,
    load_public_dataset,
)

import hiddentree as ht
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system

# The mean F1 score of the best method that was measured on each public family of datasets.
BEST_F1_BY_FAMILY = {
    "finance": 0.91,
    "spikes": 0.97,
    "lorenz": 0.68,
    "dream3": 0.30,
    "assaad": 0.82,
    "netsim": 0.72,
    "monitoring": 0.17,
}


@pytest.mark.parametrize("structure", ["tree", "graph"])
def test_learn_directed_linear_system_reports_lag_sign_and_p_value(structure):
    series = simulate_linear_system([(0, 1, 3, -0.7), (1, 2, 1, 0.6), (0, 3, 7, 0.1)], seed=2)
    result = ht.learn_directed(series, structure=structure)
    edges = result.edges.set_index("target").sort_index()
    expected = [["x0", 3, -1], ["x1", 1, 1], ["x0", 7, 1]]
    assert edges[["source", "lag", "sign"]].values.tolist() == expected
    assert edges["p_value"]["x1"] < 1e-100 < edges["p_value"]["x3"] < 1e-4
    assert edges["alternative"].astype(bool).tolist() == [True, False, True]
    assert result.structure == structure


@pytest.mark.parametrize("structure", ["auto", "tree", "graph"])
def test_learn_directed_forbidden_edge_is_omitted(structure):
    series = simulate_linear_system([(0, 1, 1, 0.7), (1, 2, 1, 0.7)])
    result = ht.learn_directed(series, structure=structure, forbidden=[("x0", "x1"), ("x2", "x1")])
    assert ("x1", "x2") in get_observed_edges(result)
    assert ("x0", "x1") not in get_observed_edges(result)


def test_learn_directed_bootstrap_weak_edge_has_lower_support():
    series = simulate_linear_system([(0, 1, 1, 0.7), (1, 2, 1, 0.04)], 3000, seed=3)
    support = ht.learn_directed(series, structure="graph", bootstrap=40).edges["support"]
    assert support[0] == 1
    assert 0.2 < support[1] < 0.95


def test_learn_directed_null_result_reports_independence_only_if_power_suffices(rng):
    assert has_note(ht.learn_directed(rng.normal(size=(3000, 4))), "test as independent")
    short_result = ht.learn_directed(rng.normal(size=(60, 4)))
    assert has_note(short_result, "too short, incomplete or heavy-tailed")


def test_to_networkx_lagged_and_contemporaneous_edge_of_one_pair_preserves_both():
    series = simulate_linear_system([(0, 1, 0, 0.5), (0, 1, 2, 0.5)])
    result = ht.learn_directed(series, structure="graph")
    assert result.to_networkx().number_of_edges() == len(result.edges) > 1


def tabulate_canonical_edges(result, original_names):
    """Return the edges of ``result`` as a sorted table, with each hidden node named "H".

    ``original_names`` maps each observed name to the name in the table. The endpoints of an
    unoriented edge are sorted.
    """
    rows = []
    for edge in result.edges.itertuples():
        endpoints = [original_names.get(name, "H") for name in (edge.source, edge.target)]
        if not edge.oriented:
            endpoints.sort()
        rows.append((*endpoints, edge.oriented, edge.lag, edge.sign, edge.strength))
    return pd.DataFrame(sorted(rows))


@pytest.mark.parametrize("learn", [ht.learn_directed, ht.directed_graph])
@pytest.mark.parametrize("nuisance", ["none", "every third step", "average reference"])
def test_learn_directed_incomplete_table_ignores_column_names_and_order(rng, learn, nuisance):
    system = generate_seeded_system(5, 1, 6, max_hidden_ratio=0)
    values = simulate_system(system, 1, 1800, 1)[0].astype(float)
    table = pd.DataFrame(NUISANCE_TRANSFORMS[nuisance](values, rng)[:600], columns=[*"abcdef"])
    table = table.mask(rng.random(table.shape) < 0.12)
    identity_name_map = {name: name for name in table}
    original_names = dict(zip("zxvywu", table, strict=True))
    renamed_table = table.set_axis([*original_names], axis=1)
    expected_edges = tabulate_canonical_edges(learn(table), identity_name_map)
    renamed_edges = tabulate_canonical_edges(learn(renamed_table), original_names)
    reordered_edges = tabulate_canonical_edges(learn(table[[*"dfbeac"]]), identity_name_map)
    assert len(expected_edges) >= 3
    pd.testing.assert_frame_equal(renamed_edges, expected_edges)
    pd.testing.assert_frame_equal(reordered_edges, expected_edges)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"structure": "net"}, "unknown value of structure"),
        ({"structure": "graph", "hidden": False}, "omit structure"),
        ({"given": ["x9"]}, "unknown process in given"),
        ({"given": ["x0", "x1"]}, "fewer than 2 processes.* in given get no edges"),
        ({"forbidden": ["x0"]}, "pair of source and target"),
        ({"season": 1}, "at least 2 steps"),
        ({"level": 1}, "below 1"),
        ({"bin": 0}, "above 0"),
        ({"bin": 1}, "column 'time'"),
    ],
)
def test_learn_directed_invalid_option_raises_with_cause(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn_directed(simulate_linear_system([(0, 2, 1, 0.5)], 200), **options)


@pytest.mark.parametrize("family", BEST_F1_BY_FAMILY)
def test_learn_directed_public_datasets_f1_is_within_5_points_of_best(reference_directory, family):
    directory = reference_directory / "data" / "series"
    scores = []
    for file in directory.glob(f"{family}*.csv.gz"):
        name = file.name.removesuffix(".csv.gz")
        path, options, true_edges = load_public_dataset(directory, name)
        result = ht.learn_directed(path, **options)
        lagged_edges = get_observed_edges(result)
        all_edges = get_observed_edges(result, min_lag=0)
        scores.append(compute_public_dataset_f1(family, lagged_edges, all_edges, true_edges))
    assert np.mean(scores) > BEST_F1_BY_FAMILY[family] - 0.05
