"""Tests of independence and resamples in tables with several rows for each subject."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from mixed_tables import simulate_stationary_ar1
from scipy import stats

import hiddentree as ht

QUARTILES = [-0.67, 0, 0.67]


def simulate_subjects(rng, cluster_sizes, column_count=4, intraclass_correlation=0.8):
    """Return independent columns with a random intercept, and each row's subject."""
    subjects = np.arange(len(cluster_sizes)).repeat(cluster_sizes)
    means = rng.normal(size=(len(cluster_sizes), column_count))[subjects]
    deviations = rng.normal(size=means.shape)
    values = intraclass_correlation**0.5 * means + (1 - intraclass_correlation) ** 0.5 * deviations
    return values, subjects


def learn_clustered(values, subjects, **options):
    """Fit ``values`` with ``subjects`` as the clusters."""
    return ht.learn(pd.DataFrame(values).assign(unit=subjects), cluster_column="unit", **options)


def get_pair_p_value(result):
    """Return the p-value of the only pair of ``result``, whether or not it was pruned."""
    return (result.edges if len(result.edges) else result.pruned_edges)["p_value"].item()


@pytest.mark.parametrize(
    ("model", "convert_values"),
    [
        ("mixed", lambda values: values),
        ("gaussian", lambda values: values),
        ("ising", lambda values: values > 0.5),
        ("categorical", lambda values: np.digitize(values, QUARTILES)),
        ("mixed", lambda values: np.array([*"cadb"])[np.digitize(values, QUARTILES)]),
    ],
)
def test_learn_independent_clustered_columns_rarely_have_an_edge(model, convert_values):
    clustered_count = unclustered_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        values, subjects = simulate_subjects(rng, rng.integers(1, 40, 40))
        order = rng.permutation(len(values))
        values = convert_values(values[order])
        clustered_count += len(learn_clustered(values, subjects[order], model=model).edges) > 0
        unclustered_count += len(ht.learn(values, model=model).edges) > 0
    assert clustered_count <= 1
    assert unclustered_count >= 8


def test_learn_clusters_that_differ_only_in_spread_give_a_coin_no_edge():
    edge_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        subjects = np.arange(20).repeat(100)
        values = rng.normal(size=2000) * rng.lognormal(size=20)[subjects]
        coin = rng.integers(2, size=20)[subjects]
        edge_count += len(learn_clustered({"x": values, "coin": coin}, subjects).edges)
    assert edge_count <= 1


def test_learn_shuffled_series_within_clusters_rarely_have_an_edge():
    edge_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        values = np.vstack([simulate_stationary_ar1(rng, (25, 5)) for _ in range(40)])
        order = rng.permutation(1000)
        edge_count += len(learn_clustered(values[order], order // 25).edges)
    assert edge_count <= 1


def test_learn_three_long_series_as_clusters_recovers_only_the_true_pair():
    match_count = 0
    for seed in range(10):
        values = simulate_stationary_ar1(np.random.default_rng(seed), (900, 5))
        values[:, 0] += values[:, 1]
        result = learn_clustered(values, np.arange(900) // 300)
        match_count += to_edge_set(result) == {frozenset((0, 1))}
    assert match_count >= 8


def test_learn_correlation_only_within_subjects_is_found():
    found_count = 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        values, subjects = simulate_subjects(rng, [5] * 100, intraclass_correlation=0.5)
        values[:, :2] += 0.55 * rng.normal(size=(500, 1))  # A correlation of 0.38 within subjects.
        found_count += frozenset((0, 1)) in to_edge_set(learn_clustered(values, subjects))
    assert found_count >= 9


@pytest.mark.parametrize(
    "row_copy_count", [7, 700]
)  # The latter exceeds the rows that are sampled.
def test_learn_copies_of_each_row_as_a_cluster_have_the_p_value_of_the_rows(row_copy_count):
    values = np.random.default_rng(1).multivariate_normal([0, 0], [[1, 0.2], [0.2, 1]], 200)
    subjects = np.tile(np.arange(200), row_copy_count)
    result = learn_clustered(values[subjects], subjects, model="gaussian")
    expected_z_score = stats.norm.isf(stats.pearsonr(*values.T).pvalue / 2)
    assert stats.norm.isf(get_pair_p_value(result) / 2) == pytest.approx(expected_z_score, rel=0.05)


def test_learn_counts_within_clusters_equal_the_repeated_rows():
    rng = np.random.default_rng(0)
    values, subjects = simulate_subjects(rng, [4] * 60, column_count=2)
    values = np.column_stack([values[:, 0] > 0, values @ [0.3, 1] > 0])
    counts = rng.integers(1, 6, len(values))
    counted_result = learn_clustered(values, subjects, counts=counts)
    repeated_result = learn_clustered(values.repeat(counts, axis=0), subjects.repeat(counts))
    assert get_pair_p_value(counted_result) == pytest.approx(get_pair_p_value(repeated_result))


def test_learn_clustered_rows_resamples_whole_clusters():
    values, subjects = simulate_subjects(np.random.default_rng(0), [30] * 40, column_count=12)
    options = {"model": "gaussian", "bootstrap": 40, "prune": False}
    result = learn_clustered(values, subjects, **options)
    row_result = ht.learn(np.random.default_rng(0).permutation(values), **options)
    assert result.edges["support"].mean() + 0.2 < row_result.edges["support"].mean()
    assert any("resamples of whole clusters" in note for note in result.notes)


def test_learn_level_keeps_an_edge_exactly_if_its_adjusted_p_value_is_lower():
    values = np.random.default_rng(0).normal(size=(100, 3))
    values[:, 0] += 0.4 * values[:, 1]
    adjusted_p_value = 3 * stats.pearsonr(values[:, 0], values[:, 1]).pvalue
    lenient_result, strict_result = (
        ht.learn(values, model="gaussian", level=factor * adjusted_p_value)
        for factor in (1.01, 0.99)
    )
    assert to_edge_set(lenient_result) == {frozenset((0, 1))}
    assert to_edge_set(strict_result) == set()


def simulate_panel(rng):
    """Return 40 firms in 12 years. `x` and `y` share yearly innovations; `trend` grows."""
    firms, years = np.divmod(np.arange(480), 12)
    values = rng.normal(size=(40, 4))[firms] + rng.normal(size=(12, 4))[years]
    values += rng.normal(size=(480, 4))
    values[:, :2] += 2 * rng.normal(size=(480, 1))
    values[:, 3] += years
    table = pd.DataFrame(values, columns=["x", "y", "z", "trend"])
    return table.assign(firm=firms, year=2000 + years, index_level=rng.normal(size=12)[years])


@pytest.mark.parametrize("options", [{}, {"time_column": "year"}, {"transform": "difference"}])
def test_learn_panel_with_yearly_shocks_recovers_only_the_true_edges(options):
    expected_edges = (
        {frozenset("xy")} if options else {frozenset("xy"), frozenset(("trend", "year"))}
    )
    match_count = 0
    for seed in range(8):
        table = simulate_panel(np.random.default_rng(seed)).sample(frac=1, random_state=seed)
        edges = to_edge_set(ht.learn(table, **options))
        # Any column that differs between years does depend on a column of years.
        match_count += expected_edges <= edges and all(
            "year" in edge for edge in edges - expected_edges
        )
    assert match_count >= 7


@pytest.mark.parametrize("period_name", ["year", "years"])
def test_learn_panel_with_a_duration_keeps_its_periods(period_name):
    rng = np.random.default_rng(0)
    table = simulate_panel(rng).assign(weeks_worked=rng.integers(52, size=480))
    edges = to_edge_set(ht.learn(table.rename(columns={"year": period_name})))
    assert {edge for edge in edges if period_name not in edge} == {frozenset("xy")}


def test_learn_graph_of_clustered_rows_with_a_duration_finds_the_true_edges():
    rng = np.random.default_rng(0)
    years = rng.integers(1, 21, size=400)
    games = years + rng.normal(size=400)
    hits = games + rng.normal(size=400)
    table = pd.DataFrame({"years": years, "games": games, "hits": hits, "runs": hits})
    table["runs"] += rng.normal(size=400)
    table["team"] = rng.integers(24, size=400)
    edges = to_edge_set(ht.learn(table, structure="graph", cluster_column="team"))
    assert edges >= to_edge_set([("years", "games"), ("games", "hits"), ("hits", "runs")])
