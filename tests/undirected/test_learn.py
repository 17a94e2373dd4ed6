"""`learn` on small tables: codings, degenerate columns, constraints and invalid input."""

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_maximum_spanning_tree, compute_mutual_information, to_edge_set

import hiddentree as ht

TRUE_EDGES = [("a", "b", 0.7), ("b", "c", -0.6), ("b", "d", 0.5), ("d", "e", 0.8)]


@pytest.fixture(scope="module")
def ising_table():
    """Return 4,000 rows of -1 and 1 from the Ising model on `TRUE_EDGES`."""
    return ht.simulate(TRUE_EDGES, 4000)


@pytest.mark.parametrize(
    "coding", [(0, 1), (-1, 1), (1, 2), (False, True), ("no", "yes"), (0.5, 7.25)], ids=str
)
@pytest.mark.parametrize("dtype", [None, "category", object])
def test_learn_any_binary_coding_gives_same_tree(ising_table, coding, dtype):
    table = ising_table.map(lambda sign: coding[sign > 0])
    tree = ht.learn(table.astype(dtype) if dtype else table)
    assert tree.model == "ising"
    assert to_edge_set(tree) == to_edge_set(TRUE_EDGES)
    for u, v, strength in tree.edges[["source", "target", "strength"]].values:
        assert strength == pytest.approx(ising_table[u].corr(ising_table[v]))


@pytest.mark.parametrize("model", ["ising", "gaussian", "categorical", "mixed"])
def test_learn_constant_empty_and_independent_columns_are_isolated(model):
    rng = np.random.default_rng(0)
    table = ht.simulate(TRUE_EDGES, 4000, model="ising" if model == "ising" else "gaussian")
    table["independent"] = rng.permutation(table["a"].to_numpy())
    if model == "categorical":
        table = table.round().clip(-1, 1)
    table["constant"] = 1
    table["empty"] = np.nan
    tree = ht.learn(table, model=model)
    assert (tree.model, to_edge_set(tree)) == (model, to_edge_set(TRUE_EDGES))
    assert len(tree.pruned) == 3
    assert any("'constant', 'empty'" in note for note in tree.notes)
    assert len(ht.learn(table, prune=False).edges) == 7
    assert np.isfinite(tree.log_likelihood(table)).all()


@pytest.mark.parametrize(
    "draw_table",
    [
        lambda rng: rng.random((300, 20)) < 0.5,
        lambda rng: rng.random((2000, 20)) < 0.002,
        lambda rng: rng.normal(size=(30, 20)),
        lambda rng: rng.integers(12, size=(300, 20)),
    ],
)
def test_learn_independent_columns_have_low_false_positive_rate(draw_table):
    rng = np.random.default_rng(1)
    assert sum(len(ht.learn(draw_table(rng)).graph.edges) > 0 for _ in range(100)) <= 4


@pytest.mark.parametrize("model", ["ising", "gaussian"])
@pytest.mark.parametrize("method", ["chow-liu", "correlation"])
def test_learn_duplicate_columns_are_joined_in_any_column_order(model, method):
    table = ht.simulate(TRUE_EDGES, 40, model=model)
    table["b2"] = table["b"]
    table["b3"] = -table["b"]
    expected_result = ht.learn(table, prune=False, method=method)
    assert expected_result.edges["strength"].abs()[:2].tolist() == pytest.approx([1, 1])
    for seed in range(10):
        shuffled_result = ht.learn(
            table.sample(frac=1, axis=1, random_state=seed), prune=False, method=method
        )
        pd.testing.assert_frame_equal(shuffled_result.edges, expected_result.edges)


@pytest.mark.parametrize("category_count", [2, 4])
def test_learn_categorical_gives_maximum_spanning_tree_of_mutual_information(category_count):
    rng = np.random.default_rng(category_count)
    rows = np.digitize(
        rng.normal(size=(500, 9)) @ rng.normal(size=(9, 9)), [2, 0, -1][: category_count - 1]
    )
    information_matrix = np.array(
        [[compute_mutual_information(x, y) for y in rows.T] for x in rows.T]
    )
    result = ht.learn(rows, model="categorical", prune=False)
    assert to_edge_set(result) == to_edge_set(compute_maximum_spanning_tree(information_matrix))


def test_learn_columns_with_under_60_values_displace_no_edge_between_complete_columns():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(2000, 1)) * 0.6 + rng.normal(size=(2000, 120))
    for column in range(100, 120):
        rows[: -rng.integers(3, 60), column] = np.nan
    for table in (rows, np.where(np.isnan(rows), np.nan, rows > 0)):
        complete_result = ht.learn(table[:, :100], prune=False)
        assert to_edge_set(complete_result) <= to_edge_set(ht.learn(table, prune=False))


def test_learn_independent_high_cardinality_column_displaces_no_weak_edge():
    rng = np.random.default_rng(0)
    labels = pd.Categorical(rng.integers(150, size=3000).astype(str))
    table = ht.simulate([("a", "b", 0.15)], 3000).assign(c=labels)
    assert to_edge_set(ht.learn(table)) == {frozenset("ab")}


@pytest.mark.parametrize("noise", [0, 0.05])
def test_learn_required_and_forbidden_edges_are_respected(ising_table, noise):
    tree = ht.learn(ising_table, noise=noise, required=[("a", "e")], forbidden=[("c", "b")])
    assert frozenset("ae") in to_edge_set(tree)
    assert frozenset("bc") not in to_edge_set(tree)
    isolated_node_tree = ht.learn(
        ising_table, noise=noise, forbidden=[("c", neighbor) for neighbor in "abde"], prune=False
    )
    assert to_edge_set(isolated_node_tree) == to_edge_set(TRUE_EDGES) - {frozenset("bc")}


def test_learn_custom_method_receives_pairwise_statistics(ising_table):
    def maximize_absolute_correlation(pairs):
        return compute_maximum_spanning_tree(abs(pairs.correlation))

    result = ht.learn(ising_table, method=maximize_absolute_correlation)
    assert to_edge_set(result) == to_edge_set(TRUE_EDGES)
    options = {"model": "gaussian", "trials": 50}
    curve = ht.error_curve(TRUE_EDGES, [30], method=maximize_absolute_correlation, **options)
    pd.testing.assert_frame_equal(curve, ht.error_curve(TRUE_EDGES, [30], **options))


def test_learn_prices_require_transform():
    prices = np.exp(ht.simulate(TRUE_EDGES, 2000, model="gaussian").cumsum() / 100)
    with pytest.raises(ValueError, match="trend"):
        ht.learn(prices)
    for transform in ("trend", "returns"):
        tree = ht.learn(prices, transform=transform)
        assert to_edge_set(tree) == to_edge_set(TRUE_EDGES)
        transformed_prices = ht.transform(prices, transform)[0]
        assert tree.log_likelihood(prices) == pytest.approx(
            tree.log_likelihood(transformed_prices, transformed=True)
        )


@pytest.mark.parametrize(
    ("modify_table", "options", "message"),
    [
        (lambda table: table[["a"]], {}, "two columns"),
        (lambda table: table[:0], {}, "two rows"),
        (lambda table: table["a"], {}, "2-D"),
        (lambda table: table.rename(columns={"a": "b"}), {}, "more than one column is named 'b'"),
        (
            lambda table: table.assign(x=table.index % 7 / 9 + table.index % 11),
            {"noise": 0.1},
            "give noise by column",
        ),
        (lambda table: table.assign(x=np.inf), {}, "'x' holds infinite"),
        (lambda table: table.assign(x=np.inf), {"model": "gaussian"}, "'x' holds infinite"),
        (lambda table: table.assign(x="word"), {"model": "gaussian"}, "'x' holds text"),
        (
            lambda table: table.assign(x=table["a"] + table["b"]),
            {"model": "ising"},
            "'x' holds -2, 0, 2",
        ),
        (
            lambda table: table.assign(x=table["a"] + table["b"]),
            {"noise": "estimate", "model": "categorical"},
            "all columns are binary",
        ),
        (
            lambda table: table.assign(x=table["a"] + table["b"]),
            {"method": "correlation", "model": "categorical"},
            "categorical",
        ),
        (lambda table: table.assign(x=table.index % 300), {"model": "categorical"}, "limit of 256"),
        (lambda table: np.zeros((2, 20_001)), {}, "limit of 20,000"),
        (lambda table: table, {"noise": 0.5}, "below 0.5"),
        (lambda table: table, {"noise": {"z": 0.1}}, "'z'"),
        (lambda table: table, {"noise": "guess"}, "estimate"),
        (lambda table: table, {"method": "chowliu"}, "did you mean 'chow-liu'"),
        (lambda table: table, {"method": "nowhere:f"}, "cannot load"),
        (lambda table: table, {"method": lambda pairs: [(0, 1), (1, 0)]}, "cycle"),
        (lambda table: table, {"method": lambda pairs: [("a", "b")]}, "column indices"),
        (lambda table: table, {"bootstrap": -1}, "bootstrap"),
        (lambda table: table, {"required": [("a", "b"), ("b", "c"), ("a", "c")]}, "cycle"),
        (
            lambda table: table,
            {"required": [("a", "b")], "forbidden": [("b", "a")]},
            "both required",
        ),
    ],
)
def test_learn_invalid_input_raises_input_error(ising_table, modify_table, options, message):
    with pytest.raises(ht.InputError, match=message):
        ht.learn(modify_table(ising_table), **options)


def test_learn_column_named_chunks_is_treated_as_data(ising_table):
    table = ising_table.rename(columns={"a": "chunks"})
    assert frozenset(("chunks", "b")) in to_edge_set(ht.learn(table))
    assert ht.learn(table).log_likelihood(table) == pytest.approx(
        ht.learn(ising_table).log_likelihood(ising_table)
    )
    assert "chunks" in ht.learn_directed(table).nodes
