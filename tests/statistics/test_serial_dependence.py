"""Edges among autocorrelated columns, and among independent rows that were sorted."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from mixed_tables import simulate_ar1_with_dependent_pair, simulate_stationary_ar1

import hiddentree as ht

TRUE_PAIR = frozenset((0, 1))
QUARTILES = [-0.67, 0, 0.67]


def append_column(values, column):
    """Return the matrix ``values`` with ``column`` added on the right."""
    return np.column_stack([values, column])


@pytest.mark.parametrize(
    ("model", "row_count", "convert_values"),
    [
        ("auto", 120, lambda values: values),
        ("gaussian", 120, lambda values: values),
        ("categorical", 300, lambda values: np.digitize(values, QUARTILES)),
        ("categorical", 300, lambda values: np.array([*"cadb"])[np.digitize(values, QUARTILES)]),
        ("ising", 300, lambda values: values > 0),
        ("auto", 120, lambda values: append_column(values, np.exp(values[::-1, 9]).cumsum())),
        ("auto", 120, lambda values: append_column(values, np.arange(len(values)) > 50)),
        (
            "auto",
            200,
            lambda values: np.where(
                np.random.default_rng(0).random(values.shape) < 0.1, np.nan, values
            ),
        ),
    ],
    ids=["mixed", "gaussian", "codes", "labels", "binary", "running total", "step", "missing"],
)
def test_learn_autocorrelated_columns_recovers_only_the_true_pair(model, row_count, convert_values):
    tables = (
        convert_values(simulate_ar1_with_dependent_pair(seed, row_count)) for seed in range(20)
    )
    edge_sets = [to_edge_set(ht.learn(table, model=model, transform="none")) for table in tables]
    assert sum(edges == {TRUE_PAIR} for edges in edge_sets) >= 18


def test_learn_panel_with_unit_effects_has_low_false_positive_rate():
    rng = np.random.default_rng(0)
    false_positive_count = 0
    for _ in range(20):
        units = [simulate_stationary_ar1(rng, (30, 6)) + 10 * rng.normal(size=6) for _ in range(10)]
        false_positive_count += bool(to_edge_set(ht.learn(np.vstack(units), transform="none")))
    assert false_positive_count <= 4


def test_learn_1100_autocorrelated_columns_recovers_only_the_true_pair():
    values = simulate_stationary_ar1(np.random.default_rng(0), (300, 1100), 0.9)
    values[:, 1] += 3 * values[:, 0]
    assert to_edge_set(ht.learn(values, model="gaussian", transform="none")) == {TRUE_PAIR}


@pytest.mark.parametrize("model", ["auto", "gaussian", "categorical"])
def test_learn_sorted_or_grouped_rows_changes_no_edge(model):
    edges = ht.shape("random", 8, (0.4, 0.95), seed=1)
    table = ht.simulate(edges, 400, model="gaussian").round(0 if model == "categorical" else 2)
    table[0] = table[0].round()
    sort_keys = [
        [table[3]],
        [table[5], table[0]],
        [table[column] for column in table],
        [pd.factorize(table[0])[0]],
        [table.sum(axis=1)],
    ]
    expected_edges = to_edge_set(ht.learn(table, model=model))
    assert len(expected_edges) >= 6
    for keys in sort_keys:
        assert to_edge_set(ht.learn(table.iloc[np.lexsort(keys)], model=model)) == expected_edges


def test_learn_nonoverlapping_windows_of_real_series_recovers_only_the_true_pair(
    reference_directory,
):
    series_table = pd.read_csv(reference_directory / "data/real-series/pool-rivers.csv.gz")
    longest_series = series_table.loc[
        series_table["series"] == series_table["series"].mode()[0], "value"
    ].to_numpy()
    windows = longest_series[: 6 * 1000].reshape(6, 1000).T
    noisy_copy = windows[:, 0] * np.random.default_rng(0).lognormal(sigma=0.1, size=1000)
    assert to_edge_set(ht.learn(np.column_stack([noisy_copy, windows]), transform="none")) == {
        TRUE_PAIR
    }


def learn_edges(table, **options):
    """Return the edge set that `learn` finds in ``table`` with ``transform="none"``."""
    return to_edge_set(ht.learn(table, transform="none", **options))


@pytest.mark.parametrize("model", ["auto", "gaussian"])
def test_learn_mean_shift_with_a_series_recovers_group_and_series_edges(model):
    match_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        group = np.arange(400) // 200
        shifted_columns = 2 * group[:, None] + rng.normal(size=(400, 3))
        table = np.column_stack(
            [group, shifted_columns, simulate_ar1_with_dependent_pair(seed, 400)[:, :2]]
        )
        expected_edges = {frozenset((0, index)) for index in (1, 2, 3)} | {frozenset((4, 5))}
        match_count += expected_edges <= learn_edges(table, model=model)
    assert match_count >= 9


def test_learn_groups_of_autocorrelated_rows_recovers_the_edges_of_the_group_label():
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1, 2], 150)
    means = np.array([[0, 5, 10, 0], [5, 0, 0, 10], [10, 10, 5, 5]])
    table = pd.DataFrame(
        means[group] + simulate_stationary_ar1(rng, (450, 4), 0.5), columns=[*"abcd"]
    )
    table["group"] = np.array([*"xyz"])[group]
    assert learn_edges(table) == {frozenset(("group", name)) for name in "abcd"}


def test_learn_nested_labels_with_a_series_recovers_their_edge():
    table = pd.DataFrame(simulate_ar1_with_dependent_pair(0), columns=[*"abcdefghij"])
    table["area"] = np.repeat([*"pqrs"], 30)
    table["region"] = np.repeat([*"xy"], 60)
    assert learn_edges(table) == {frozenset("ab"), frozenset(("area", "region"))}


def test_learn_panel_with_a_trend_in_every_unit_recovers_the_edge_of_the_time_index():
    rng = np.random.default_rng(0)
    time_index = np.tile(np.arange(12), 60)
    unit_effects = np.repeat(rng.normal(size=(60, 2)), 12, axis=0)
    values = unit_effects + 0.2 * simulate_stationary_ar1(rng, (720, 2))
    values[:, 0] += 0.2 * time_index
    assert learn_edges(np.column_stack([time_index, values])) == {TRUE_PAIR}


def test_learn_series_reports_at_most_2_of_6_independent_ordinal_columns_as_autocorrelated():
    ordinal_values = np.random.default_rng(0).integers(1, 10, (120, 6))
    table = pd.DataFrame(simulate_ar1_with_dependent_pair(0)[:, :2], columns=["a", "b"])
    table[[f"ordinal{index}" for index in range(6)]] = ordinal_values
    notes = ht.learn(table, transform="none").notes
    (note,) = (note for note in notes if "rows are autocorrelated" in note)
    assert note.count("ordinal") <= 2  # Each exceeds the z-score of 1 with probability 0.16.


def test_learn_rows_with_text_sorted_by_their_total_are_not_reported_as_autocorrelated():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"a": rng.lognormal(size=2000), "b": rng.lognormal(size=2000) / 50})
    table["a"] = table["a"].round(1)
    table["label"] = np.array([*"zxy"])[np.digitize(table["a"], [0.7, 1.5])]
    order = np.argsort(table.sum(axis=1, numeric_only=True))
    result = ht.learn(table.iloc[order], transform="none")
    assert to_edge_set(result) == learn_edges(table)
    assert not any("rows are autocorrelated" in note for note in result.notes)


def test_learn_autocorrelated_binary_columns_have_low_false_positive_rate():
    tables = (simulate_ar1_with_dependent_pair(seed) > 0 for seed in range(100, 200))
    assert sum(bool(learn_edges(table) - {TRUE_PAIR}) for table in tables) <= 2


def test_learn_pruned_edges_are_attributed_to_autocorrelation_or_independence():
    rng = np.random.default_rng(0)
    trends = np.cumsum(1 + 3 * rng.normal(size=(200, 2)), axis=0)
    table = pd.DataFrame({"a": trends[:, 0], "b": trends[:, 1]})
    assert table["a"].corr(table["b"]) > 0.8
    notes = ht.learn(table, transform="none").notes
    assert "Pruned, since autocorrelation would explain them: 'a -- b'." in notes
    notes = ht.learn(table.assign(b=rng.normal(size=200)), transform="none").notes
    assert "Pruned, since independence would explain them: 'a -- b'." in notes
