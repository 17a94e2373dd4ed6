"""The intervals, support, fit check and group comparison of graphs, covariates and factors."""

import gc
import io
import pickle
import weakref

import numpy as np
import pandas as pd
import pytest
from graph_tables import CONDITIONS, build_precision, simulate_graph_table, to_partial_correlations
from scipy.linalg import block_diag

import hiddentree as ht
from hiddentree.diagnostics import NoteCode

PRECISION = build_precision(10, 3)
EDGE = (0, 1)
PRECISION_WITHOUT_EDGE = PRECISION.copy()
PRECISION_WITHOUT_EDGE[0, 1] = PRECISION_WITHOUT_EDGE[1, 0] = 0


def learn_graph(table, **options):
    return ht.learn(table, structure="graph", **options)


def list_notes(result, code):
    return [str(note) for note in result.fit_record.graph.notes if note.code is code]


def concatenate_groups(*tables):
    return pd.concat([table.assign(arm=arm) for arm, table in enumerate(tables)], ignore_index=True)


@pytest.mark.parametrize("condition", sorted(set(CONDITIONS) - {"five points", "binary"}))
def test_learn_graph_intervals_cover_partial_correlations(condition):
    precision = build_precision(30, 10)
    table, options = simulate_graph_table(precision, 1000, condition)
    edges = learn_graph(table, **options).edges
    expected = to_partial_correlations(precision)[*edges[["source", "target"]].to_numpy(int).T]
    assert np.mean((edges["lower"] <= expected) & (expected <= edges["upper"])) > 0.85
    assert (edges["upper"] - edges["lower"]).median() < 0.3


def test_learn_graph_interval_matches_fisher_for_normal_rows():
    table, options = simulate_graph_table(PRECISION, 4000)
    edges = learn_graph(table, **options).edges
    expected_widths = 2 * 1.96 * (1 - edges["strength"] ** 2) / 4000**0.5
    np.testing.assert_allclose(edges["upper"] - edges["lower"], expected_widths, rtol=0.15)


def test_learn_given_tetrachoric_interval_matches_plain_tree():
    rng = np.random.default_rng(0)
    values = rng.multivariate_normal(np.zeros(4), 0.75 ** abs(np.arange(4) - np.c_[:4]), 4000)
    table = pd.DataFrame(np.c_[values[:, :3] > [0.8, 0.3, 0.6], values[:, 3]])
    expected = ht.learn(table).edges
    edges = ht.learn(table.assign(z=rng.integers(2, size=4000)), given=["z"]).edges
    np.testing.assert_allclose(edges[["lower", "upper"]], expected[["lower", "upper"]], atol=0.006)


def test_learn_given_pruned_edge_interval_includes_zero():
    table, options = simulate_graph_table(block_diag(PRECISION[:3, :3], 1), 500, "covariate")
    result = ht.learn(table, **options)
    (pruned,) = result.pruned_edges.itertuples()
    assert -0.3 < pruned.lower <= 0 <= pruned.upper < 0.3
    assert (result.edges["lower"] * result.edges["upper"] > 0).all()


def test_learn_graph_association_interval_covers_correlation_ratio():
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=2000)
    first = (codes == 1) + rng.standard_normal(2000)
    table = pd.DataFrame({"kind": np.array(list("abc"))[codes], "x": first})
    edges = learn_graph(table.assign(y=rng.standard_normal(2000))).edges
    (edge,) = edges.itertuples()
    assert edge.scale == "association"
    assert 0.35 < edge.lower < (2 / 11) ** 0.5 < edge.upper < 0.5


def test_learn_graph_result_holds_no_rows():
    table, options = simulate_graph_table(PRECISION[:4, :4], 20_000)
    result = learn_graph(table, check=True, **options)
    assert len(pickle.dumps(result)) < table.size


@pytest.mark.parametrize("structure", ["tree", "graph"])
def test_pickle_result_with_clusters_and_categories_holds_no_array_of_rows(structure):
    table, options = simulate_graph_table(PRECISION[:4, :4], 1230, "clusters")
    table["kind"] = np.array(list("bca"))[np.digitize(table[0], [-0.5, 0.5])]
    shapes = []

    class ShapePickler(pickle.Pickler):
        def reducer_override(self, value):
            if isinstance(value, np.ndarray):
                shapes.append(value.shape)
            return NotImplemented

    ShapePickler(io.BytesIO()).dump(ht.learn(table, structure=structure, **options))
    assert shapes and not any(len(table) in shape for shape in shapes)


@pytest.mark.parametrize("model", ["auto", "gaussian"])
def test_learn_graph_deferred_results_do_not_depend_on_input_array(model):
    values = np.random.default_rng(0).standard_normal((500, 4)).cumsum(axis=1)
    expected = learn_graph(values.copy(), model=model)
    result = learn_graph(values, model=model)
    values[:] = 1
    reference = weakref.ref(values)
    del values
    gc.collect()
    assert reference() is None
    for copy in pickle.loads(pickle.dumps(result)), result:
        pd.testing.assert_frame_equal(copy.edges, expected.edges)
        pd.testing.assert_frame_equal(copy.sample(5, seed=0), expected.sample(5, seed=0))


def test_learn_graph_support_is_half_at_threshold_and_one_far_above():
    precision = block_diag([[1, -0.6], [-0.6, 1]], [[1, -0.2], [-0.2, 1]])
    table, options = simulate_graph_table(precision, 400)
    level = 1.001 * learn_graph(table, **options).edges["p_value"].max()
    result = learn_graph(table, level=level, bootstrap=60, **options)
    assert result.edges["support"].tolist() == [1, pytest.approx(0.5, abs=0.15)]
    assert "60 resamples of rows" in list_notes(result, NoteCode.EDGE_SUPPORT)[0]


def test_learn_given_near_duplicate_column_is_rival():
    rng = np.random.default_rng(0)
    x, y, z, error = rng.standard_normal((4, 400))
    table = pd.DataFrame({"a": x + z, "b": x + z + 0.02 * error, "c": x + y, "z": z})
    edges = ht.learn(table, given=["z"], model="gaussian", bootstrap=20).edges
    assert edges["support"][0] == 1
    assert edges["support"][1] < 0.9
    assert edges["rival"][1] in ("a -- c", "b -- c")


@pytest.mark.parametrize("condition", ["heavy tails", "clusters", "noise"])
def test_learn_graph_check_rejects_only_forbidden_true_edge(condition):
    table, options = simulate_graph_table(PRECISION, 2000, condition)
    result = learn_graph(table, check=True, **options)
    assert result.check.passed and result.check.is_conclusive
    assert "the graph fails to explain" in list_notes(result, NoteCode.GOODNESS_OF_FIT)[0]
    assert not list_notes(result, NoteCode.CONTRADICTION)
    result = learn_graph(table, check=True, forbidden=[EDGE], **options)
    assert not result.check.passed
    assert result.check.worst[0][:2] == EDGE
    assert "rejects the graph" in list_notes(result, NoteCode.GOODNESS_OF_FIT)[0]


def test_learn_factor_check_rejects_too_few_factors():
    table, options = simulate_graph_table(np.eye(12), 1000, "factors")
    assert ht.learn(table, check=True, **options).check.passed
    result = ht.learn(table, check=True, factor_count=1)
    assert "rejects the factor model" in list_notes(result, NoteCode.GOODNESS_OF_FIT)[0]


def test_learn_complete_graph_check_is_inconclusive(tmp_path):
    table, _ = simulate_graph_table(np.eye(3) + 0.8, 500)
    learn_graph(table, check=True).save(tmp_path / "graph.json")
    check = ht.load(tmp_path / "graph.json").check
    assert check.passed and not check.is_conclusive


def test_learn_graph_noise_above_variance_of_combination_is_contradicted():
    values = np.random.default_rng(0).standard_normal((1000, 5))
    values[:, 0] = values[:, 1:].sum(axis=1) + 0.5 * values[:, 0]  # No correlation exceeds 0.55.
    (note,) = list_notes(learn_graph(values, noise=0.3), NoteCode.CONTRADICTION)
    assert "contradict the noise given" in note


@pytest.mark.parametrize(("condition", "structure"), [("normal", "graph"), ("covariate", "tree")])
def test_compare_groups_removed_edge_is_found(condition, structure):
    first, options = simulate_graph_table(PRECISION, 1200, condition)
    second, _ = simulate_graph_table(PRECISION_WITHOUT_EDGE, 1200, condition, seed=1)
    table = concatenate_groups(first, second)
    comparison = ht.compare_groups(table, "arm", 99, structure=structure, **options)
    edge = comparison.edges.iloc[0]
    assert (edge["source"], edge["target"], edge["p_value"]) == (*EDGE, 0.01)
    own_edges = comparison.results[0].edges.set_index(["source", "target"])
    assert edge["strength_0"] == own_edges["strength"][EDGE]
    assert abs(edge["strength_1"]) < 0.15


def test_compare_groups_graph_flags_no_indirect_pair():
    first, _ = simulate_graph_table(PRECISION, 2000)
    second, _ = simulate_graph_table(PRECISION_WITHOUT_EDGE, 2000, seed=1)
    comparison = ht.compare_groups(concatenate_groups(first, second), "arm", 99, structure="graph")
    assert (comparison.edges["p_value"] <= 0.05).sum() == 1
    assert not any("in no graph" in note for note in comparison.notes)


@pytest.mark.parametrize("options", [{"given": ["z"]}, {"factor_count": 1, "exclude_columns": "z"}])
def test_compare_groups_stronger_common_cause_is_no_difference(options):
    rng = np.random.default_rng(0)
    tables = []
    for seed, slope in enumerate([0.7, 1.1]):
        table, _ = simulate_graph_table(build_precision(10, 0), 1000, seed=seed)
        cause = rng.standard_normal(1000)
        tables.append(table.add(slope * cause, axis=0).assign(z=cause))
    table = concatenate_groups(*tables)
    assert ht.compare_groups(table, "arm", 99, **options).p_value > 0.05
    assert ht.compare_groups(table.drop(columns="z"), "arm", 99).p_value == 0.01


def test_compare_groups_graph_nominal_pattern_differs():
    rng = np.random.default_rng(0)
    arm, codes = rng.integers(2, size=800), rng.integers(3, size=800)
    x, y = rng.standard_normal((2, 800))
    table = pd.DataFrame({"kind": np.array(list("abc"))[codes], "x": x + (codes == arm), "y": y})
    edge = ht.compare_groups(table.assign(arm=arm), "arm", 99, structure="graph").edges.iloc[0]
    assert (edge["source"], edge["scale"], edge["p_value"]) == ("kind", "association", 0.01)
    assert edge["strength_0"] == pytest.approx(edge["strength_1"], abs=0.12)


def test_compare_groups_given_duplicate_columns_do_not_differ():
    for seed in range(4):
        table, options = simulate_graph_table(PRECISION[:3, :3], 200, "covariate", seed)
        table = table.assign(copy=np.exp(table[0]), arm=table.index % 2)
        edges = ht.compare_groups(table, "arm", 39, **options).edges
        assert edges.query("target == 'copy'")["p_value"].tolist() == [1]
