"""`compare_groups`: its level, its power, its edge table and its inputs."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter
from scipy.stats import norm

import hiddentree as ht

NULL_RUN_COUNT = 6
# Under the null hypothesis, 2 or more of 6 runs reject at 5% with a probability of 3%.
MAX_REJECTION_COUNT = 1


def draw_chain(rng, row_count, correlations=(0.7, 0.7, 0.7)):
    """Return normal columns a, b, ... that form a Markov chain with these ``correlations``."""
    columns = [rng.normal(size=row_count)]
    for correlation in correlations:
        innovations = rng.normal(size=row_count) * (1 - correlation**2) ** 0.5
        columns.append(correlation * columns[-1] + innovations)
    return pd.DataFrame(dict(zip("abcdefghijkl", columns, strict=False)))


def stack_groups(*frames):
    """Return ``frames`` as one table, with each row's group x, y or z in the column arm."""
    labelled = [frame.assign(arm=label) for frame, label in zip(frames, "xyz", strict=False)]
    return pd.concat(labelled, ignore_index=True)


def count_rejections(draw_table, run_count=NULL_RUN_COUNT, **options):
    """Count the seeded tables from ``draw_table`` whose groups differ at the 5% level."""
    return sum(
        ht.compare_groups(draw_table(np.random.default_rng(seed)), "arm", 59, **options).p_value
        <= 0.05
        for seed in range(run_count)
    )


def get_edge(comparison, source, target):
    """Return the row of ``comparison.edges`` that joins ``source`` and ``target``."""
    return comparison.edges.set_index(["source", "target"]).loc[source, target]


@pytest.mark.parametrize("model", ["gaussian", "mixed", "ising", "categorical"])
def test_compare_groups_removed_edge_is_the_only_edge_that_differs(model):
    rng = np.random.default_rng(0)
    frames = [draw_chain(rng, 400), draw_chain(rng, 400, (0.7, 0, 0.7))]
    thresholds = {"ising": [0], "categorical": [-0.5, 0.5]}.get(model)
    if thresholds:
        frames = [frame.apply(np.digitize, bins=thresholds) for frame in frames]
    comparison = ht.compare_groups(stack_groups(*frames), "arm", 199, model=model)
    assert comparison.p_value == 1 / 200
    assert list(comparison.edges)[2:] == ["strength_x", "strength_y", "scale", "p_value"]
    assert set(comparison.edges["scale"]) == {"nats" if model == "categorical" else "correlation"}
    assert comparison.edges.iloc[0][["source", "target"]].tolist() == ["b", "c"]
    assert (comparison.edges["p_value"] <= 0.05).tolist() == [True, False, False]
    for label, frame in zip("xy", frames, strict=True):
        expected = ht.learn(frame, model=model)
        pd.testing.assert_frame_equal(comparison.results[label].edges, expected.edges)
    unpruned = ht.learn(frames[1], model=model, prune=False, required=[("b", "c")])
    expected_strength = get_edge(unpruned, "b", "c")["strength"]
    assert get_edge(comparison, "b", "c")["strength_y"] == pytest.approx(expected_strength)
    assert "The dependence differs between the groups (p = 0.005)" in repr(comparison)


def test_compare_groups_many_small_changes_are_found_without_a_significant_edge():
    rng = np.random.default_rng(2)
    frames = [
        pd.DataFrame(loading * rng.normal(size=(250, 1)) + rng.normal(size=(250, 16)))
        for loading in (0.5, 0.25)
    ]
    comparison = ht.compare_groups(stack_groups(*frames), "arm", 199)
    assert comparison.p_value <= 0.01
    assert comparison.edges["p_value"].median() > 0.5


def test_compare_groups_third_group_with_a_reversed_edge_differs():
    rng = np.random.default_rng(0)
    frames = draw_chain(rng, 200), draw_chain(rng, 300), draw_chain(rng, 80, (0.7, 0.7, -0.7))
    comparison = ht.compare_groups(stack_groups(*frames), "arm", 99)
    assert list(comparison.results) == ["x", "y", "z"]
    assert comparison.edges.query("p_value <= 0.05")["target"].tolist() == ["d"]
    strengths = get_edge(comparison, "c", "d").filter(like="strength")
    assert strengths.tolist() == pytest.approx([0.7, 0.7, -0.7], abs=0.12)


def test_compare_groups_removed_u_shaped_edge_differs():
    rng = np.random.default_rng(0)
    first, second = (draw_chain(rng, 400, (0, 0)) for _ in range(2))
    first["b"] = first["a"] ** 2 + 0.3 * first["b"]
    second["b"] = rng.permutation(first["b"])
    comparison = ht.compare_groups(stack_groups(first, second), "arm", 99)
    edge = get_edge(comparison, "a", "b")
    assert (edge["scale"], edge["p_value"]) == ("association", 0.01)
    assert edge["strength_x"] > 0.7 > 0.15 > edge["strength_y"] >= 0


def test_compare_groups_edge_that_is_monotone_in_one_group_has_only_correlations():
    rng = np.random.default_rng(0)
    first, second = draw_chain(rng, 400, [-0.5]), draw_chain(rng, 400, [0])
    second["b"] = (second["a"] - 0.05) ** 2 + 0.3 * second["b"]
    comparison = ht.compare_groups(stack_groups(first, second), "arm", 19)
    assert comparison.results["y"].edges["scale"].tolist() == ["association"]
    normal_scores = [(frame.rank() / 401).apply(norm.ppf) for frame in (first, second)]
    expected = [scores["a"].corr(scores["b"]) for scores in normal_scores]
    edge = get_edge(comparison, "a", "b")
    assert edge["scale"] == "correlation"
    assert edge[["strength_x", "strength_y"]].tolist() == pytest.approx(expected, abs=0.02)


def test_compare_groups_increasing_transformation_changes_no_p_value():
    rng = np.random.default_rng(0)
    first, second = draw_chain(rng, 150), draw_chain(rng, 100, (0.7, 0.55, 0.7))
    expected = ht.compare_groups(stack_groups(first, second), "arm", 199)
    comparison = ht.compare_groups(stack_groups(first, 100 + np.exp(second)), "arm", 199)
    assert comparison.p_value == expected.p_value
    assert comparison.edges["p_value"].tolist() == expected.edges["p_value"].tolist()


def test_compare_groups_other_thresholds_change_phi_but_not_the_dependence():
    def draw_table(rng):
        incomplete = (draw_chain(rng, 3000) > 1.3).astype(float).mask(rng.random((3000, 4)) < 0.1)
        return stack_groups((draw_chain(rng, 1500) > 0).astype(float), incomplete)

    edges = ht.compare_groups(draw_table(np.random.default_rng(0)), "arm", 19).edges
    assert (edges["strength_x"] - edges["strength_y"]).mean() > 0.06
    assert count_rejections(draw_table) <= MAX_REJECTION_COUNT


def test_compare_groups_few_balanced_rows_and_many_rare_ones_do_not_differ():
    def draw_table(rng):
        correlations = [0.7] * 11
        balanced, rare = draw_chain(rng, 60, correlations), draw_chain(rng, 900, correlations)
        return stack_groups(balanced > 0, rare > 1.5)

    assert count_rejections(draw_table, 7) <= MAX_REJECTION_COUNT


def test_compare_groups_four_random_rows_do_not_differ_from_the_rest():
    """With this seed, the permutations alone give p = 0.03, without the sign flips."""
    rows = draw_chain(np.random.default_rng(12), 300, [0.5] * 11)
    rows[list("abcdef")] = rows[list("abcdef")] > 0
    assert ht.compare_groups(stack_groups(rows[:4], rows[4:]), "arm", 59).p_value > 0.05


def test_compare_groups_other_nominal_proportions_do_not_differ():
    def draw_group(rng, proportions):
        codes = rng.choice(3, 500, p=proportions)
        copies = np.where(rng.random(500) < 0.5, codes, rng.integers(3, size=500))
        names = np.array(["elm", "fir", "oak"])
        return pd.DataFrame({"a": names[codes], "b": names[copies]})

    def draw_table(rng):
        return stack_groups(draw_group(rng, [0.7, 0.2, 0.1]), draw_group(rng, [0.2, 0.3, 0.5]))

    kinds = {"a": "nominal", "b": "nominal"}
    assert count_rejections(draw_table, kinds=kinds) <= MAX_REJECTION_COUNT


def test_compare_groups_known_noise_with_other_thresholds_does_not_differ():
    """Flips attenuate the latent correlation of rare items more, unless they are deconvolved."""
    rng = np.random.default_rng(0)
    frames = [draw_chain(rng, 6000, [0.8]) > threshold for threshold in (0, 1.3)]
    table = stack_groups(*(frame ^ (rng.random(frame.shape) < 0.1) for frame in frames))
    assert ht.compare_groups(table, "arm", 199).p_value == 1 / 200
    assert ht.compare_groups(table, "arm", 199, noise=0.1).p_value > 0.05


def draw_clustered_table(rng):
    """Return 40 subjects of eight nearly equal rows in each of two groups that do not differ."""
    rows = draw_chain(rng, 80).loc[np.arange(640) // 8] + 0.2 * rng.normal(size=(640, 4))
    table = stack_groups(rows[:320], rows[320:]).assign(unit=np.arange(640) // 8)
    return table.sample(frac=1, random_state=0)


def test_compare_groups_clustered_rows_are_permuted_by_cluster():
    assert count_rejections(draw_clustered_table, cluster_column="unit") <= MAX_REJECTION_COUNT
    assert count_rejections(lambda rng: draw_clustered_table(rng).drop(columns="unit"), 2) == 2


def test_compare_groups_paired_rows_are_swapped_within_each_subject():
    rng = np.random.default_rng(0)
    before = draw_chain(rng, 150, [0.3])
    after = before.assign(b=before["b"] + 0.2 * before["a"])
    table = stack_groups(before, after).assign(unit=[*range(150)] * 2)
    paired = ht.compare_groups(table, "arm", 199, cluster_column="unit")
    assert "Permuted 150 clusters" in repr(paired)
    assert paired.p_value == 1 / 200
    assert ht.compare_groups(table, "arm", 199, exclude_columns=["unit"]).p_value > 0.05


def test_compare_groups_two_periods_of_a_time_series_are_permuted_by_block():
    def draw_table(rng):
        series = pd.DataFrame(lfilter([1], [1, -0.85], draw_chain(rng, 1000), axis=0))
        return stack_groups(series[:500], series[500:])

    assert count_rejections(draw_table, transform="none") <= MAX_REJECTION_COUNT


def test_compare_groups_transform_leaves_the_group_column_and_drops_the_boundary():
    rng = np.random.default_rng(0)
    returns = [draw_chain(rng, 200) / 50, draw_chain(rng, 200, (0.7, 0, 0.7)) / 50]
    prices = stack_groups(*(50 * np.exp(frame.cumsum()) for frame in returns))
    prices.index = pd.date_range("2020-01-01", periods=400)
    comparison = ht.compare_groups(prices, "arm", 199, transform="returns", model="gaussian")
    expected = [frame[1:].corr().loc["b", "c"] for frame in returns]
    assert get_edge(comparison, "b", "c")[:2].tolist() == pytest.approx(expected)
    assert comparison.p_value <= 0.05


def test_compare_groups_weighted_panel_without_times_equals_its_differences():
    rng = np.random.default_rng(0)
    panel = stack_groups(draw_chain(rng, 100), draw_chain(rng, 100))
    panel = panel.assign(unit=np.arange(200) // 5, w=rng.uniform(1, 3, 200))
    changes = panel.assign(**panel.groupby("unit")[list("abcd")].diff()).dropna()
    options = {"cluster_column": "unit", "weights": "w", "model": "gaussian"}
    comparison = ht.compare_groups(panel, "arm", 19, transform="difference", **options)
    expected = ht.compare_groups(changes, "arm", 19, **options)
    pd.testing.assert_frame_equal(comparison.edges, expected.edges)


def test_compare_groups_counts_equal_repeated_rows():
    rng = np.random.default_rng(0)
    table = stack_groups(draw_chain(rng, 200) > 0, draw_chain(rng, 200, (0.7, 0.4, 0.7)) > 0)
    frequencies = table.value_counts().reset_index()
    repeated = frequencies.loc[frequencies.index.repeat(frequencies["count"]), list(table)]
    comparison = ht.compare_groups(frequencies, "arm", 199, counts="count", prune=False)
    expected = ht.compare_groups(repeated, "arm", 199, block=1, prune=False)
    pd.testing.assert_frame_equal(comparison.edges, expected.edges)


def test_compare_groups_weights_undo_a_selection_that_depends_on_both_columns():
    rng = np.random.default_rng(0)
    population = draw_chain(rng, 3000, [0.3])
    probabilities = np.where(population["a"] * population["b"] > 0, 0.6, 0.15)
    selected = population.assign(w=1 / probabilities)[rng.random(3000) < probabilities]
    table = stack_groups(draw_chain(rng, 1000, [0.3]).assign(w=1), selected)
    assert ht.compare_groups(table, "arm", 99, exclude_columns=["w"]).p_value == 0.01
    assert ht.compare_groups(table, "arm", 99, weights="w").p_value > 0.05


def test_compare_groups_large_sample_p_value_matches_fishers_z_test():
    rng = np.random.default_rng(1)
    frames = draw_chain(rng, 4000, [0.5]), draw_chain(rng, 3000, [0.48])
    first_z, second_z = (np.arctanh(frame.corr().loc["a", "b"]) for frame in frames)
    expected = abs(first_z - second_z) / (1 / 4000 + 1 / 3000) ** 0.5
    p_value = ht.compare_groups(stack_groups(*frames), "arm", 500).p_value
    assert norm.isf(p_value / 2) == pytest.approx(expected, abs=0.5)  # Ranks differ from values.


def test_compare_groups_path_frame_and_array_give_equal_results(tmp_path):
    rng = np.random.default_rng(0)
    frame = stack_groups(draw_chain(rng, 60), draw_chain(rng, 60)).round(3)
    frame["arm"] = frame["arm"].map({"x": 2, "y": 1}).mask(frame.index < 3)
    frame.to_csv(tmp_path / "rows.csv", index=False)
    expected = ht.compare_groups(frame, "arm", 99)
    assert list(expected.results) == [1, 2]
    assert "Left out the rows with no value of 'arm': 3." in expected.notes
    for data, column in (tmp_path / "rows.csv", "arm"), (frame.to_numpy(), 4):
        edges = ht.compare_groups(data, column, 99).edges
        pd.testing.assert_frame_equal(edges.iloc[:, 2:], expected.edges.iloc[:, 2:])


def test_compare_groups_group_that_lacks_a_category_keeps_the_kind_of_all_rows():
    rng = np.random.default_rng(0)
    first, second = draw_chain(rng, 200), draw_chain(rng, 200)
    first["a"] = np.digitize(first["a"], [-0.5, 0.5])
    second["a"] = np.digitize(second["a"], [0])
    second["d"] = np.nan
    comparison = ht.compare_groups(stack_groups(first, second), "arm", 19)
    assert [result.kinds["a"] for result in comparison.results.values()] == ["ordinal"] * 2
    assert np.isnan(get_edge(comparison, "c", "d")["strength_y"])
    assert get_edge(comparison, "c", "d")["p_value"] == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"group_column": "arms"}, "did you mean 'arm'"),
        ({"group_column": None}, "group_column must name a column"),
        ({"group_column": "a"}, "number of groups in 'a' is 40, which exceeds the limit of 20"),
        ({"group_column": "constant"}, "at least two groups, but 'constant' holds only the value"),
        ({"group_column": "first"}, "in the group 1: a tree needs at least two rows"),
        ({"permutation_count": 0}, "permutation_count must be at least 1"),
        ({"cluster_column": "arm"}, "cannot be both group_column and cluster_column"),
        ({"cluster_column": pd.Series(range(40))}, r"pass the name.*Series of shape \(40,\)$"),
        ({"modle": "mixed"}, "did you mean 'model'"),
    ],
)
def test_compare_groups_invalid_option_raises(options, message):
    rng = np.random.default_rng(0)
    table = stack_groups(draw_chain(rng, 20), draw_chain(rng, 20))
    table = table.assign(constant=1, first=(table.index == 0).astype(int))
    with pytest.raises(ht.InputError, match=message):
        ht.compare_groups(table, **{"group_column": "arm"} | options)
