"""The stage that learns a tree for each rolling window."""

import numpy as np
import pandas as pd
import pytest
from brute_force import to_edge_set
from directed_helpers import simulate_linear_system
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.output.plots.windows_chart import plot_windows
from hiddentree.study.stages.windows import learn_windows


def compute_window_summary(
    source_path, output_directory, window_size, window_step, directed=False, shuffles=0, **options
):
    """Run `learn_windows` on ``source_path`` with the fit's ``options``, and return its summary."""
    tree_path = output_directory / "tree.json"
    stems = "edges", "summary", "baseline", "changes"
    output_paths = [output_directory / f"{stem}.csv" for stem in stems]
    (ht.learn_directed if directed else ht.learn)(source_path, **options).save(tree_path)
    settings = options | {
        "windows": {"size": window_size, "step": window_step, "shuffles": shuffles}
    }
    learn_windows(settings, *output_paths, tree_path, source_path)
    return pd.read_csv(output_directory / "summary.csv")


def test_learn_windows_structural_break_changes_strength_and_survival(tmp_path):
    shapes = [("chain", 5, 0.5), ("chain", 5, 0.5), ("star", 5, 0.8)]
    segments = [ht.simulate(ht.shape(*shape), 2000, seed=seed) for seed, shape in enumerate(shapes)]
    pd.concat(segments).add_prefix("q").to_csv(tmp_path / "rows.csv", index=False)
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 2000, 2000)
    assert summary["mean_strength"].tolist() == pytest.approx([0.5, 0.5, 0.8], abs=0.03)
    assert summary["survival"][1:].tolist() == [1, 0.25]
    assert summary["end"].tolist() == [1999, 3999, 5999]
    with pytest.raises(ht.InputError, match="too few for two windows"):
        compute_window_summary(tmp_path / "rows.csv", tmp_path, 4000, 4000)


def test_learn_windows_hidden_node_does_not_change_the_mean_strength(tmp_path):
    """Adjacent columns correlate by 0.64 in both halves: through a hidden node, then in a chain."""
    star_rows = ht.simulate(ht.shape("star", 6, 0.8), 4000).iloc[:, 1:].set_axis(range(5), axis=1)
    chain_rows = ht.simulate(ht.shape("chain", 5, 0.64), 4000, seed=1)
    pd.concat([star_rows, chain_rows]).add_prefix("q").to_csv(tmp_path / "rows.csv", index=False)
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 4000, 4000, method="latent")
    assert pd.read_csv(tmp_path / "edges.csv").groupby("window").size().tolist() == [5, 4]
    assert summary["mean_strength"].tolist() == pytest.approx([0.64, 0.64], abs=0.02)


@pytest.mark.parametrize("model", ["auto", "gaussian"])
def test_learn_windows_missing_columns_have_no_edges(model, tmp_path):
    rows = ht.simulate(ht.shape("chain", 4, 0.8), 1600, model="gaussian").add_prefix("q")
    rows.iloc[400:800, 3] = rows.iloc[800:1200] = np.nan
    rows.insert(0, "Date", pd.date_range("2020-01-01", periods=1600))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 400, 400, model=model)
    assert summary["edges"].fillna(0).tolist() == [3, 2, 0, 3]
    assert summary["survival"][2:].isna().all()
    assert summary["mean_strength"].dropna().tolist() == pytest.approx([0.8] * 3, abs=0.04)


def test_learn_windows_equity_returns_have_peak_strength_in_2020_and_2008_or_2009(tmp_path):
    summary = compute_window_summary(
        REPOSITORY_ROOT / "data/equities.csv", tmp_path, 126, 63, transform="returns"
    )
    peak_strength_by_year = summary.groupby(summary["end"].str[:4])["mean_strength"].max()
    strongest_years = set(peak_strength_by_year.nlargest(5).index)
    assert "2020" in strongest_years
    assert {"2008", "2009"} & strongest_years
    changes = read_window_tests(tmp_path)[1].query("p_value <= 0.05")
    increases = changes.query("correlation_inside > correlation_outside")
    assert increases["start"].between("2007", "2009").mean() > 0.5


def test_learn_windows_with_partial_user_kinds_preserves_the_inferred_kinds(tmp_path):
    """Column q2 is nominal, but has only two categories in the first window."""
    rows = ht.simulate(ht.shape("chain", 3, 0.8), 1200, model="gaussian").add_prefix("q")
    rows["q0"] = np.digitize(rows["q0"], [-1, 0, 1])
    rows["q2"] = np.where(rows["q2"] > 0, "oak", "elm")
    rows.loc[600::4, "q2"] = "fir"
    rows.to_csv(tmp_path / "rows.csv", index=False)
    inferred_kinds_summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 600, 600)
    user_kinds_summary = compute_window_summary(
        tmp_path / "rows.csv", tmp_path, 600, 600, kinds={"q0": "ordinal"}
    )
    pd.testing.assert_frame_equal(user_kinds_summary, inferred_kinds_summary)


@pytest.mark.parametrize(("structure", "expected_count"), [("graph", 5), ("tree", 4)])
def test_learn_windows_given_a_covariate_finds_the_remaining_edges(
    structure, expected_count, tmp_path
):
    """The columns form a cycle of five, and all depend on the site."""
    rng = np.random.default_rng(0)
    precision = np.eye(5) - 0.4 * (np.roll(np.eye(5), 1, 0) + np.roll(np.eye(5), -1, 0))
    sites = rng.choice(["north", "south"], 2000)
    values = rng.multivariate_normal(np.zeros(5), np.linalg.inv(precision), 2000)
    rows = pd.DataFrame(values + 2 * (sites == "north")[:, None]).add_prefix("q")
    rows.assign(site=sites).to_csv(tmp_path / "rows.csv", index=False)
    options = {"structure": structure, "given": "site"}
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 1000, 1000, **options)
    assert summary["edges"].tolist() == [expected_count] * 2
    cycle = [(f"q{node}", f"q{(node + 1) % 5}") for node in range(5)]
    assert to_edge_set(pd.read_csv(tmp_path / "edges.csv")) <= to_edge_set(cycle)


def test_plot_windows_without_any_edge_says_so():
    summary = pd.DataFrame({"start": [0, 50], "end": [49, 99]})
    summary = summary.assign(mean_strength=np.nan, survival=np.nan)
    figure = plot_windows(summary, pd.DataFrame({"shuffled_survival": [np.nan]}), pd.DataFrame())
    assert [text.get_text() for axes in figure.axes for text in axes.texts] == ["no edges"] * 2


def test_learn_windows_directed_edge_that_reverses_does_not_survive(tmp_path):
    table = simulate_linear_system([(0, 1, 1, 0.8)], 1200)
    table.iloc[600:] = table.iloc[600:, ::-1].to_numpy()
    table.insert(0, "empty_at_first", np.random.default_rng(1).normal(size=1200))
    table.iloc[:300, 0] = np.nan
    table.set_axis(pd.date_range("2020", periods=1200, name="date")).to_csv(tmp_path / "rows.csv")
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 300, 300, directed=True)
    assert pd.read_csv(tmp_path / "edges.csv")["source"].tolist() == ["x0", "x0", "x1", "x1"]
    assert summary["survival"][1:].tolist() == [1, 0, 1]
    assert summary["start"][1] == "2020-10-27"
    changes = read_window_tests(tmp_path)[1].query("p_value <= 0.05").sort_values("source")
    assert changes["source"].tolist() == ["x0", "x1"]
    assert changes["start"].eq("2021-08-23").all()
    assert changes["measured_on"].str.startswith("lag 1").all()


@pytest.mark.parametrize("time_names", [["year"], ["day", "beep"]])
def test_learn_windows_directed_panel_is_cut_by_time(time_names, tmp_path):
    """Each of 20 subjects has 60 steps, in the last 30 of which x0 drives x1."""
    values = np.random.default_rng(0).normal(size=(20, 60, 2))
    values[:, 30:, 1] += values[:, 29:-1, 0]
    times = [range(1961, 2021)] if time_names == ["year"] else [range(1, 11), range(1, 7)]
    index = pd.MultiIndex.from_product([range(20), *times], names=["id", *time_names])
    pd.DataFrame(values.reshape(-1, 2), index, ["x0", "x1"]).to_csv(tmp_path / "rows.csv")
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 600, 600, directed=True)
    assert summary["start"].tolist() == ([1961, 1991] if time_names == ["year"] else [1, 6])
    edges = pd.read_csv(tmp_path / "edges.csv")
    assert edges[["window", "source", "lag"]].values.tolist() == [[1, "x0", 1]]
    with pytest.raises(ht.InputError, match=r"50 rows, counted over all units.* too short"):
        compute_window_summary(tmp_path / "rows.csv", tmp_path, 50, 600, directed=True)


def read_window_tests(directory):
    """Return the row of baseline.csv in ``directory``, and changes.csv."""
    return pd.read_csv(directory / "baseline.csv").iloc[0], pd.read_csv(directory / "changes.csv")


def test_learn_windows_new_tree_in_each_window_is_a_significant_change(tmp_path):
    """The neighbor of z alternates between x and y. Over all rows, the effects of x cancel."""
    x, y_noise, z_noise = np.random.default_rng(0).normal(size=(3, 2000))
    y = x + y_noise
    slopes = np.array([8, 0, -8, 0])[np.arange(2000) // 200 % 4]
    rows = pd.DataFrame({"x": x, "y": y, "z": y + z_noise + slopes * (x - y / 2)})
    rows.to_csv(tmp_path / "rows.csv", index=False)
    summary = compute_window_summary(tmp_path / "rows.csv", tmp_path, 200, 200, shuffles=2)
    baseline, changes = read_window_tests(tmp_path)
    assert baseline["survival"] == 0.5
    assert summary["shuffled_survival"].min() > 0.8
    assert baseline["p_value"] < 0.05
    assert "The dependence changed" in baseline["description"]
    assert "z" in changes.loc[0, ["source", "target"]].tolist()


@pytest.mark.parametrize("kind", ["continuous", "nominal", "autocorrelated"])
def test_learn_windows_one_break_lists_the_gained_and_the_lost_edge(kind, tmp_path):
    """The chain q0 - q1 - q2 becomes q1 - q0 - q2, so q0 and q1 keep their correlation."""
    rows = ht.simulate(ht.shape("chain", 3, 0.7), 2400, model="gaussian").add_prefix("q")
    rows.iloc[1000:, :2] = rows.iloc[1000:, [1, 0]].to_numpy()
    if kind == "nominal":
        rows["q2"] = pd.qcut(rows["q2"], 3, labels=["fir", "oak", "elm"])
    elif kind == "autocorrelated":
        rows = rows.ewm(alpha=0.1).mean()
    rows.to_csv(tmp_path / "rows.csv", index=False)
    compute_window_summary(tmp_path / "rows.csv", tmp_path, 200, 200, transform="none")
    changes = read_window_tests(tmp_path)[1].query("p_value <= 0.05").sort_values("source")
    assert changes[["source", "target", "start", "end"]].values.tolist() == [
        ["q0", "q2", 1000, 2399],
        ["q1", "q2", 1000, 2399],
    ]
    correlations = changes[["correlation_inside", "correlation_outside"]].abs().to_numpy()
    if kind == "nominal":
        assert changes["measured_on"].isin(["q2 = fir", "q2 = elm"]).all()
        assert correlations.argmax(axis=1).tolist() == [0, 1]
    else:
        assert correlations.ravel() == pytest.approx([0.7, 0.49, 0.49, 0.7], abs=0.06)
        assert changes["measured_on"].eq("innovations").all() == (kind == "autocorrelated")


def test_learn_windows_new_level_volatility_and_missing_values_are_no_change(tmp_path):
    rows = ht.simulate(ht.shape("chain", 3, 0.7), 1200, model="gaussian").add_prefix("q")
    rows.iloc[600:] = rows.iloc[600:] * [3, 1, 2] + [1, -1, 0]
    rows.iloc[:400, 2] = np.nan
    rows.to_csv(tmp_path / "rows.csv", index=False)
    compute_window_summary(tmp_path / "rows.csv", tmp_path, 200, 200, transform="none")
    assert "No change in the dependence" in read_window_tests(tmp_path)[0]["description"]


@pytest.mark.parametrize(("design", "step"), [("series", 150), ("clusters", 300), ("panel", 300)])
def test_learn_windows_dependent_rows_survive_like_shuffled_rows(design, step, tmp_path):
    """Runs of 20 rows nearly coincide. Shuffled one by one, far more edges would survive."""
    values = ht.simulate(ht.shape("chain", 8, 0.4), 120, model="gaussian").to_numpy().repeat(20, 0)
    values += 0.1 * np.random.default_rng(0).normal(size=values.shape)
    rows = pd.DataFrame(values).add_prefix("q")
    options = {"model": "gaussian", "transform": "none"}
    if design == "clusters":
        rows["site"] = rows.index // 20
        options["cluster_column"] = "site"
    elif design == "panel":
        rows = rows.assign(firm=rows.index % 20, year=1900 + rows.index // 20)
        options |= {"cluster_column": "firm", "time_column": "year"}
    rows.to_csv(tmp_path / "rows.csv", index=False)
    compute_window_summary(tmp_path / "rows.csv", tmp_path, 300, step, shuffles=2, **options)
    baseline, _ = read_window_tests(tmp_path)
    assert baseline["shuffled_survival"] == pytest.approx(baseline["survival"], abs=0.15)
    assert not baseline["p_value"] <= 0.05  # It is NaN if the units are too few for a test.
