"""Recovery of directed trees from simulated and real time series."""

import numpy as np
import pandas as pd
import pytest
from directed_helpers import has_note, simulate_linear_system
from nuisance_effects import get_observed_edges
from scipy.signal import lfilter

import hiddentree as ht
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system
from hiddentree.edge_matching import DirectedRecoveryScore, score_directed_tree


def learn_graph(series, **options):
    """Return the `Graph` of `learn_directed`."""
    return ht.learn_directed(series, **options).graph


def sum_recovery_scores(
    trial_count, step_count, transform=None, system_count=5, observed_count=20, **system_options
):
    """Sum the recovery scores of random systems, with ``transform`` applied to their series.

    Each of ``system_count`` systems is simulated for ``trial_count`` trials of ``step_count``
    steps, and its tree is learned. ``system_options`` go to `generate_seeded_system`.
    """
    scores = []
    for index in range(system_count):
        system = generate_seeded_system(11, index, observed_count, **system_options)
        series = simulate_system(system, trial_count, step_count, 0)
        tree = learn_graph(series if transform is None else transform(series))
        scores.append(score_directed_tree(system.tree, tree))
    return DirectedRecoveryScore(*np.sum(scores, axis=0))


def simulate_process(rng, *parents):
    """Return 10,000 steps of an AR(1) process that each of ``parents`` drives at lag 1."""
    parent_input = sum(0.8 * np.roll(parent, 1) for parent in parents)
    return lfilter([1], [1, -0.4], parent_input + rng.normal(size=10_000))


@pytest.mark.parametrize("options", [{}, {"delays": (1, 3)}, {"kind": "binary"}])
def test_learn_directed_1000_trials_recovers_rooted_tree(options):
    total_score = sum_recovery_scores(1000, 32, system_count=3, **options)
    assert total_score.exact_rooted == 3
    assert total_score.arrows_oriented >= 0.95 * total_score.arrows


@pytest.mark.parametrize(
    ("step_count", "options"),
    [
        (10_000, {}),
        (10_000, {"max_hidden_ratio": 0}),
        (50_000, {"coupling": (0.3, 0.5)}),
        (10_000, {"coupling": (1.2, 1.8)}),
        (10_000, {"delays": (1, 3)}),
        (20_000, {"kind": "binary"}),
    ],
)
def test_learn_directed_single_trial_recovers_skeleton_and_orients_80_percent(step_count, options):
    total_score = sum_recovery_scores(1, step_count, **options)
    assert total_score.exact_skeleton == 5
    assert total_score.arrows_wrong == 0
    assert total_score.arrows_oriented >= 0.8 * total_score.arrows


def test_learn_directed_stationary_trials_orients_edges_only_partially():
    total_score = sum_recovery_scores(1, 16_000, lambda series: series.reshape(500, 32, -1))
    assert total_score.exact_skeleton == 5
    assert total_score.arrows_wrong == 0
    assert total_score.arrows_oriented < total_score.arrows


def test_learn_directed_unequal_trial_lengths_recovers_rooted_tree(rng):
    def truncate_trials(trials):
        """Truncate each of ``trials`` to a random length of 8 to 32 steps."""
        return [trial[: rng.integers(8, 33)] for trial in trials]

    total_score = sum_recovery_scores(600, 32, truncate_trials, system_count=2, observed_count=10)
    assert total_score.exact_rooted == 2


@pytest.mark.parametrize("missing_rate", [0.002, 0.05])
def test_learn_directed_missing_values_recovers_skeleton(rng, missing_rate):
    def mask_values(series):
        """Return ``series`` with each value set to NaN with probability ``missing_rate``."""
        return np.where(rng.random(series.shape) < missing_rate, np.nan, series)

    total_score = sum_recovery_scores(1, 20_000, mask_values, system_count=2)
    assert total_score.exact_skeleton == 2
    assert total_score.arrows_wrong == 0


@pytest.mark.parametrize("hidden", [True, False])
def test_learn_directed_permuted_and_rescaled_columns_returns_same_tree(rng, hidden):
    values = simulate_system(generate_seeded_system(3, 0, 15), 1, 900, 0)[0]
    table = pd.DataFrame(values.astype(float))
    rescaled_table = (table * 10.0 ** rng.integers(-90, 90, 15)).iloc[:, rng.permutation(15)]
    expected_tree = learn_graph(table, hidden=hidden)
    actual_tree = learn_graph(rescaled_table + 1000 * rescaled_table.std(), hidden=hidden)
    assert score_directed_tree(expected_tree, actual_tree).exact_rooted
    assert (
        expected_tree.edge_attributes["oriented"].sum()
        == actual_tree.edge_attributes["oriented"].sum()
    )
    assert sorted(expected_tree.edge_attributes["strength"]) == pytest.approx(
        sorted(actual_tree.edge_attributes["strength"]), abs=1e-4
    )


def test_learn_directed_hidden_hub_strengths_equal_information_rates(rng):
    loadings = np.array([0.6, 1.0, -1.4])
    hub = rng.normal(size=(50_000, 1))
    tree = learn_graph(loadings * hub + rng.normal(size=(50_000, 3)))
    leaves = tree.edges.min(axis=1)
    strength_by_leaf = dict(zip(leaves, tree.edge_attributes["strength"], strict=True))
    expected_strengths = np.log1p(loadings**2) / 2
    assert [strength_by_leaf[leaf] for leaf in range(3)] == pytest.approx(
        expected_strengths, abs=0.02
    )
    assert not tree.edge_attributes["oriented"].any()
    assert has_note(tree, "no direction found")


@pytest.mark.parametrize("structure", ["auto", "tree"])
def test_learn_directed_stationary_pair_with_hidden_root_has_no_hidden_process(rng, structure):
    root = simulate_process(rng)
    series = np.column_stack([simulate_process(rng, root), simulate_process(rng, root)])
    result = ht.learn_directed(series, structure=structure)
    assert not result.hidden
    assert len(result.edges)
    if structure == "tree":
        assert result.edges["oriented"].tolist() == [False]


@pytest.mark.parametrize("has_independent_starts", [True, False])
def test_learn_directed_hidden_root_of_two_children_requires_independent_starts(
    rng, has_independent_starts
):
    trials = lfilter([1], [1, -0.4], rng.normal(size=(300, 40, 3)), axis=1)
    trials[:, :, 1:] += lfilter([0, 0.8], [1, -0.4], trials[:, :, :1], axis=1)
    steps = slice(20) if has_independent_starts else slice(20, None)
    tree = learn_graph(trials[:, steps, 1:], structure="auto" if has_independent_starts else "tree")
    assert bool(tree.hidden_nodes) == has_independent_starts
    assert tree.edge_attributes["oriented"].sum() == 2 * has_independent_starts


def test_learn_directed_nonlinear_effect_adds_no_hidden_process(rng):
    root = simulate_process(rng)
    children = [simulate_process(rng, 2 * np.tanh(2 * root)) for _ in range(2)]
    tree = learn_graph(np.column_stack([root, *children]))
    assert set(tree.list_named_edges()) == {(0, 1), (0, 2)}
    assert has_note(tree, "not linear")


def test_learn_directed_sensor_noise_is_reported_without_hidden_process():
    signals = simulate_linear_system([(0, 1, 1, 0.8), (1, 2, 1, 0.8), (1, 3, 1, 0.8)], 20_000)
    noise = np.random.default_rng(1).normal(size=len(signals)) * signals["x1"].std() * 0.1**0.5
    result = ht.learn_directed(signals.assign(x1=signals["x1"] + noise))
    assert get_observed_edges(result) == {("x0", "x1"), ("x1", "x2"), ("x1", "x3")}
    assert not result.hidden
    (noise_note,) = (note for note in result.notes if "measured with noise" in note)
    assert float(noise_note.split()[-1].rstrip(".")) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize("hidden", [True, False])
def test_learn_directed_observed_collider_orients_all_edges(rng, hidden):
    parents = [simulate_process(rng), simulate_process(rng)]
    collider = simulate_process(rng, *parents)
    series = np.column_stack([*parents, collider, simulate_process(rng, collider)])
    tree = learn_graph(series, structure="tree", hidden=hidden)
    assert set(tree.list_named_edges()) == {(0, 2), (1, 2), (2, 3)}
    assert tree.edge_attributes["oriented"].all()
    assert not has_note(tree, "contradict")


@pytest.mark.parametrize(
    ("edges", "hidden_nodes"),
    [
        ([(0, 1), (0, 2), (0, 3), (4, 5), (5, 6), (5, 7), (5, 8)], [0, 5]),
        ([(0, 1), (0, 2), (0, 6), (3, 4), (3, 5), (3, 6), (6, 7)], [0, 3]),
        ([(0, 2), (1, 2), (2, 3), (2, 4), (2, 5)], [2]),
    ],
    ids=["two components", "observed collider", "hidden collider"],
)
def test_learn_directed_several_roots_recovers_polytree(edges, hidden_nodes):
    weighted_edges = [(*edge, 1, 0.8) for edge in edges]
    series = simulate_linear_system(weighted_edges, 10_000, hidden_nodes=hidden_nodes)
    result = ht.learn_directed(series)
    expected_edges = [tuple("H" if v in hidden_nodes else f"x{v}" for v in edge) for edge in edges]
    actual_edges = [
        tuple("H" if name in result.hidden else name for name in edge)
        for edge in result.graph.list_named_edges()
    ]
    assert sorted(actual_edges) == sorted(expected_edges)
    assert result.structure == "tree"
    assert not has_note(result, "contradict")


def test_learn_directed_degenerate_processes_are_named_in_notes(rng):
    first_parent = simulate_process(rng)
    second_parent = simulate_process(rng)
    first_child = simulate_process(rng, first_parent)
    second_child = simulate_process(rng, second_parent)
    table = pd.DataFrame(
        {
            "constant": 0.1,
            "a": first_parent,
            "b": second_parent,
            "a2": first_child,
            "b2": second_child,
        }
    )
    table = table.assign(copy=-2 * first_child, empty=np.nan, isolated=simulate_process(rng))
    tree = learn_graph(table, structure="tree")
    assert set(tree.list_named_edges()) == {("a", "a2"), ("a2", "copy"), ("b", "b2")}
    for text in ("'constant'", "'empty'", "'isolated'", "2 unrelated"):
        assert has_note(tree, text)


@pytest.mark.parametrize(
    "draw_series",
    [
        lambda rng: rng.normal(size=(100, 30, 25)) + 3 * rng.normal(size=(30, 1)),
        lambda rng: rng.random((150, 30, 25)) < 0.01 + 0.5 * (np.arange(30) % 9 == 4)[:, None],
        lambda rng: rng.random((4000, 25)) < 0.004,
        lambda rng: rng.normal(size=(2000, 25)).cumsum(axis=0),
        lambda rng: rng.normal(size=(2000, 25)) * np.exp(rng.normal(size=(2000, 1))),
    ],
    ids=["stimulus", "evoked spikes", "sparse spikes", "random walks", "shared volatility"],
)
def test_learn_directed_independent_processes_finds_no_edges(rng, draw_series):
    for _ in range(2):
        tree = learn_graph(draw_series(rng))
        assert len(tree.edges) == 0
        assert has_note(tree, "no direction found")


def test_learn_directed_delay_of_30_requires_non_default_max_lag(rng):
    source = simulate_process(rng)
    series = np.column_stack([source, simulate_process(rng, np.roll(source, 29))])
    assert learn_graph(series).list_named_edges() == []
    assert learn_graph(series, max_lag=40).list_named_edges() == [(0, 1)]


def test_learn_directed_danube_discharge_recovers_at_least_26_river_edges(reference_directory):
    directory = reference_directory / "data" / "danube"
    differences = pd.read_csv(directory / "discharge.csv.gz", index_col="Date").diff().reset_index()
    true_edges = set(pd.read_csv(directory / "river.csv").itertuples(index=False, name=None))
    assert len(true_edges & set(learn_graph(differences, hidden=False).list_named_edges())) >= 26


@pytest.mark.parametrize("options", [{"structure": "tree"}, {"hidden": False}])
def test_learn_directed_unequal_feedback_in_tree_is_unoriented_with_alternative(rng, options):
    values = rng.normal(size=(3000, 2))
    for step in range(1, len(values)):
        values[step] += [0.2 * values[step - 1, 1], 0.8 * values[step - 1, 0]]
    (edge,) = ht.learn_directed(values, **options).edges.itertuples()
    assert (edge.source, edge.target, edge.oriented) == (0, 1, False)
    assert edge.alternative


@pytest.mark.parametrize(("level", "hidden_count"), [(0.01, 1), (1e-20, 0)])
def test_learn_directed_level_decides_test_of_hidden_process(rng, level, hidden_count):
    # The partial correlation of two children given the third is 3/7: 9 standard errors.
    series = 3 * rng.normal(size=(400, 1)) + rng.normal(size=(400, 3)) * 3**0.5
    result = ht.learn_directed(series, structure="tree", level=level)
    assert len(result.hidden) == hidden_count
    assert len(result.edges) == 2 + hidden_count
