"""Rejection of transposed tables, symmetric matrices and long tables, and the option transpose."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from chains import (
    CHAIN_EDGES,
    COLUMN_NAMES,
    DIRECTED_CHAIN_EDGES,
    get_directed_edges,
    simulate_chain,
    simulate_lagged_chain,
)
from click.testing import CliRunner

import hiddentree as ht
from hiddentree.cli import dispatch_command

CHAIN_TABLE = simulate_chain()
RNG = np.random.default_rng(0)
WIDE_TABLE = pd.DataFrame(RNG.normal(size=(30, 120)), columns=[f"g{j}" for j in range(120)])


def test_learn_transposed_table_requires_transpose_in_every_format(tmp_path):
    table = CHAIN_TABLE.T.add_prefix("S").rename_axis("gene").reset_index()

    def assert_requires_transpose(data):
        """Assert that `learn` rejects ``data`` with an error that names the option transpose."""
        with pytest.raises(ht.InputError, match="option transpose"):
            ht.learn(data)

    table.to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    table.set_index("gene").to_parquet(tmp_path / "t.parquet")
    expected_edges = ht.learn(CHAIN_TABLE).edges
    for data in (table, CHAIN_TABLE.T, tmp_path / "t.csv", tmp_path / "t.parquet"):
        assert_requires_transpose(data)
        pd.testing.assert_frame_equal(ht.learn(data, transpose=True).edges, expected_edges)
    transposed_array = CHAIN_TABLE.to_numpy().T
    assert_requires_transpose(transposed_array)
    assert len(ht.learn(transposed_array, transpose=True).edges) == 4


@pytest.mark.parametrize(
    "table",
    [
        WIDE_TABLE.set_axis(range(1900, 2020), axis=1),
        WIDE_TABLE.set_axis([f"sample_{j}" for j in range(120)], axis=1),
        WIDE_TABLE.set_axis([f"x{i}" for i in range(30)]).rename_axis("feature"),
        pd.DataFrame(WIDE_TABLE.to_numpy(), [f"x{i}" for i in range(30)]),
        RNG.normal(size=(70, 300)) + 10 * RNG.normal(size=(70, 1)),
    ],
    ids=["years", "samples", "features", "numbered", "row means"],
)
def test_learn_variables_in_rows_raises_with_transpose_advice(table):
    with pytest.raises(ht.InputError, match="option transpose"):
        ht.learn(table)


@pytest.mark.parametrize(
    "table",
    [
        WIDE_TABLE,
        WIDE_TABLE.to_numpy()[:12],
        WIDE_TABLE + RNG.normal(size=(30, 1)),
        WIDE_TABLE.set_axis([f"patient {i}" for i in range(30)]),
        WIDE_TABLE[:8].set_axis([f"S{i}" for i in range(8)]),
        WIDE_TABLE.iloc[:, :30],
    ],
    ids=["plain", "array", "one factor", "patients", "few samples", "square"],
)
def test_learn_wide_table_of_samples_fits_every_column(table):
    assert len(ht.learn(table, model="gaussian").nodes) == table.shape[1]


def test_read_table_transposed_with_annotation_columns_returns_the_variables(tmp_path):
    table = CHAIN_TABLE.assign(Q1=np.where(CHAIN_TABLE["Q1"] > 0, "yes", "no"))
    transposed_table = table.T.add_prefix("S").rename_axis("name").reset_index()
    transposed_table.insert(1, "unit", "mg")
    transposed_table.insert(2, "length", [4, 8, 15, 16, 23])
    transposed_table = transposed_table.assign(remark="checked").reindex([0, 1, -1, 2, 3, 4])
    path = tmp_path / "t.csv"
    transposed_table.to_csv(path, index=False)
    frame = ht.read_table(path, transpose=True, exclude_columns=["length", "Q5"]).frame()
    assert frame.to_dict("list") == table[COLUMN_NAMES[:4]].to_dict("list")


def test_learn_directed_transposed_with_dates_in_header_sorts_the_steps(tmp_path):
    dates = pd.date_range("2020-01-01", periods=300).strftime("%Y-%m-%d")
    path = tmp_path / "t.csv"
    simulate_lagged_chain().set_axis(dates)[::-1].T.to_csv(path)
    with pytest.raises(ht.InputError, match="option transpose"):
        ht.learn_directed(path)
    assert get_directed_edges(ht.learn_directed(path, transpose=True)) == DIRECTED_CHAIN_EDGES


@pytest.mark.parametrize("convert_table", [pd.DataFrame, np.asarray])
def test_log_likelihood_after_transposed_fit_accepts_both_orientations(convert_table, tmp_path):
    weights = np.arange(300) % 3 + 1
    ht.learn(convert_table(CHAIN_TABLE.T), transpose=True, weights=weights).save(
        tmp_path / "tree.json"
    )
    result = ht.load(tmp_path / "tree.json")
    rows = CHAIN_TABLE[:9]
    expected_log_likelihoods = ht.learn(convert_table(CHAIN_TABLE), weights=weights).log_likelihood(
        convert_table(rows)
    )
    assert result.log_likelihood(convert_table(rows.T)) == pytest.approx(expected_log_likelihoods)
    assert result.log_likelihood(convert_table(rows)) == pytest.approx(expected_log_likelihoods)


def test_learn_directed_swapped_axes_require_transpose():
    trials = np.array([simulate_lagged_chain(100, seed) for seed in range(6)])
    assert get_directed_edges(ht.learn_directed(trials, names=COLUMN_NAMES)) == DIRECTED_CHAIN_EDGES
    with pytest.raises(ht.InputError, match=r"swapped.*Set the option transpose"):
        ht.learn_directed(trials.swapaxes(1, 2))
    result = ht.learn_directed(trials.swapaxes(1, 2), transpose=True, names=COLUMN_NAMES)
    assert get_directed_edges(result) == DIRECTED_CHAIN_EDGES


def test_learn_directed_60_processes_in_rows_raises_with_transpose_advice():
    series = np.hstack([simulate_lagged_chain(seed=seed) for seed in range(12)])
    with pytest.raises(ht.InputError, match=r"serially dependent.*option transpose"):
        ht.learn_directed(series.T)


def test_learn_directed_correlated_adjacent_processes_are_not_rejected_as_transposed():
    trials = np.array([simulate_chain(100, seed) for seed in range(6)])
    assert ht.learn_directed(trials).nodes[:5] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("matrix", "matrix_type"),
    [
        (CHAIN_TABLE.corr(), "correlation"),
        (CHAIN_TABLE.corr().reset_index(), "correlation"),
        (CHAIN_TABLE.corr().where(np.tri(5, dtype=bool)), "correlation"),
        (np.corrcoef(WIDE_TABLE.T), "correlation"),
        (CHAIN_TABLE.cov(), "covariance"),
    ],
)
def test_learn_symmetric_matrix_raises_with_its_type(matrix, matrix_type):
    with pytest.raises(ht.InputError, match=f"is a {matrix_type}.* matrix"):
        ht.learn(matrix)


@pytest.mark.parametrize(
    ("variable_name", "value_name"),
    [("variable", "value"), ("geo", "OBS_VALUE"), ("item", "score")],
)
def test_learn_long_table_raises_with_a_pivot_that_recovers_the_chain(variable_name, value_name):
    table = (
        CHAIN_TABLE.rename_axis("who")
        .reset_index()
        .melt("who", var_name=variable_name, value_name=value_name)
    )
    expected_advice = f"pivot(index='who', columns={variable_name!r}, values={value_name!r})"
    with pytest.raises(ht.InputError, match="long format") as error:
        ht.learn(table.assign(unit="PC"))
    assert expected_advice in str(error.value)
    pivoted_table = table.pivot(index="who", columns=variable_name, values=value_name)
    assert to_edge_set(ht.learn(pivoted_table)) == CHAIN_EDGES


def test_learn_long_table_with_sample_attributes_raises():
    table = CHAIN_TABLE.assign(id=np.arange(300), age=np.arange(300) * 7 % 50 + 20)
    with pytest.raises(ht.InputError, match="index='id', columns='name', values='value'"):
        ht.learn(table.melt(["id", "age"], var_name="name"))


@pytest.mark.parametrize(
    "table",
    [
        CHAIN_TABLE,
        CHAIN_TABLE.rename_axis(index="who", columns="trait"),
        pd.DataFrame(CHAIN_TABLE.values),
    ],
)
def test_learn_stacked_table_raises(table, tmp_path):
    stacked_table = table.stack().reset_index()
    stacked_table.to_csv(tmp_path / "t.csv", index=False)
    for data in (stacked_table, tmp_path / "t.csv"):
        with pytest.raises(ht.InputError, match="long format"):
            ht.learn(data)


def test_learn_factorial_design_fits_every_column():
    table = pd.DataFrame(
        {"block": np.arange(300) // 5, "treatment": list("abcde") * 60, "growth": CHAIN_TABLE["Q1"]}
    )
    assert len(ht.learn(table).nodes) == 3


def test_learn_command_with_transpose_time_column_and_exclusion_recovers_the_chain(tmp_path):
    path = tmp_path / "t.csv"
    simulate_lagged_chain().assign(x=np.arange(300), extra=1)[::-1].T.to_csv(path)
    flags = ["--directed", "--transpose", "--time-column", "x", "--exclude-columns", "extra"]
    command_result = CliRunner().invoke(dispatch_command, ["learn", str(path), *flags])
    edges = {tuple(line.split(",")[:2]) for line in command_result.stdout.splitlines()[1:]}
    assert edges == DIRECTED_CHAIN_EDGES


@pytest.mark.parametrize(
    "file_name", ["buoy_newest_first.txt", "months_newest_first.sav", "station_year_mo_dy.csv"]
)
def test_learn_directed_reference_layout_recovers_the_chain(file_name, reference_directory):
    result = ht.learn_directed(reference_directory / "cases/layouts" / file_name)
    assert get_directed_edges(result) == DIRECTED_CHAIN_EDGES


@pytest.mark.parametrize(
    ("file_name", "options"),
    [
        ("world_bank_wide.csv", {"transpose": True}),
        ("genes_by_samples.tsv", {"transpose": True}),
        ("metrics_with_unit.csv", {}),
        ("float_code.dta", {"missing": [-99.9]}),
        ("decimal_code.parquet", {"missing": [-99.99]}),
        ("survey.xpt", {}),
    ],
)
def test_learn_reference_layout_recovers_the_chain(file_name, options, reference_directory):
    assert (
        to_edge_set(ht.learn(reference_directory / "cases/layouts" / file_name, **options))
        == CHAIN_EDGES
    )
