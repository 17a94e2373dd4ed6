"""Panels, diaries and separate windows: their layouts, fixed effects and transforms."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import hiddentree as ht
from hiddentree.directed.series_input import open_series_table, read_time_series

NAMES = ["a", "b", "c"]


def simulate_panel(unit_count, step_count, coefficient=0.6):
    """Return trials in which a drives b, and whose units' levels are correlated in all three."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(unit_count, step_count + 1, 3))
    values[:, 1:, 1] += coefficient * values[:, :-1, 0]
    return values[:, 1:] + 3 * rng.normal(size=(unit_count, 1, 1))


def to_panel_table(trials, start_years=0):
    """Return ``trials`` as a table with the columns firm and year, in random row order."""
    unit_count, step_count, _ = trials.shape
    table = pd.DataFrame(trials.reshape(-1, 3), columns=NAMES).assign(
        firm=np.repeat([f"secret{k}" for k in range(unit_count)], step_count),
        year=(1950 + np.zeros((unit_count, 1), int) + start_years + np.arange(step_count)).ravel(),
    )
    return table.sample(frac=1, random_state=0)


def list_edges(result):
    """Return the source, target and lag of each edge of ``result``."""
    return result.edges[["source", "target", "lag"]].values.tolist()


def test_learn_directed_unbalanced_panel_with_levels_finds_edge_and_saves_no_id(tmp_path):
    table = to_panel_table(simulate_panel(20, 25))[30:]
    table["region"] = "region " + table["firm"].str[-1].map(lambda digit: "xyz"[int(digit) % 3])
    result = ht.learn_directed(table, bootstrap=2)
    assert list_edges(result) == [["a", "b", 1]]
    assert result.edges["support"].tolist() == [1]
    assert "The own level of each of 20 units was removed." in result.notes
    result.save(tmp_path / "tree.json")
    assert "secret" not in (tmp_path / "tree.json").read_text()


def test_learn_directed_staggered_entry_removes_calendar_effects():
    start_years = np.arange(30)[:, None]
    years = start_years + np.arange(15)
    shocks = 3 * np.random.default_rng(1).normal(size=50)
    trials = simulate_panel(30, 15) + np.stack([shocks[years - lag] for lag in (0, 0, 1)], axis=2)
    table = to_panel_table(trials, start_years).rename(columns={"firm": "x", "year": "y"})
    result = ht.learn_directed(table, cluster_column="x", time_column="y")
    assert list_edges(result) == [["a", "b", 1]]


@pytest.mark.parametrize("options", [{}, {"time_column": ["day", "beep"]}])
def test_read_time_series_diary_has_a_trial_for_each_day(options):
    persons, days, beeps = np.indices((3, 10, 4)).reshape(3, -1)
    values = np.random.default_rng(0).normal(size=120)
    table = pd.DataFrame({"id": persons, "day": days, "beep": beeps, "mood": values})
    shuffled_table = table.drop(index=5).sample(frac=1, random_state=0)
    series = read_time_series(open_series_table(shuffled_table, **options))
    values[5] = np.nan
    assert np.array_equal(series.values, [values], equal_nan=True)
    assert series.step_indices.tolist() == beeps.tolist()
    assert series.panel_layout.unit_indices.tolist() == persons.tolist()


def test_read_time_series_shared_irregular_schedule_makes_missed_visit_missing():
    table = pd.DataFrame({"id": np.arange(60) // 6, "day": [0, 1, 3, 7, 30, 100] * 10})
    table["dose"] = np.random.default_rng(0).normal(size=60)
    (values,) = read_time_series(table.drop(index=8)).values
    assert np.flatnonzero(np.isnan(values)).tolist() == [8]


def test_read_time_series_transform_spans_no_unit_or_gap():
    trials = simulate_panel(6, 10)
    table = to_panel_table(trials).drop(index=4)
    series = read_time_series(open_series_table(table, transform="difference"))
    trials[0, 4] = np.nan
    assert np.array_equal(series.values.T, np.diff(trials, axis=1).reshape(-1, 3), equal_nan=True)
    assert series.step_indices.tolist() == [*range(9)] * 6


def test_learn_directed_repeated_time_in_a_unit_raises_without_its_id():
    table = to_panel_table(simulate_panel(6, 20))
    with pytest.raises(ht.InputError, match=r"^year \d+ occurs more than once in one cluster"):
        ht.learn_directed(pd.concat([table, table[:1]]), cluster_column="firm", time_column="year")


def test_learn_directed_unit_root_has_note_unless_transformed():
    walks = simulate_panel(1, 400)[0]
    walks = (walks - walks.mean(axis=0)).cumsum(axis=0)
    assert any("unit root" in note for note in ht.learn_directed(walks).notes)
    result = ht.learn_directed(walks, names=NAMES, transform="difference")
    assert list_edges(result) == [["a", "b", 1]]
    assert not any("unit root" in note for note in result.notes)


def test_learn_directed_two_recordings_keep_their_steps_and_lose_their_cycles():
    phases = np.arange(300)[:, None] - [0, 0, 2]
    cycles = np.array([2 * np.sin(2 * np.pi * phases / period) for period in (7, 12)])
    result = ht.learn_directed(list(simulate_panel(2, 300) + cycles), names=NAMES)
    assert list_edges(result) == [["a", "b", 1]]
    assert sum("Seasonal cycles" in note for note in result.notes) == 2
    assert not any("mean of the units" in note for note in result.notes)


def test_learn_directed_noisy_transients_are_not_taken_for_levels():
    rng = np.random.default_rng(0)
    trials = 4 * rng.normal(size=(100, 1, 2)) * 0.7 ** np.arange(20)[:, None]
    notes = ht.learn_directed(trials + rng.normal(size=trials.shape), structure="graph").notes
    assert not any("own level" in note for note in notes)


@pytest.mark.parametrize(("start_std", "has_levels"), [(0, False), (30, True)])
def test_learn_directed_random_walks_lose_levels_only_if_they_start_apart(start_std, has_levels):
    rng = np.random.default_rng(0)
    walks = start_std * rng.normal(size=(30, 1, 2)) + rng.normal(size=(30, 20, 2)).cumsum(axis=1)
    notes = ht.learn_directed(walks, structure="graph").notes
    assert any("own level" in note for note in notes) == has_levels


def test_learn_directed_units_of_two_steps_warn_of_their_levels():
    notes = ht.learn_directed(simulate_panel(100, 2)).notes
    assert any("level cannot be separated" in note for note in notes)


def test_scores_one_unit_of_a_fitted_panel_has_a_row_for_each_time():
    table = to_panel_table(simulate_panel(6, 20))
    result, rows = ht.learn_directed(table), table[table["firm"] == "secret2"]
    assert result.scores(rows).index.equals(rows.sort_values("year").index)
    scores = result.scores(rows.set_axis([0] * len(rows)))  # Repeated labels identify no row.
    assert scores.index.tolist() == [("secret2", year) for year in range(1950, 1970)]


def simulate_short_units():
    """Return 400 units of 8 steps with levels, correlated innovations and no lagged edge."""
    noise = np.random.default_rng(0).normal(size=(400, 40, 2)) @ [[1, 0.7], [0, 0.7]]
    processes = [noise[:, 1:, 0], lfilter([1], [1, -0.8], noise[:, 1:, 1])]
    return 3 * noise[:, :1] + np.stack(processes, axis=2)[:, -8:]


def test_learn_directed_short_units_have_only_the_contemporaneous_edge():
    edges = ht.learn_directed(simulate_short_units(), structure="graph").edges
    assert edges["lag"].tolist() == [0]


def test_directed_information_test_short_units_have_no_demeaning_bias():
    trials = simulate_short_units()
    assert ht.directed_information_test(trials, 0, 1).p_value > 0.01
    assert ht.directed_information_test(trials, 1, 0).p_value > 0.01
    trials[:, 1:, 1] += 0.3 * trials[:, :-1, 0]
    assert ht.directed_information_test(trials, 0, 1).p_value < 1e-4
