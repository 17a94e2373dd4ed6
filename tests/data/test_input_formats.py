"""A table gives the same result in every input format, and with any chunk size."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from input_formats import apply_to_input_formats, assert_same_edges

import hiddentree as ht

TRUE_EDGES = [("a", "b", 0.8), ("b", "c", -0.8), ("c", "d", 0.8)]
ENCODERS = {
    "continuous": lambda column: column.round(6),
    "binary": lambda column: (column > 0).astype(int),
    "boolean": lambda column: column > 0,
    "binary text": lambda column: (column > 0).map({True: "yes", False: "no"}),
    "ordinal": lambda column: column.round().clip(-2, 2).astype(int),
    "ordinal text": lambda column: column.round().clip(-1, 1).map({-1: "Low", 0: "Mid", 1: "High"}),
}
IRREGULARITIES = ["sorted", "late start", "empty rows", "counter", "names", "dates"]


def simulate_gaussian_chain(row_count=600, seed=0):
    """Return samples of the Gaussian tree model with `TRUE_EDGES`."""
    return ht.simulate(TRUE_EDGES, row_count, model="gaussian", seed=seed)


CHAIN_TABLE = simulate_gaussian_chain()


@pytest.mark.parametrize(("seed", "encoding"), list(enumerate(ENCODERS)))
@pytest.mark.parametrize("half_index", [0, 1])
def test_learn_irregular_table_recovers_the_chain_in_every_format(
    seed, encoding, half_index, tmp_path
):
    # Each encoding has every irregularity in one of its two cases, in its own combination.
    irregularities = np.random.default_rng(seed).permutation(IRREGULARITIES)[half_index::2]
    frame = simulate_gaussian_chain(seed=seed).apply(ENCODERS[encoding])
    if "sorted" in irregularities:
        frame = frame.sort_values("b", ignore_index=True)
    if "late start" in irregularities:
        frame["a"] = frame["a"].convert_dtypes().mask(frame.index < 250)
    if "counter" in irregularities:
        frame["row"] = np.arange(len(frame)) + 7
    if "names" in irregularities:
        frame["who"] = [f"person {i}" for i in np.random.default_rng(0).permutation(len(frame))]
    if "dates" in irregularities:
        frame["when"] = pd.date_range("2020-01-01", periods=len(frame))[::-1]
    if "empty rows" in irregularities:
        frame = frame.convert_dtypes().reindex([-1, *range(400), -2, *range(400, 600)])
    results = apply_to_input_formats(lambda data: ht.learn(data, bootstrap=2), frame, tmp_path)
    assert_same_edges(results)
    assert to_edge_set(results["pandas"]) == to_edge_set(TRUE_EDGES)


def build_tables_with_atypical_first_chunk():
    """Return, by description, tables whose first rows suggest a different schema from the rest."""
    is_positive = CHAIN_TABLE > 0
    boolean_text = is_positive.map(str)
    ternary_text = CHAIN_TABLE.round().clip(-1, 1).astype(int).map(str)
    shifted_table = CHAIN_TABLE + 9
    late_dates = [None] * 500 + ["2024-01-31", "2024-02-01", None, None] * 25
    return {
        "zeros first": pd.concat([0 * CHAIN_TABLE, CHAIN_TABLE]),
        "dates last": CHAIN_TABLE.assign(day=late_dates),
        "rarer spelling first": pd.concat(
            [boolean_text[:100].replace("True", "yes"), boolean_text[100:].replace("True", "Yes")]
        ),
        "labels after numbers": ternary_text.replace("1", "many").sort_values("a"),
        "counter first": is_positive.assign(x=[*range(12), *[0, 1] * 294]).astype(int),
        "totals row": pd.concat([shifted_table, shifted_table.sum().to_frame().T]),
    }


ATYPICAL_TABLES = build_tables_with_atypical_first_chunk()


@pytest.mark.parametrize("description", ATYPICAL_TABLES)
def test_learn_atypical_first_chunk_recovers_the_chain_in_every_format(description, tmp_path):
    results = apply_to_input_formats(ht.learn, ATYPICAL_TABLES[description], tmp_path)
    assert_same_edges(results)
    assert to_edge_set(results["streamed csv"]) == to_edge_set(TRUE_EDGES)


@pytest.mark.parametrize(
    ("frame", "expected_message"),
    [
        (
            CHAIN_TABLE.assign(x=CHAIN_TABLE["a"].mask(CHAIN_TABLE.index >= 598, -999)),
            "'x': -999 repeats",
        ),
        (CHAIN_TABLE.cumsum(), "unit root, like prices"),
        (
            CHAIN_TABLE.astype(str).assign(
                a=lambda frame: frame["a"].mask(frame.index == 590, "oops")
            ),
            "'oops' is not",
        ),
    ],
    ids=["sentinel", "unit root", "typo"],
)
def test_learn_invalid_table_raises_the_same_error_in_every_format(
    frame, expected_message, tmp_path
):
    def assert_learn_raises(data):
        with pytest.raises(ht.InputError, match=expected_message):
            ht.learn(data)

    apply_to_input_formats(assert_learn_raises, frame, tmp_path)


@pytest.mark.parametrize("memory_order", "CF")
@pytest.mark.parametrize("row_index", [3, 50_002])
def test_learn_two_sentinels_in_50005_rows_raises_with_its_row(memory_order, row_index):
    values = np.array(simulate_gaussian_chain(50_005), order=memory_order)
    strengths = ht.learn(values, model="gaussian").edges["strength"]
    assert strengths.abs().tolist() == pytest.approx([0.8] * 3, abs=0.01)
    values[[row_index, row_index + 2], 2] = 9999
    with pytest.raises(ht.InputError, match=f"row {row_index}, column 2: 9999 repeats"):
        ht.learn(values, model="gaussian")


def test_learn_array_with_a_counter_and_empty_rows_matches_its_frame():
    values = np.column_stack([np.arange(600), CHAIN_TABLE])
    values[[5, 599]] = np.nan
    result = ht.learn(values)
    pd.testing.assert_frame_equal(result.edges, ht.learn(pd.DataFrame(values).astype(object)).edges)
    assert (result.nodes, set(result.edges["n"])) == ([1, 2, 3, 4], {598})
    assert result.log_likelihood(values) == pytest.approx(result.log_likelihood(values[:, 1:]))


@pytest.mark.parametrize("learn_function", [ht.learn_directed, ht.directed_graph])
def test_directed_fit_of_reversed_series_gives_the_same_edges_in_every_format(
    learn_function, tmp_path
):
    values = np.random.default_rng(0).normal(size=(900, 2))
    values[1:, 1] += 0.8 * values[:-1, 0]
    frame = pd.DataFrame(values, columns=["rain", "river"]).assign(t=np.arange(900) / 4)[::-1]
    results = apply_to_input_formats(learn_function, frame.drop(index=[300, 301]), tmp_path)
    assert_same_edges(results)
    assert results["csv"].graph.list_named_edges() == [("rain", "river")]


def test_learn_sorted_dated_table_with_leading_missing_values_recovers_the_chain():
    failure_count = 0
    for seed in range(40):
        frame = ENCODERS["binary"](simulate_gaussian_chain(seed=seed))
        frame = frame.sort_values("b", ignore_index=True)
        frame["a"] = frame["a"].mask(frame.index < 250)
        frame["when"] = pd.date_range("2020-01-01", periods=len(frame))
        failure_count += to_edge_set(ht.learn(frame)) != to_edge_set(TRUE_EDGES)
    assert failure_count <= 2
