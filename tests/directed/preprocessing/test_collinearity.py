"""The exclusion of totals, and the retention of strongly coupled processes."""

import numpy as np
import pandas as pd
import pytest
from directed_helpers import has_note
from nuisance_effects import get_observed_edges, simulate_ar1

import hiddentree as ht
from hiddentree.directed.preprocessing.collinearity import drop_collinear_processes
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system
from hiddentree.directed.time_series import TimeSeries


def test_learn_directed_rounded_weighted_subtotal_is_excluded(rng):
    values = 10 * simulate_ar1(rng, (1000, 5), 0.5)
    subtotal = values[:, :4] @ [0.5, 1, 1.5, 2]
    result = ht.learn_directed(np.column_stack([values, subtotal]).round(), structure="graph")
    assert has_note(result, "5 is collinear with 0, 1, 2, 3, as a total")
    assert not len(result.edges)


def test_drop_collinear_processes_strongly_coupled_tree_drops_nothing():
    system = generate_seeded_system(1, 0, 50, coupling=(1.2, 1.8))
    values = simulate_system(system, 1, 1000, 0)[0].T.astype(float)
    series = TimeSeries(tuple(range(50)), values, np.arange(1000))
    series = series.standardize_processes()
    remaining_series, _, _ = drop_collinear_processes(series, series)
    assert remaining_series.names == series.names


@pytest.mark.parametrize("scale", [1, 1e200])
def test_learn_directed_lag_difference_and_sum_of_source_keep_its_edge(rng, scale):
    table = pd.DataFrame(scale * simulate_ar1(rng, (1000, 3), 0.5), columns=list("abc"))
    table["b"] += 0.8 * table["a"].shift(2)
    table = table.assign(
        lag=2 * table["a"].shift(), change=table["a"].diff(), total=table["c"].cumsum()
    )
    result = ht.learn_directed(table.iloc[:, ::-1], max_lag=3)
    assert get_observed_edges(result, min_lag=0) == {("a", "b"), ("a", "lag")}
    assert has_note(result, "'total' is the cumulative sum of 'c'")
    assert result.coefficients.query("target == 'lag'")["coefficient"].item() == pytest.approx(2)
