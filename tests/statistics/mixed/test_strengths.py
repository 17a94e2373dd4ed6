"""Kinds, strengths and edges of mixed tables."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from mixed_tables import (
    INDEPENDENT_COLUMN_GENERATORS,
    discretize_into_quartiles,
    generate_random_tree,
    simulate_copula_table,
    simulate_observed_mixed_tree,
    simulate_stationary_ar1,
)
from scipy import optimize, stats

import hiddentree as ht

CHAIN_EDGES = [("a", "b", 0.7), ("b", "c", -0.6), ("c", "d", 0.7)]
NORMAL_TABLE = ht.simulate(CHAIN_EDGES, 3000, model="gaussian")
AGREEMENT_LABELS = np.array(["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"])
ORDINAL_CODES = NORMAL_TABLE.apply(np.digitize, bins=[-1.2, -0.4, 0.4, 1.2])
ORDINAL_LABELS = ORDINAL_CODES.map(AGREEMENT_LABELS.__getitem__)


def get_strengths(tree):
    """Return each edge's strength, keyed by its sorted and concatenated node names, as "ab"."""
    return {"".join(sorted(map(str, edge[:2]))): edge[2] for edge in tree.edges.values}


def count_missed_edges(edges, tree):
    """Return the number of true ``edges`` that ``tree`` lacks."""
    return len(to_edge_set(edges) - to_edge_set(tree.graph.list_named_edges()))


def test_learn_kinds_are_inferred_unless_specified():
    table = NORMAL_TABLE.assign(
        b=NORMAL_TABLE["b"] > 0,
        c=ORDINAL_CODES["c"],
        d=np.array([*"xqzy"])[NORMAL_TABLE.index % 4],
        e=np.array(["<10", "10-19", "20+"])[NORMAL_TABLE.index % 3],
    )
    tree = ht.learn(table)
    assert tree.model == "mixed"
    assert tree.kinds.tolist() == ["continuous", "binary", "ordinal", "nominal", "ordinal"]
    specified_kinds = ht.learn(table, kinds={"c": "nominal", "d": [*"zyxq"]}).kinds
    assert (specified_kinds["c"], specified_kinds["d"]) == ("nominal", "ordinal")
    assert ht.learn(NORMAL_TABLE > 0).kinds.tolist() == ["binary"] * 4


def test_learn_binary_pair_strength_is_tetrachoric_correlation():
    table = NORMAL_TABLE.assign(a=NORMAL_TABLE["a"] > 1, b=NORMAL_TABLE["b"] > -0.3)
    thresholds = stats.norm.isf(table[["a", "b"]].mean())
    joint_frequency = (table["a"] & table["b"]).mean()

    def compute_probability_error(rho):
        """Return the bivariate normal's joint probability minus the observed frequency."""
        return (
            stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).cdf(-thresholds) - joint_frequency
        )

    assert get_strengths(ht.learn(table))["ab"] == pytest.approx(
        optimize.brentq(compute_probability_error, 0, 0.99), abs=0.01
    )


@pytest.mark.parametrize("seed", range(3))
def test_learn_copula_table_strengths_match_latent_correlations(seed):
    edges = generate_random_tree(10, seed)
    strengths = get_strengths(ht.learn(simulate_copula_table(edges, 20_000, seed)))
    assert strengths == pytest.approx({f"{u}{v}": rho for u, v, rho in edges}, abs=0.025)


def test_learn_strengths_are_robust_to_monotone_transform_and_outlier():
    expected_strengths = get_strengths(ht.learn(NORMAL_TABLE[:300]))
    assert get_strengths(ht.learn(np.exp(3 * NORMAL_TABLE[:300]))) == expected_strengths
    outlier_table = NORMAL_TABLE[:300].copy()
    outlier_table.loc[0] = [1e9, -1e9, -1e9, 1e9]
    assert get_strengths(ht.learn(outlier_table)) == pytest.approx(expected_strengths, abs=0.07)


@pytest.mark.parametrize("labels", [AGREEMENT_LABELS, ["low", "high"]], ids=["ordinal", "binary"])
def test_learn_ordered_dtype_or_category_list_determines_sign(labels):
    table = (
        (ORDINAL_CODES * len(labels) // 5)
        .map(list(labels).__getitem__)
        .assign(a=NORMAL_TABLE["a"] > 0)
    )
    ordered_table = table.astype(dict.fromkeys("bcd", pd.CategoricalDtype(labels, ordered=True)))
    for tree in (ht.learn(ordered_table), ht.learn(table, kinds=dict.fromkeys("bcd", labels))):
        assert np.sign(list(map(get_strengths(tree).get, ["ab", "bc", "cd"]))).tolist() == [
            1,
            -1,
            1,
        ]


def test_learn_infers_order_of_ordinal_labels_but_not_of_nominal_labels():
    tree = ht.learn(ORDINAL_LABELS)
    assert get_strengths(tree) == pytest.approx(get_strengths(ht.learn(ORDINAL_CODES)))
    assert set(tree.kinds) == {"ordinal"}
    rng = np.random.default_rng(0)
    nominal_labels = rng.choice(["red", "green", "blue", "grey"], (2, 2000))
    nominal_table = pd.DataFrame(
        {"a": nominal_labels[0], "b": np.where(rng.random(2000) < 0.5, *nominal_labels)}
    )
    assert set(ht.learn(nominal_table).kinds) == {"nominal"}


def test_learn_nonmonotone_dependence_has_association_scale():
    table = NORMAL_TABLE.assign(
        e=NORMAL_TABLE["d"] ** 2 + np.random.default_rng(0).normal(size=3000) / 3
    )
    edges = ht.learn(table).edges.set_index("scale")
    assert to_edge_set(edges.loc[["association"]]) == {frozenset("de")}


def test_learn_independent_high_cardinality_column_changes_no_edge():
    independent_codes = np.random.default_rng(0).integers(120, size=600)
    table = ORDINAL_CODES[:600].assign(town=[f"town {k}" for k in independent_codes])
    assert to_edge_set(ht.learn(table)) == to_edge_set(CHAIN_EDGES)


def test_learn_pruned_edge_is_edge_of_unpruned_tree():
    for seed in range(5):
        table = NORMAL_TABLE[:300].assign(e=np.random.default_rng(seed + 1).normal(size=300))
        expected_pruned_edges = to_edge_set(ht.learn(table, prune=False)) - to_edge_set(CHAIN_EDGES)
        assert to_edge_set(ht.learn(table).pruned) == expected_pruned_edges


def test_learn_single_string_among_numbers_is_category_only_with_kinds(tmp_path):
    table = ORDINAL_CODES[:200].astype(str)
    table.loc[150, "a"] = "rotary"
    path = tmp_path / "cars.csv"
    table.to_csv(path, index=False)
    with pytest.raises(ht.InputError, match="the option kinds"):
        ht.learn(path)
    for kind in ("nominal", [0, 1, 2, 3, 4, "rotary"]):
        tree = ht.learn(path, kinds={"a": kind})
        assert list(tree.predict_proba(path, "a")) == [*"01234", "rotary"]


def test_learn_low_medium_high_labels_determine_sign():
    labels = (
        (ORDINAL_CODES // 2).map(["Low", "Medium", "High"].__getitem__).assign(a=NORMAL_TABLE["a"])
    )
    assert get_strengths(ht.learn(labels))["ab"] > 0.6


def test_check_fit_and_samples_needed_distinguish_association_from_correlation():
    labels = np.array([*"xzyw"])[np.digitize(NORMAL_TABLE["b"], [-0.7, 0, 0.7])]
    noise = np.random.default_rng(1).normal(size=(2, 3000))
    means = pd.Series(labels).map({"x": -1, "z": -0.3, "y": 0.3, "w": 1})
    tree = ht.learn(
        pd.DataFrame({"a": means + noise[0], "b": labels, "c": noise[1] - means}), check=True
    )
    assert all(abs(pair.observed - pair.implied) < 0.06 for pair in tree.check.worst)
    residual_correlation_table = pd.DataFrame(
        {"a": 2 * means + noise[0], "b": labels, "c": 2 * means + noise[1] - noise[0] / 2}
    )
    assert not ht.learn(residual_correlation_table, check=True).check.passed
    with pytest.raises(ht.InputError, match="associations, not correlations"):
        ht.samples_needed(tree.edges)


def test_learn_runs_of_repeated_rows_do_not_prune_true_edge():
    group_means = NORMAL_TABLE[["a", "b"]][:24].rolling(3).mean().dropna()
    assert len(ht.learn(group_means.loc[group_means.index.repeat(20)].to_numpy()).edges) == 1


def test_learn_mixed_model_with_a_third_of_the_rows_misses_fewer_edges_than_quartile_bins():
    mixed_miss_count = binned_miss_count = 0
    for seed in range(8):
        edges = generate_random_tree(20, seed)
        table = simulate_copula_table(edges, 900, seed)
        mixed_miss_count += count_missed_edges(edges, ht.learn(table[:300]))
        binned_miss_count += count_missed_edges(
            edges, ht.learn(discretize_into_quartiles(table), model="categorical")
        )
    assert mixed_miss_count <= 2 < binned_miss_count


def test_learn_binary_mediators_recovers_every_edge():
    for seed in range(15):
        edges = generate_random_tree(20, seed)
        table = simulate_observed_mixed_tree(edges, 2000, seed)
        assert count_missed_edges(edges, ht.learn(table)) == 0


@pytest.mark.parametrize("kind", INDEPENDENT_COLUMN_GENERATORS)
def test_learn_independent_columns_have_low_false_positive_rate(kind):
    rng = np.random.default_rng(2)
    tables = (INDEPENDENT_COLUMN_GENERATORS[kind](rng, (400, 8)) for _ in range(70))
    # At the nominal level of 1%, the count exceeds three with probability 0.005.
    assert sum(len(ht.learn(table).graph.edges) > 0 for table in tables) <= 3


@pytest.mark.parametrize("positive_count", [1, 3])
def test_learn_rare_values_in_different_rows_are_not_significant(positive_count):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=100_000), "a": 0, "b": 0})
    table.loc[1000 * np.arange(positive_count), "a"] = 1
    table.loc[1000 * np.arange(positive_count) + 500, "b"] = 1
    edges = ht.learn(table, required=[("a", "b")]).edges
    expected = stats.fisher_exact(pd.crosstab(table.a, table.b)).pvalue
    assert edges.set_index(["source", "target"]).p_value["a", "b"] == pytest.approx(expected)


def test_learn_autocorrelated_columns_recovers_only_true_edge():
    rng = np.random.default_rng(0)
    rows = simulate_stationary_ar1(rng, (300, 4), 0.9)
    rows[:, 1] += 0.5 * rows[:, 0]
    tree = ht.learn(rows, transform="none")
    assert to_edge_set(tree) == {frozenset((0, 1))}
    assert any("rows are autocorrelated" in note for note in tree.notes)


@pytest.mark.parametrize(
    "table", [NORMAL_TABLE, ORDINAL_CODES, NORMAL_TABLE > 0, ORDINAL_LABELS], ids=range(4)
)
@pytest.mark.parametrize("row_count", [120, 1000])
def test_learn_sorted_independent_rows_changes_no_edge(table, row_count):
    table = table[:row_count]
    ranks = table.apply(lambda column: column.rank())
    sort_keys = [ranks["b"], ranks.sum(axis=1), ranks["a"] + ranks["b"]]
    tables = [table.loc[key.sort_values().index] for key in sort_keys]
    for sorted_table in [*tables, table.sort_values(list("abcd"))]:
        pd.testing.assert_frame_equal(ht.learn(sorted_table).edges, ht.learn(table).edges)


def test_learn_grouped_rows_recovers_edge_between_group_indicators():
    region = np.repeat([0, 3, 1, 0, 2, 4, 1, 3], 200)
    table = NORMAL_TABLE[:1600].assign(south=region > 2, coast=region > 3, hills=region == 1)
    assert frozenset(("south", "coast")) in to_edge_set(ht.learn(table))


def test_learn_grouped_rows_are_not_rejected_as_unit_root():
    rng = np.random.default_rng(0)
    group_means = rng.normal(size=(12, 4)).cumsum(axis=0).repeat(40, axis=0)
    assert ht.learn(group_means + rng.normal(size=group_means.shape) / 50).nodes == [0, 1, 2, 3]


def test_learn_per_column_noise_recovers_clean_strengths():
    rng = np.random.default_rng(1)
    normal_table = ht.simulate(CHAIN_EDGES, 40_000, model="gaussian")
    ordinal_values = np.digitize(normal_table["c"], [-0.8, 0, 0.5])
    table = normal_table.assign(
        a=normal_table["a"] + rng.normal(size=40_000),
        b=(normal_table["b"] > 0.5) ^ (rng.random(40_000) < 0.2),
        c=(ordinal_values + (rng.random(40_000) < 0.3) * rng.integers(1, 4, 40_000)) % 4,
        e=np.array([*"xzy"])[np.digitize(normal_table["d"] + rng.normal(size=40_000), [-1, 1])],
    )
    tree = ht.learn(table, noise={"a": 1, "b": 0.2, "c": 0.3})
    strengths = get_strengths(tree)
    assert [strengths[key] for key in ("ab", "bc", "cd")] == pytest.approx(
        [0.7, -0.6, 0.7], abs=0.04
    )
    assert "de" in strengths and tree.noise.tolist() == [1, 0.2, 0.3, 0, 0]
    assert tree.sample(40_000)["b"].mean() == pytest.approx(table["b"].mean(), abs=0.01)


def test_learn_latent_ordinal_items_recovers_hidden_node_and_nominal_edge():
    star_edges = [("trait", item, 0.75) for item in "abcd"]
    normal_table = ht.simulate(star_edges, 4000, model="gaussian").drop(columns="trait")
    table = normal_table.apply(np.digitize, bins=[-1, 0, 1])
    tree = ht.learn(
        table.assign(e=table["a"].map(dict(enumerate("xyxz")))), method="latent", check=True
    )
    assert to_edge_set(tree) == to_edge_set([*(("H1", item) for item in "abcd"), ("a", "e")])
    assert tree.check.passed and np.isfinite(tree.log_likelihood(tree.sample(9))).all()


@pytest.mark.parametrize("simulate_table", [simulate_copula_table, simulate_observed_mixed_tree])
def test_check_fit_mixed_table_accepts_tree_and_rejects_cycle(simulate_table):
    tables = [simulate_table(generate_random_tree(8, seed), 3000, seed) for seed in range(10)]
    assert sum(not ht.learn(table, check=True).check.passed for table in tables) <= 1
    cyclic_table = ORDINAL_CODES.assign(
        e=NORMAL_TABLE["a"] + NORMAL_TABLE["d"] + np.random.default_rng(0).normal(size=3000)
    )
    assert not ht.learn(cyclic_table, check=True).check.passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinds": {"z": "binary"}}, "unknown column in kinds 'z'"),
        ({"kinds": {"a": "ordnal"}}, "did you mean 'ordinal'"),
        ({"kinds": {"a": "binary"}}, "'a' cannot be binary"),
        ({"kinds": {"a": "continuous"}}, "'a' cannot be continuous"),
        ({"kinds": {"a": AGREEMENT_LABELS[1:]}}, "'Strongly disagree', which kinds does not list"),
        ({"kinds": {"a": "nominal"}, "model": "gaussian"}, "omit kinds"),
        ({"noise": "estimate"}, "Give the noise of each column"),
        ({"noise": {"a": 0.8}}, "below 0.8"),
    ],
)
def test_learn_invalid_kinds_or_noise_raises_input_error(options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn(ORDINAL_LABELS, **options)


def test_learn_stock_returns_has_at_least_355_edges_within_sectors(reference_directory):
    tree = ht.learn(reference_directory / "data/sp452/prices.csv.gz", transform="returns")
    sectors = pd.read_csv(
        reference_directory / "data/sp452/sectors.csv", index_col=0, keep_default_na=False
    ).iloc[:, 0]
    assert sum(sectors[u] == sectors[v] for u, v in tree.graph.list_named_edges()) >= 355


@pytest.mark.parametrize(
    ("name", "transform"),
    [
        ("three-header-rows", None),
        ("form-with-ticks", None),
        ("prices-wrong-unit", "returns"),
        ("prices-unadjusted-split", "returns"),
    ],
)
def test_learn_irregular_reference_file_recovers_chain(name, transform, reference_directory):
    tree = ht.learn(reference_directory / f"cases/{name}.csv", transform=transform)
    differing_edges = to_edge_set(tree) ^ to_edge_set([(f"Q{k}", f"Q{k + 1}") for k in range(1, 5)])
    assert differing_edges <= {frozenset(("Q5", "How do you travel?"))}
    assert any("'Q3' jumps at" in note for note in tree.notes) == bool(transform)


def test_learn_column_made_constant_by_differencing_is_listed_as_constant():
    walks = np.random.default_rng(0).normal(size=(100, 2)).cumsum(axis=0)
    table = pd.DataFrame(walks, columns=["a", "b"]).assign(c=7)
    notes = ht.learn(table, transform="difference").notes
    assert "The kinds of the columns: continuous 'a', 'b'; constant 'c'." in notes
