"""The checks that need all rows: for a totals row, and for a unit root."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from chains import CHAIN_EDGES, simulate_chain
from reader_tables import CONTINUOUS_TABLE, ORDINAL_TABLE

import hiddentree as ht


@pytest.mark.parametrize(
    "table",
    [CONTINUOUS_TABLE, CONTINUOUS_TABLE - 50, ORDINAL_TABLE % 2],
    ids=["positive", "centered", "binary"],
)
@pytest.mark.parametrize("convert_table", [pd.DataFrame, np.asarray])
def test_learn_totals_row_is_dropped_with_a_note(table, convert_table):
    totals_row = table.sum().to_frame().T.round(1)
    result = ht.learn(convert_table(pd.concat([table, totals_row])), prune=False)
    assert set(result.edges["n"]) == {300}
    assert any("holds the sums" in note for note in result.notes)


@pytest.mark.parametrize("ordering", ["nearly sorted", "sorted by bin"])
def test_learn_sort_key_is_not_rejected_as_a_unit_root(ordering):
    rng = np.random.default_rng(0)
    sort_keys = rng.integers(1, 4, 4000).cumsum() + 0.5
    sort_keys[1000::1000] -= 150
    if ordering == "sorted by bin":
        sort_keys = np.sort(rng.normal(60, 10, 4000)) // 2 * 2 + rng.uniform(0, 2, 4000)
    assert to_edge_set(ht.learn(simulate_chain(4000).assign(key=sort_keys))) == CHAIN_EDGES
    with pytest.raises(ht.InputError, match="'key' have a unit root"):
        ht.learn(simulate_chain(4000).assign(key=rng.normal(size=4000).cumsum()))
