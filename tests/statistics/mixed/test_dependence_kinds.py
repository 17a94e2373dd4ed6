"""Trends, associations, dispersion and shared volatility, in narrow and wide tables."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from scipy import stats

import hiddentree as ht
from hiddentree.output.fit_summary import summarize_fit
from hiddentree.study.dataset_fit import build_figure_and_page


def get_edge_attributes(tree, u, v):
    """Return the attributes of the edge between the nodes ``u`` and ``v``."""
    return tree.to_networkx().edges[u, v]


def correlate_normal_scores(first_values, second_values):
    """Return the Pearson correlation of the rank-based normal scores of two samples."""
    return np.corrcoef(
        stats.norm.ppf(
            (stats.rankdata([first_values, second_values], axis=1) - 0.5) / len(first_values)
        )
    )[0, 1]


def draw_volatility(kind, row_count, rng):
    """Return a scale for each row: that of Student's t(3) if ``kind`` is "t", else log-normal."""
    if kind == "t":
        return (rng.chisquare(3, (row_count, 1)) / 3) ** -0.5
    return rng.lognormal(0, 0.6, (row_count, 1))


@pytest.fixture(scope="module")
def nonmonotone_table():
    """Return x, an asymmetric parabola in x, and a column whose variance depends on x."""
    x, first_noise, second_noise = np.random.default_rng(0).normal(size=(3, 2000))
    return pd.DataFrame(
        {"x": x, "parabola": (x - 0.6) ** 2 + 0.3 * first_noise, "variance": x * second_noise}
    )


def test_learn_association_with_negative_trend_is_negative(nonmonotone_table, tmp_path):
    ht.learn(nonmonotone_table).save(tmp_path / "tree.json")
    tree = ht.load(tmp_path / "tree.json")
    edge = get_edge_attributes(tree, "x", "parabola")
    expected_trend = correlate_normal_scores(nonmonotone_table["x"], nonmonotone_table["parabola"])
    assert edge["scale"] == "association"
    assert edge["trend"] == pytest.approx(expected_trend, abs=0.01)
    assert edge["strength"] < expected_trend < -0.5
    labels = [text.get_text() for text in tree.plot().axes[0].texts]
    assert f"|{-edge['strength']:.2f}| (−{-edge['trend']:.2f})" in labels


def test_learn_scale_is_dispersion_for_variances_and_association_for_means(nonmonotone_table):
    rng = np.random.default_rng(1)
    group = rng.choice(list("pqr"), len(nonmonotone_table))
    noise = rng.normal(size=(2, len(nonmonotone_table)))
    table = nonmonotone_table.assign(
        group=group,
        scaled=noise[0] * np.where(group == "p", 3, 1),
        shifted=noise[1] + (group == "q"),
    )
    tree = ht.learn(table)
    assert get_edge_attributes(tree, "x", "variance")["scale"] == "dispersion"
    assert get_edge_attributes(tree, "group", "scaled")["scale"] == "dispersion"
    assert get_edge_attributes(tree, "group", "shifted")["scale"] == "association"


def test_samples_needed_for_an_edge_of_dispersion_raises(nonmonotone_table):
    with pytest.raises(ht.InputError, match="not correlations"):
        ht.samples_needed(ht.learn(nonmonotone_table[["x", "variance"]]).edges)


def test_check_fit_penguins_reports_scale_and_trend_of_worst_pairs(request, tmp_path):
    table = pd.read_csv(request.config.rootpath / "data/penguins.csv")
    ht.learn(table, check=True).save(tmp_path / "tree.json")
    tree = ht.load(tmp_path / "tree.json")
    names = ["bill_depth_mm", "body_mass_g"]
    (pair,) = (pair for pair in tree.check.worst if [pair.first, pair.second] == names)
    expected_trend = correlate_normal_scores(*table[names].dropna().to_numpy().T)
    assert pair.scale == "association"
    assert pair.observed < 0
    assert pair.trend == pytest.approx(expected_trend, abs=0.02)
    assert f"association {pair.observed:.3f}" in " ".join(tree.notes)
    assert f"have {tree.check.worst[0].scale} " in str(summarize_fit(tree.fit_record))
    page = build_figure_and_page(tree, "penguins", {}, None)[1]
    assert f">association</td><td>{pair.observed:#.3g}</td>" in page


def test_to_networkx_categorical_model_reports_strength_in_nats():
    table = ht.simulate(ht.shape("chain", 3, 0.7), 500, levels=3)
    tree = ht.learn(table, model="categorical", check=True)
    assert get_edge_attributes(tree, 0, 1)["unit"] == tree.check.worst[0].scale == "nats"
    assert "Numbers: information in nats." in [
        text.get_text() for text in tree.plot().axes[0].texts
    ]


@pytest.mark.parametrize("kind", ["t", "lognormal"])
def test_learn_uncorrelated_columns_with_shared_volatility_gives_no_edge(kind):
    rng = np.random.default_rng(2)
    tables = (rng.normal(size=(2000, 6)) * draw_volatility(kind, 2000, rng) for _ in range(20))
    trees = list(map(ht.learn, tables))
    assert sum(len(tree.edges) > 0 for tree in trees) <= 1
    assert all("Shared volatility" in " ".join(tree.notes) for tree in trees)


@pytest.mark.parametrize("kind", ["t", "lognormal"])
def test_check_fit_shared_volatility_accepts_tree_and_rejects_common_cause(kind):
    rng = np.random.default_rng(100)
    rejection_count = 0
    for seed in range(10):
        edges = ht.shape("random", 8, (0.3, 0.8), signs="mixed", seed=seed)
        normal_table = ht.simulate(edges, 3000, model="gaussian", seed=seed)
        volatility = draw_volatility(kind, 3000, rng)
        tree = ht.learn(normal_table * volatility, check=True)
        assert to_edge_set(tree) == to_edge_set(edges)
        assert set(tree.edges["scale"]) == {"correlation"}
        rejection_count += not tree.check.passed
    assert rejection_count <= 1
    normal_table[[0, 4, 7]] += 0.6 * rng.normal(size=(3000, 1))
    assert not ht.learn(normal_table * volatility, check=True).check.passed


@pytest.mark.parametrize("column_count", [200, 201, 500])
def test_learn_quadratic_dependence_is_detected_among_200_to_500_columns(column_count):
    table = np.random.default_rng(3).normal(size=(500, column_count))
    table[:, -1] = table[:, 0] ** 2 + 0.5 * table[:, -1]
    tree = ht.learn(table)
    assert to_edge_set(tree) == {frozenset((0, column_count - 1))}
    pair_result = ht.learn(table[:, [0, -1]])
    assert abs(tree.edges["strength"][0]) == pytest.approx(abs(pair_result.edges["strength"][0]))


def test_learn_association_strength_matches_g_statistic_with_missing_values():
    rng = np.random.default_rng(4)
    x_codes = rng.integers(5, size=3000)
    y_codes = np.where(rng.random(3000) < 0.6, abs(x_codes - 2) * 2, rng.integers(5, size=3000))
    table = pd.DataFrame({"x": x_codes, "y": y_codes}).mask(rng.random((3000, 2)) < 0.1)
    counts = pd.crosstab(table["x"], table["y"])
    g_test = stats.chi2_contingency(counts, lambda_="log-likelihood")
    information = (g_test.statistic - g_test.dof) / (2 * counts.to_numpy().sum())
    expected_strength = np.sqrt(1 - np.exp(-2 * information))
    assert ht.learn(table).edges["strength"][0] == pytest.approx(expected_strength)


def test_learn_too_many_nominal_categories_raises_input_error():
    labels = np.char.add("w", (np.arange(500) % 250).astype(str))
    table = pd.DataFrame(dict.fromkeys(range(81), labels))
    with pytest.raises(ht.InputError, match="20,250, which exceeds the limit of 20,000"):
        ht.learn(table, kinds=dict.fromkeys(table, "nominal"))


@pytest.mark.parametrize("all_binary", [False, True])
@pytest.mark.parametrize(
    "labels",
    [("<65", "65+"), ("low", "high"), ("unhappy", "happy"), ("control", "disease"), ("no", "yes")],
)
def test_learn_two_labels_orders_low_before_high(labels, all_binary):
    normal_table = ht.simulate([("a", "b", 0.8)], 300, model="gaussian")
    table = (normal_table > 0 if all_binary else normal_table).assign(
        a=np.where(normal_table["a"] < 0, *labels)
    )
    tree = ht.learn(table)
    assert tree.edges["strength"][0] > 0.4
    assert f"the high one is {labels[1]!r} in 'a'" in " ".join(tree.notes)
    assert ht.learn(table, kinds={"a": labels[::-1]}).edges["strength"][0] < -0.4


def test_learn_binary_labels_reference_file_gives_positive_chain(reference_directory):
    tree = ht.learn(reference_directory / "cases/layouts/two_words.csv")
    assert to_edge_set(tree) == to_edge_set([(f"Q{k}", f"Q{k + 1}") for k in range(1, 5)])
    assert (tree.edges["strength"] > 0).all()
