"""The hidden trajectories, coefficients and pair scores of a directed result."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from directed_helpers import simulate_linear_system
from nuisance_effects import simulate_ar1
from pandas.testing import assert_frame_equal

import hiddentree as ht

STAR_EDGES = [(0, 1, 1, 1.0), (0, 2, 2, -1.2), (0, 3, 1, 0.9), (0, 4, 3, 1.1)]
STEP_COUNT = 1500
CYCLE = 4 * np.sin(2 * np.pi * np.arange(STEP_COUNT) / 7)


@pytest.fixture(scope="module")
def star():
    """A hidden driver, its four children indexed by date, and their fit."""
    table = simulate_linear_system(STAR_EDGES, STEP_COUNT)
    table.index = pd.date_range("2020-01-01", periods=STEP_COUNT)
    driver = table.pop("x0")
    return driver, table, ht.learn_directed(table, structure="tree")


def condition_star_driver(children):
    """Return the true model's posterior mean of the driver, from the dense joint covariance."""
    length = len(children) + 30  # The first 30 steps are a burn-in.
    impulse_responses = np.linalg.inv(np.eye(length) - 0.3 * np.eye(length, k=-1))
    gains = [b * impulse_responses @ np.eye(length, k=-lag) for _, _, lag, b in STAR_EDGES]
    loadings = np.vstack([gain[30:] for gain in gains])
    process_covariance = impulse_responses @ impulse_responses.T
    noise_covariance = np.kron(np.eye(4), process_covariance[30:, 30:])
    covariance = loadings @ process_covariance @ loadings.T + noise_covariance
    values = children.to_numpy().T.ravel()
    mask = np.isfinite(values)
    weights = np.linalg.solve(covariance[np.ix_(mask, mask)], values[mask])
    return (process_covariance @ loadings[mask].T @ weights)[30:] / process_covariance[
        -1, -1
    ] ** 0.5


def test_scores_fitted_data_follows_the_driver_in_sign_and_timing(star):
    driver, table, result = star
    scores = result.scores(table)
    assert scores.columns.tolist() == result.hidden == ["H1"]
    assert scores.index.tolist() == table.index.tolist()
    assert scores["H1"].corr(driver) > 0.9


@pytest.mark.parametrize("step_count", [10, 80])
def test_scores_new_data_with_missing_values_matches_gaussian_conditioning(star, step_count):
    table = simulate_linear_system(STAR_EDGES, 200, seed=1, hidden_nodes=[0])[-step_count:]
    table = table.mask(np.random.default_rng(0).random(table.shape) < 0.2)
    table.iloc[4] = np.nan
    scores = star[2].scores(table[table.columns[::-1]])
    assert scores.index.tolist() == table.index.tolist()
    np.testing.assert_allclose(scores["H1"], condition_star_driver(table), atol=0.25)


@pytest.mark.parametrize("kind", ["time zone", "text", "date column"])
def test_scores_reversed_frame_joins_on_its_own_labels(star, kind):
    driver, table, result = star
    table = table.assign(driver=driver)
    labelled = {
        "time zone": table.tz_localize("America/New_York").rename_axis("hour"),
        "text": table.set_axis(table.index.strftime("%Y-%m-%d")),
        "date column": table.reset_index(names="Date"),
    }[kind][::-1]
    scores = result.scores(labelled.drop(columns="driver"))
    assert scores.index.equals(labelled.index[::-1])
    assert scores.index.name == labelled.index.name
    assert labelled.join(scores)["H1"].corr(labelled["driver"]) > 0.9


def test_scores_trials_are_indexed_by_trial_and_step(star):
    driver, table, result = star
    scores = result.scores(table.to_numpy().reshape(30, 50, 4))
    assert scores.index.tolist() == list(np.ndindex(30, 50))
    assert np.corrcoef(scores["H1"], driver)[0, 1] > 0.85


@pytest.mark.parametrize("is_in_driver", [True, False])
def test_scores_cycle_is_retained_only_if_the_driver_explains_it(is_in_driver):
    rng = np.random.default_rng(0)
    driver = simulate_ar1(rng, STEP_COUNT, 0.7) + is_in_driver * CYCLE
    # The noise is added to the driver, which is then no input to the children's autoregressions.
    children = np.outer(np.roll(driver, 1), [1, -1, 0.8, 1.2])
    children += 0.6 * simulate_ar1(rng, children.shape, 0.4) + (not is_in_driver) * CYCLE[:, None]
    scores = ht.learn_directed(children, structure="tree").scores(children)
    assert abs(np.corrcoef(scores["H1"], driver)[0, 1]) > 0.95


def test_scores_hidden_child_of_hidden_process_follows_both():
    edges = [(0, node, 1, 0.9) for node in (1, 2, 3, 4)] + [
        (1, node, 1, -0.9) for node in (5, 6, 7)
    ]
    table = simulate_linear_system(edges, 3000)
    hidden_table = table[["x0", "x1"]]
    table = table.drop(columns=hidden_table.columns)
    scores = ht.learn_directed(table, structure="tree").scores(table)
    correlations = np.corrcoef(hidden_table.T, scores.T)[:2, 2:]
    assert (abs(correlations).max(axis=1) > 0.88).all()


def test_scores_transform_and_skipped_date_labels_each_change_by_its_later_row(star):
    driver, table, _ = star
    levels = table.cumsum().drop(table.index[100])
    names = ["a", "b", "c", "d"]
    result = ht.learn_directed(levels, structure="tree", transform="difference", names=names)
    scores = result.scores(levels)
    assert scores.index.tolist() == levels.index[1:].tolist()
    assert scores["H1"].corr(driver) > 0.9


def test_scores_absent_process_raises(star):
    _, table, result = star
    for data in table.drop(columns="x2"), table.to_numpy()[:, :3]:
        with pytest.raises(ht.InputError, match="must have the 4 fitted processes"):
            result.scores(data)


def test_coefficients_hidden_source_are_per_standard_deviation_with_no_bounds(star):
    coefficients = star[2].coefficients
    expected = [b / np.sqrt(1 - 0.3**2) for *_, b in STAR_EDGES]
    assert coefficients["lag"].tolist() == [lag for _, _, lag, _ in STAR_EDGES]
    np.testing.assert_allclose(coefficients["coefficient"], expected, atol=0.1)
    assert coefficients[["lower", "upper"]].isna().all(axis=None)


def test_coefficients_rescaled_processes_match_least_squares_in_their_units():
    table = simulate_linear_system([(0, 1, 2, -0.5)], STEP_COUNT) * [100, 0.1] + 7
    result = ht.learn_directed(table.assign(copy=-3 * table["x1"], constant=1), structure="graph")
    rows = result.coefficients.set_index(["source", "target", "lag"])
    source, target = table.to_numpy().T
    design = np.column_stack([source[:-2], source[1:-1], target[1:-1], np.ones(STEP_COUNT - 2)])
    expected, (rss,), *_ = np.linalg.lstsq(design, target[2:])
    standard_error = np.sqrt(rss / STEP_COUNT * np.linalg.inv(design.T @ design)[0, 0])
    coefficient, lower, upper = rows.loc["x0", "x1", 2]
    assert rows.index.tolist() == [("x0", "x1", 1), ("x0", "x1", 2), ("x1", "copy", 0)]
    assert coefficient == pytest.approx(expected[0], abs=standard_error / 2)
    assert upper - lower == pytest.approx(2 * 1.96 * standard_error, rel=0.25)
    assert rows.loc["x1", "copy", 0].tolist() == pytest.approx([-3] * 3)
    assert result.scores(table).shape == (STEP_COUNT, 0)


def test_coefficients_profile_of_the_target_alone_does_not_attenuate_the_slope(rng):
    source, noise = rng.normal(size=(2, 1000))
    target = np.roll(source, 1) + noise + np.tile(5 * rng.normal(size=200), 5)
    result = ht.learn_directed(np.column_stack([source, target]))
    row = result.coefficients.query("source == 0 and lag == 1").iloc[0]
    assert 0.85 < row["lower"] < 1 < row["upper"] < 1.15


def test_coefficients_heteroskedastic_contemporaneous_edge_has_the_sandwich_width():
    rng = np.random.default_rng(0)
    source = rng.normal(size=4000)
    table = np.column_stack([source, source + 0.5 * abs(source) * rng.normal(size=4000)])
    row = ht.learn_directed(table, structure="graph").coefficients.query("lag == 0").iloc[0]
    regressor, response = table.T[[int(row["source"]), int(row["target"])]]
    slope = regressor @ response / (regressor @ regressor)
    standard_error = np.linalg.norm(regressor * (response - slope * regressor)) / (
        regressor @ regressor
    )
    assert row["coefficient"] == pytest.approx(slope, abs=standard_error / 2)
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.96 * standard_error, rel=0.2)


def test_coefficients_units_with_their_own_slopes_are_clustered():
    rng = np.random.default_rng(0)
    slopes = rng.normal(0.5, 0.5, (40, 1))
    source, noise = rng.normal(size=(2, 40, 60))
    trials = np.stack([source, slopes * np.roll(source, 1, axis=1) + noise], axis=2)
    coefficients = ht.learn_directed(trials, structure="graph").coefficients
    row = coefficients.query("source == 0 and lag == 1").iloc[0]
    standard_error = np.sqrt(slopes.var() / 40 + 1 / source.size)  # Four times that of one slope.
    assert row["upper"] - row["lower"] == pytest.approx(2 * 1.96 * standard_error, rel=0.25)


def test_coefficients_sparse_events_are_the_probability_of_a_response():
    rng = np.random.default_rng(0)
    times = rng.integers(10**6, size=3000)
    events = pd.DataFrame(
        {"time": np.append(times, times[:1000] + 2), "unit": ["a"] * 3000 + ["b"] * 1000}
    )
    result = ht.learn_directed(events, bin=1, max_lag=3)
    row = result.coefficients.query("source == 'a' and lag == 2").iloc[0]
    assert 0.3 < row["lower"] < 1 / 3 < row["upper"] < 0.37
    assert result.pair_scores.loc["a", "b"] > 5 * result.pair_scores.loc["b", "a"]


@pytest.mark.parametrize(
    "learn",
    [ht.learn_directed, ht.directed_graph, lambda data: ht.learn_directed(data, hidden=False)],
)
def test_pair_scores_single_edge_ranks_first_and_excluded_process_is_zero(learn):
    table = simulate_linear_system([(0, 2, 2, 0.5)], 500)[["x2", "x1", "x0"]]
    table.insert(1, "constant", 1)
    scores = learn(table).pair_scores
    assert scores.index.tolist() == scores.columns.tolist() == table.columns.tolist()
    assert scores.stack().nlargest(2).gt(5).tolist() == [True, False]
    assert scores.stack().idxmax() == ("x0", "x2")
    assert not np.any([scores["constant"], scores.loc["constant"], np.diag(scores)])


def test_load_directed_result_has_the_same_estimates(star, tmp_path):
    _, table, result = star
    result.save(tmp_path / "tree.json")
    for restored in ht.load(tmp_path / "tree.json"), pickle.loads(pickle.dumps(result)):
        assert_frame_equal(restored.coefficients, result.coefficients)
        assert_frame_equal(restored.pair_scores, result.pair_scores)
        assert_frame_equal(restored.scores(table[:60]), result.scores(table[:60]))


def test_load_tree_without_estimates_raises_for_each_of_them(star, tmp_path):
    _, table, result = star
    path = tmp_path / "tree.json"
    result.save(path)
    document = json.loads(path.read_text())
    del document["dynamics"], document["pair_scores"]
    path.write_text(json.dumps(document))
    for name in "coefficients", "pair_scores", "scores":
        with pytest.raises(ht.InputError, match=f"has no {name}, since it was saved by an earlier"):
            getattr(ht.load(path), name)(table)


@pytest.mark.parametrize(
    ("key", "value"), [("terms", [[0, 9, 1]]), ("scales", [1.0]), ("season", "often")]
)
def test_load_damaged_hidden_model_raises(star, tmp_path, key, value):
    path = tmp_path / "tree.json"
    star[2].save(path)
    document = json.loads(path.read_text())
    document["dynamics"]["hidden_model"][key] = value
    path.write_text(json.dumps(document))
    with pytest.raises(ht.InputError, match=f"damaged.*{key}"):
        ht.load(path)


def test_pair_scores_binary_tree_without_lagged_effect_are_small(rng):
    common, first, second = rng.normal(size=(3, 5000))
    first[1:] += 0.2 * first[:-1]
    second[1:] += 0.2 * second[:-1]
    series = np.column_stack([common + first, common + second]) > 0
    assert ht.learn_directed(series, structure="tree").pair_scores.to_numpy().max() < 6
