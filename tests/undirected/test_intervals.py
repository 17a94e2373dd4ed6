"""The p-values and confidence intervals of edges, and the table of pruned edges."""

import gc
import pickle
import weakref
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from chains import simulate_chain
from scipy import stats

import hiddentree as ht

PAIR_COUNT = 60  # Independent pairs of columns in one table: each is a replicate of the estimate.
ROW_COUNT = 640
CORRELATION = 0.7
CHAIN = [(0, 1, 0.8), (1, 2, 0.7), (2, 3, -0.8), (3, 4, 0.7)]


def draw_normal_pairs(rng, row_count=ROW_COUNT):
    """Return rows in which the columns 2k and 2k + 1 have the correlation `CORRELATION`."""
    values = rng.normal(size=(row_count, 2 * PAIR_COUNT))
    values[:, 1::2] = CORRELATION * values[:, ::2] + (1 - CORRELATION**2) ** 0.5 * values[:, 1::2]
    return values


def draw_category_pairs(rng, category_count, noise_rate=0.0, row_count=ROW_COUNT):
    """Return uniform categories, of which column 2k + 1 copies 2k with `CORRELATION`."""
    codes = rng.integers(category_count, size=(row_count, 2 * PAIR_COUNT))
    copy_mask = rng.random((row_count, PAIR_COUNT)) < CORRELATION
    codes[:, 1::2] = np.where(copy_mask, codes[:, ::2], codes[:, 1::2])
    errors = rng.integers(1, category_count, codes.shape) * (rng.random(codes.shape) < noise_rate)
    return (codes + errors) % category_count


def draw_heavy_tailed_pairs(rng):
    """Return normal pairs, each with its own random scale in each row."""
    scales = rng.choice([1, 4], (ROW_COUNT, PAIR_COUNT), p=[0.9, 0.1]).repeat(2, axis=1)
    return draw_normal_pairs(rng) * scales


def draw_nominal_and_normal_pairs(rng):
    """Return normal pairs whose first column is cut into three unordered labels."""
    table = pd.DataFrame(draw_normal_pairs(rng))
    for j in table.columns[::2]:
        table[j] = np.take(["x", "z", "y"], np.digitize(table[j], [-0.5, 0.5]))
    return table


def add_clusters(values):
    """Return ``values`` with each row repeated five times, as one subject."""
    return pd.DataFrame(values.repeat(5, axis=0)).assign(subject=lambda table: table.index // 5)


def compute_ternary_information():
    """Return the mutual information of a clean pair of `draw_category_pairs` with 3 categories."""
    joint = (CORRELATION * np.eye(3) + (1 - CORRELATION) / 3) / 3
    return (joint * np.log(9 * joint)).sum()


WEIGHTS = np.random.default_rng(1).lognormal(sigma=0.8, size=ROW_COUNT)
NOMINAL_KINDS = dict.fromkeys(range(0, 2 * PAIR_COUNT, 2), "nominal")
REPLICATED_CASES = {
    "heavy_tails": (draw_heavy_tailed_pairs, {"model": "gaussian"}, CORRELATION),
    "missing_values": (
        lambda rng: np.where(rng.random((ROW_COUNT, 120)) < 0.4, np.nan, draw_normal_pairs(rng)),
        {"model": "gaussian"},
        CORRELATION,
    ),
    "additive_noise": (
        lambda rng: draw_normal_pairs(rng) + 0.5 * rng.normal(size=(ROW_COUNT, 120)),
        {"model": "gaussian", "noise": 0.25, "method": "chow-liu"},
        CORRELATION,
    ),
    "ranks": (lambda rng: np.exp(draw_normal_pairs(rng)), {}, CORRELATION),
    "rare_categories": (lambda rng: draw_normal_pairs(rng) > 1, {"model": "mixed"}, CORRELATION),
    "weights": (lambda rng: draw_category_pairs(rng, 2), {"weights": WEIGHTS}, CORRELATION),
    "flips": (
        lambda rng: draw_category_pairs(rng, 2, 0.1),
        {"noise": 0.1, "method": "chow-liu"},
        CORRELATION,
    ),
    "nats": (
        lambda rng: draw_category_pairs(rng, 3),
        {"model": "categorical"},
        compute_ternary_information(),
    ),
    "noisy_nats": (
        lambda rng: draw_category_pairs(rng, 3, 0.1),
        {"model": "categorical", "noise": 0.1},
        compute_ternary_information(),
    ),
    "association": (draw_nominal_and_normal_pairs, {"kinds": NOMINAL_KINDS}, None),
    "subsampled_clusters": (
        lambda rng: add_clusters(draw_normal_pairs(rng, 1700)),
        {"cluster_column": "subject", "model": "gaussian"},
        CORRELATION,
    ),
    "clusters": (
        lambda rng: add_clusters(draw_category_pairs(rng, 2, row_count=200)),
        {"cluster_column": "subject"},
        CORRELATION,
    ),
}


def assert_calibrated(edges, true_strength):
    """Assert that the intervals of replicate ``edges`` match their spread, and cover the truth."""
    standard_error = (edges["upper"] - edges["lower"]).mean() / (2 * 1.96)
    assert standard_error / edges["strength"].std() == pytest.approx(1.05, abs=0.27)
    assert ((edges["lower"] < true_strength) & (true_strength < edges["upper"])).mean() > 0.85


@pytest.mark.parametrize("case", REPLICATED_CASES)
def test_learn_replicated_pairs_intervals_match_sampling_distribution(case):
    draw_table, options, true_strength = REPLICATED_CASES[case]
    edges = ht.learn(draw_table(np.random.default_rng(0)), **options).edges
    edges = edges[edges["source"] // 2 == edges["target"] // 2]
    assert len(edges) == PAIR_COUNT
    assert_calibrated(edges, true_strength or edges["strength"].mean())


def test_learn_hidden_nodes_intervals_match_sampling_distribution():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(ROW_COUNT, 15)).repeat(4, axis=1)
    values = CORRELATION * factors + (1 - CORRELATION**2) ** 0.5 * rng.normal(size=factors.shape)
    result = ht.learn(values, model="gaussian", method="latent")
    edges = result.edges[result.edges[["source", "target"]].isin(result.hidden).sum(axis=1) == 1]
    assert len(edges) == 60
    assert_calibrated(edges, CORRELATION)
    assert edges["p_value"].max() < 1e-6


@pytest.mark.parametrize("model", ["gaussian", "mixed"])
def test_learn_normal_chain_intervals_equal_fisher_z(model):
    edges = ht.learn(simulate_chain(5000), model=model).edges
    distances = np.arctanh(edges[["lower", "upper"]]).sub(np.arctanh(edges["strength"]), axis=0)
    np.testing.assert_allclose(distances * 5000**0.5, [[-1.96, 1.96]] * 4, rtol=0.1)


def test_learn_barely_significant_edges_intervals_allow_for_selection():
    rng = np.random.default_rng(0)
    values = 0.3**0.5 * rng.normal(size=(120, 1)) + 0.7**0.5 * rng.normal(size=(120, 40))
    edges = ht.learn(values, model="gaussian").edges
    fisher_lower = np.tanh(np.arctanh(edges["strength"]) - 1.96 / 117**0.5)
    assert (fisher_lower < 0.3).mean() < 0.8
    assert (edges["lower"] < 0.3).mean() > 0.9


def test_learn_identical_binary_columns_lower_bound_is_near_exact_binomial_bound():
    values = np.random.default_rng(0).permutation(100) % 2
    (edge,) = ht.learn(np.column_stack([values, values])).edges.itertuples()
    assert edge.upper == 1
    assert edge.lower == pytest.approx(1 - 2 * stats.beta.ppf(0.975, 1, 100), abs=0.01)


@pytest.mark.parametrize("model", ["ising", "gaussian"])
def test_learn_estimated_noise_widens_intervals_of_clean_strengths(model):
    table = ht.simulate(CHAIN, 3000, model=model, noise=0.1)
    result = ht.learn(table, model=model, noise="estimate")
    known_edges = ht.learn(table, model=model, noise=result.noise.iloc[0]).edges
    edges = result.edges
    widths, known_widths = ((e["upper"] - e["lower"]).mean() for e in (edges, known_edges))
    assert widths > 1.1 * known_widths
    for edge in edges.itertuples():
        assert edge.lower < CHAIN[min(edge.source, edge.target)][2] < edge.upper


@pytest.mark.parametrize("model", ["ising", "categorical", "mixed"])
def test_learn_counts_intervals_equal_those_of_repeated_rows(model):
    table = ht.simulate(CHAIN, 500, model="ising")
    counted_rows = table.value_counts().reset_index()
    pd.testing.assert_frame_equal(
        ht.learn(counted_rows, model=model, counts="count").edges,
        ht.learn(table, model=model).edges,
        rtol=1e-4,
    )


def test_learn_p_value_is_bonferroni_adjusted_and_decides_pruning():
    table = simulate_chain(40).assign(independent=np.random.default_rng(1).normal(size=40))
    result = ht.learn(table, model="gaussian", level=0.05)
    for edge in pd.concat([result.edges, result.pruned_edges]).itertuples():
        p_value = stats.pearsonr(table[edge.source], table[edge.target]).pvalue
        assert edge.p_value == pytest.approx(min(15 * p_value, 1), rel=1e-6)
    assert result.edges["p_value"].max() <= 0.05 < result.pruned_edges["p_value"].min()


@pytest.mark.parametrize("model", ["ising", "gaussian", "categorical", "mixed"])
def test_pruned_edges_degenerate_columns_have_valid_intervals_and_survive_saving(model, tmp_path):
    table = ht.simulate(CHAIN, 200, model="ising")
    table = table.assign(
        copy=table[0], constant=1, coin=np.random.default_rng(5).choice([-1, 1], 200)
    )
    result = ht.learn(table, model=model, bootstrap=5)
    assert list(result.pruned_edges) == list(result.edges)
    assert {frozenset(edge) for edge in result.pruned_edges.iloc[:, :2].to_numpy()} == to_edge_set(
        result.pruned
    )
    edges = pd.concat([result.edges, result.pruned_edges])
    assert edges["strength"].between(edges["lower"], edges["upper"]).all()
    assert edges[["lower", "upper"]].abs().max(axis=None) <= 1
    assert (result.pruned_edges["lower"] * result.pruned_edges["upper"] <= 0).all()
    result.save(tmp_path / "tree.json")
    pd.testing.assert_frame_equal(ht.load(tmp_path / "tree.json").pruned_edges, result.pruned_edges)


@pytest.mark.parametrize("name", ["v1_ising", "v2_ising", "v2_mixed"])
def test_pruned_edges_earlier_format_version_has_columns_of_edges(name):
    result = ht.load(Path(__file__).parents[1] / "saved" / f"{name}.json")
    assert list(result.pruned_edges) == list(result.edges)
    assert list(zip(result.pruned_edges["source"], result.pruned_edges["target"], strict=True)) == (
        result.pruned
    )


@pytest.mark.parametrize("model", ["ising", "gaussian", "mixed"])
def test_learn_result_holds_no_rows(model):
    values = ht.simulate(CHAIN, 100_000, model="ising").to_numpy(float, copy=True)
    expected_edges = ht.learn(values.copy(), model=model).edges
    result = ht.learn(values, model=model)
    values[:] = 1
    reference = weakref.ref(values)
    del values
    gc.collect()
    assert reference() is None
    pickled_result = pickle.dumps(result)
    assert len(pickled_result) < 100_000 * 5 / 8  # Less than one bit for each value.
    pd.testing.assert_frame_equal(pickle.loads(pickled_result).edges, expected_edges)


@pytest.mark.parametrize("model", ["auto", "gaussian"])
@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("is_binary", [False, True])
def test_learn_perfect_dependence_interval_is_narrow_but_not_degenerate(model, sign, is_binary):
    x, other = np.random.default_rng(0).normal(size=(2, 200))
    x = (x > 0.3).astype(float) if is_binary else x
    (edge,) = ht.learn(np.column_stack([x, sign * x, other]), model=model).edges.itertuples()
    lower, upper = sorted([sign * edge.lower, sign * edge.upper])
    assert upper == pytest.approx(1)
    assert 0.9 < lower <= stats.beta.ppf(0.025, 200, 1) + 1e-6


def test_learn_balanced_design_prunes_factor_with_p_value_of_one():
    for level_count in range(3, 9):
        table = pd.DataFrame(
            [(block, dose) for block in "vwxyz" for dose in range(level_count)],
            columns=["block", "dose"],
        ).sample(frac=1, random_state=0)
        result = ht.learn(table, kinds={"block": "nominal", "dose": "ordinal"})
        assert result.edges.empty
        assert result.pruned_edges[["p_value", "lower"]].to_numpy().tolist() == [[1, 0]]


@pytest.mark.parametrize("rows_per_category", [1, 2])
def test_learn_nonsignificant_strong_association_interval_reaches_zero(rows_per_category):
    table = pd.DataFrame({"group": np.repeat([*"xzy"], rows_per_category)})
    table["value"] = np.arange(len(table)) ** 1.5
    result = ht.learn(table, kinds={"group": "nominal", "value": "continuous"})
    (edge,) = result.pruned_edges.itertuples()
    assert edge.p_value > 0.05 and edge.strength > 0.8 and edge.lower == 0


def test_learn_few_rows_per_category_lower_bound_is_below_true_strength():
    rng = np.random.default_rng(0)
    means = stats.zscore(rng.normal(size=60))
    edge_tables = []
    for _ in range(10):
        codes = rng.permutation(180) % 60
        values = 0.6 * means[codes] + 0.8 * rng.normal(size=180)
        kinds = {0: "nominal", 1: "continuous"}
        edge_tables.append(ht.learn(pd.DataFrame({0: codes, 1: values}), kinds=kinds).edges)
    edges = pd.concat(edge_tables)
    assert (edges["lower"] > 0.6).sum() <= 1
    assert (edges["strength"] - edges["lower"]).between(0.05, 0.4).all()


def test_learn_edge_significant_only_within_clusters_is_named_in_note():
    rng = np.random.default_rng(0)
    sites = np.arange(300) % 15
    site_means = 3 * np.column_stack([np.cos(sites), np.sin(sites)])
    values = site_means + rng.normal(size=(300, 1))
    table = pd.DataFrame(values + 0.5 * rng.normal(size=(300, 2)), columns=["a", "b"])
    result = ht.learn(table.assign(site=sites), cluster_column="site")
    (edge,) = result.edges.itertuples()
    assert edge.p_value < 1e-6 and edge.lower < 0 < edge.upper
    (note,) = (note for note in result.notes if "interval includes 0" in note)
    assert "'a -- b'" in note and "within clusters" in note
    assert "interval includes 0" not in " ".join(ht.learn(table).notes)


def test_learn_association_of_uncertain_sign_is_named_in_note():
    x, noise = np.random.default_rng(0).normal(size=(2, 400))
    table = pd.DataFrame({"a": x, "b": x**2 - 0.23 * x + 0.5 * noise})
    result = ht.learn(table)
    (edge,) = result.edges.itertuples()
    assert edge.strength > 0.5 and edge.lower == -edge.upper
    assert any("'a -- b'" in note and "its sign is uncertain" in note for note in result.notes)
