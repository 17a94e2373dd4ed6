"""The options columns and exclude_columns."""

import pytest
from brute_force import to_edge_set
from chains import CHAIN_EDGES, COLUMN_NAMES, simulate_chain
from input_formats import apply_to_input_formats

import hiddentree as ht


def test_learn_exclude_columns_omits_them_in_every_format(tmp_path):
    table = simulate_chain()
    table = table.assign(copy=table["Q2"], coded=[-999, 1, 2] * 100)
    results = apply_to_input_formats(
        lambda data: ht.learn(data, exclude_columns=["copy", "coded"]), table, tmp_path
    )
    for format_name, result in results.items():
        assert (result.nodes, to_edge_set(result)) == (COLUMN_NAMES, CHAIN_EDGES), format_name
    with pytest.raises(ht.InputError, match="did you mean 'copy'"):
        ht.learn(table, exclude_columns="cpy")


def test_read_table_columns_returns_them_in_the_requested_order(read_content):
    assert list(read_content("id,a,a,b\n1,x,0,1\n2,1,1,0\n3,1,1,0\n", columns=["b", "id"])) == [
        "b",
        "id",
    ]
    assert list(read_content("0,1,1\n1,0,0\n", columns=["2", 0])) == [2, 0]
