"""The command ``hiddentree learn``."""

import csv
import html
import io
import shlex
import xml.etree.ElementTree as ET
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from browser import open_page
from brute_force import to_edge_set
from directed_helpers import simulate_linear_system

import hiddentree as ht
from hiddentree.output.plots.rendering import render_figure
from hiddentree.study.dataset_fit import fit_dataset

EQUITIES_PATH = str(Path(__file__).parents[2] / "data" / "equities.csv")
SECTOR_PAIRS = [("XOM", "CVX"), ("JPM", "BAC"), ("KO", "PEP"), ("MRK", "PFE"), ("AAPL", "MSFT")]
SPECIAL_NAMES = ["<b>", "=1+1", "$x_1$", "a b;c", "NA", "007", "Größe", "</svg><script>"]


def parse_edge_table(csv_text):
    """Return the edges in ``csv_text``, with node names as strings."""
    return pd.read_csv(
        io.StringIO(csv_text), dtype={"source": str, "target": str}, keep_default_na=False
    )


def test_learn_on_equities_ranks_within_sector_edges_first(run_command):
    result = run_command("learn", EQUITIES_PATH, "--transform", "trend")
    assert result.exit_status == 0
    assert to_edge_set(parse_edge_table(result.stdout)[:5]) == to_edge_set(SECTOR_PAIRS)
    assert "Unchanged closes count as down: 457" in result.stderr
    verdict = str(ht.learn(EQUITIES_PATH, transform="trend", check=True).verdict)
    findings, _, options = verdict.partition("fit it with ")
    assert options.startswith("method='latent'.\n")
    assert f"{findings}fit it with --method latent." in result.stderr
    assert "method='latent'" not in result.stderr
    assert "--factor-count" not in result.stderr  # The advised command has no default.


def test_learn_rejected_tree_advises_a_quoted_command_that_fits_the_better_model(run_command):
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 10)) + rng.normal(size=(500, 10))
    path = "Bo's $rows; 2.csv"
    pd.DataFrame(rows).add_prefix("x ").to_csv(path, index=False)
    flags = "--forbidden", "x 1", "x 2", "--noise", "x 3=0.1", "--model", "gaussian"
    result = run_command("learn", path, *flags, "--bootstrap", 20, "--out", "my fit")
    page = html.unescape(Path("my fit/tree.html").read_text(encoding="utf-8"))
    command = result.stderr.partition("Next: ")[2].splitlines()[1].strip()
    assert "fit it with --factor-count 2." in result.stderr
    assert "fit it with --factor-count 2." in page and command in page
    options = ht.load("my fit/tree.json").provenance["options"]
    assert run_command(*shlex.split(command)[1:], "--bootstrap", 0).exit_status == 0
    expected_options = options | {"factor_count": 2, "bootstrap": 0}
    assert ht.load("my fit/tree.json").provenance["options"] == expected_options


def test_learn_with_hidden_nodes_writes_scores_and_groups(run_command):
    flags = "--transform", "returns", "--method", "latent", "--groups", 5, "--out", "fit"
    run_command("learn", EQUITIES_PATH, *flags)
    scores = pd.read_csv("fit/scores.csv")
    assert scores["date"][0] == "2003-01-03" and len(scores) == 5032
    expected_scores = ht.load("fit/tree.json").scores(EQUITIES_PATH)
    assert scores.iloc[:, 1:].to_numpy() == pytest.approx(expected_scores.to_numpy())
    groups = pd.read_csv("fit/groups.csv")
    assert set(groups.groupby("group")["column"].apply(frozenset)) == to_edge_set(SECTOR_PAIRS)


def test_learn_with_a_factor_writes_loadings_and_scores_of_the_market(run_command):
    flags = "--transform", "returns", "--factor-count", 1, "--out", "fit"
    result = run_command("learn", EQUITIES_PATH, *flags)
    assert to_edge_set(parse_edge_table(result.stdout)[:5]) == to_edge_set(SECTOR_PAIRS)
    returns = np.log(pd.read_csv(EQUITIES_PATH, index_col=0)).diff().dropna()
    loadings = pd.read_csv("fit/loadings.csv", index_col="column")
    assert loadings.index.tolist() == list(returns) and loadings["F1"].between(0.4, 0.8).all()
    scores = pd.read_csv("fit/scores.csv", index_col="date")
    assert scores["F1"].corr(returns.mean(axis=1), method="spearman") > 0.9
    assert 'id="loadings"' in Path("fit/tree.html").read_text(encoding="utf-8")
    assert Path("fit/loadings.png").is_file()


def test_learn_given_an_index_and_a_category_transforms_only_the_index(run_command):
    rng = np.random.default_rng(0)
    is_storm = rng.random(600) < 0.5
    returns = pd.DataFrame(rng.normal(size=(600, 4)), columns=["a", "b", "c", "market"])
    returns["b"] += returns["a"]
    returns[["a", "b", "c"]] += (returns["market"] + 2 * is_storm - 1).to_numpy()[:, None]
    prices = np.exp(returns.cumsum() / 100).assign(regime=np.where(is_storm, "storm", "calm"))
    prices.to_csv("prices.csv", index=False)
    flags = "--transform=returns", "--structure=graph", "--given=market", "--given=regime"
    columns = (f"--columns={name}" for name in "abc")
    result = run_command("learn", "prices.csv", *flags, *columns, "--imputations=1", "--out=fit")
    assert to_edge_set(parse_edge_table(result.stdout)) == to_edge_set([("a", "b")])
    completed_rows = pd.read_csv("fit/imputations.csv")
    assert completed_rows["regime"].tolist() == prices["regime"][1:].tolist()
    assert completed_rows["market"].tolist() == pytest.approx(list(returns["market"][1:] / 100))
    assert ht.load("fit/tree.json").impute(prices)["regime"].tolist() == list(prices["regime"][1:])


@pytest.mark.parametrize(
    ("flags", "expected_structure"),
    [([], "tree"), (["--directed"], "auto"), (["--directed", "--structure=tree"], "tree")],
)
def test_learn_structure_flag_defaults_to_that_of_the_fit(
    run_command, monkeypatch, flags, expected_structure
):
    results = []
    monkeypatch.setattr(
        "hiddentree.cli.learn.fit_dataset",
        lambda *arguments: results.append(fit_dataset(*arguments)) or results[0],
    )
    ht.simulate(ht.shape("chain", 3), 200, model="gaussian").add_prefix("x").to_csv("rows.csv")
    run_command("learn", "rows.csv", *flags)
    assert results[0].provenance["options"]["structure"] == expected_structure


def test_learn_with_imputations_writes_copies_that_vary_with_the_parameters(run_command):
    table = ht.simulate(ht.shape("chain", 3, 0.3), 400, model="gaussian").add_prefix("x").round(3)
    table.loc[40:, "x0"] = np.nan
    table.insert(0, "id", [f"=person{index}" for index in range(400)])
    table.to_csv("table.csv", index=False)
    run_command("learn", "table.csv", "--model", "gaussian", "--imputations", 20, "--out", "fit")
    copies = pd.read_csv("fit/imputations.csv")
    assert copies.columns.tolist() == ["imputation", "row", *table]
    assert copies["imputation"].tolist() == np.arange(1, 21).repeat(400).tolist()
    assert copies.notna().all(axis=None)
    expected_rows = pd.concat([table.assign(id="'" + table["id"])] * 20, ignore_index=True)
    pd.testing.assert_frame_equal(copies[list(table)].mask(expected_rows.isna()), expected_rows)
    # The mean of 40 values has a standard error of 0.16. One fit's copies would vary by only 0.05.
    assert 0.1 < copies.groupby("imputation")["x0"].mean().std() < 0.25


def test_learn_with_imputations_keeps_the_columns_of_the_sampling_design(run_command):
    table = ht.simulate(ht.shape("chain", 3), 200).add_prefix("x").mask(np.eye(200, 3, dtype=bool))
    table = table.assign(ward=np.arange(200) // 4, w=np.arange(200) % 3)
    table.to_csv("table.csv", index=False)
    flags = "--cluster-column", "ward", "--weights", "w", "--imputations", 1, "--out", "fit"
    run_command("learn", "table.csv", *flags)
    completed_table = pd.read_csv("fit/imputations.csv")
    assert completed_table.notna().all(axis=None)
    assert completed_table[["ward", "w"]].equals(table[["ward", "w"]])


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        ([], "needs --out"),
        (["--out", "fit", "--counts", "n"], "cannot be combined with counts"),
        (["--out", "fit", "--directed"], "does not apply to directed trees"),
    ],
)
def test_learn_imputations_with_conflicting_flags_fails(run_command, flags, expected_message):
    result = run_command("learn", EQUITIES_PATH, "--imputations", 2, *flags)
    assert expected_message in result.exit_status


def test_learn_directed_on_an_event_table_recovers_the_lagged_edge(run_command):
    source_times, independent_times = np.random.default_rng(0).uniform(0, 600, (2, 3000))
    times_by_unit = {"a": source_times, "b": source_times[:900] + 0.02, "c": independent_times}
    events = [(time, unit) for unit, times in times_by_unit.items() for time in times]
    pd.DataFrame(events, columns=["time", "unit"]).to_csv("events.csv", index=False)
    arguments = "learn", "events.csv", "--directed", "--bin", 0.01
    result = run_command(*arguments, "--level", 0.001, "--bootstrap", 5, "--out", "fit")
    edges = parse_edge_table(result.stdout)
    edge_rows = edges[["source", "target", "lag", "sign", "support"]].values.tolist()
    assert edge_rows == [["a", "b", 2, 1, 1]]
    assert ht.load("fit/tree.json").edges["alternative"].equals(edges["alternative"])
    assert len(parse_edge_table(run_command(*arguments, "--forbidden", "a", "b").stdout)) == 0


def test_learn_directed_on_shuffled_trials_orients_the_edge(run_command):
    series = np.random.default_rng(0).normal(size=(200, 12, 2))
    series[:, 1:, 0] += 0.8 * series[:, :-1, 1]
    index = pd.MultiIndex.from_product([range(200), range(12)], names=["trial", "step"])
    table = pd.DataFrame(series.reshape(-1, 2), index, ["river", "rain"])
    table.sample(frac=1, random_state=0).to_csv("trials.csv")
    result = run_command("learn", "trials.csv", "--directed", "--no-hidden", "--out", "fit")
    edges = parse_edge_table(result.stdout)
    assert edges[["source", "target", "oriented"]].values.tolist() == [["rain", "river", True]]
    assert ht.load("fit/tree.json").to_networkx().has_edge("rain", "river")


def test_learn_directed_panel_writes_the_tables_of_the_library_fit(run_command):
    hub_edges = [(0, child, 1, 0.9) for child in range(1, 5)]
    changes = simulate_linear_system([*hub_edges, (4, 5, 2, 0.6)], 3000, hidden_nodes=[0])
    index = pd.MultiIndex.from_product([["01", "@x"], range(1500)], names=["herd", "lap"])
    table = changes.cumsum().set_axis(index).rename(columns={"x4": "=1+1", "x5": "source"})
    table.sample(frac=1, random_state=0).to_csv("herds.csv")
    options = {"cluster_column": "herd", "time_column": "lap", "transform": "difference"}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    assert run_command("learn", "herds.csv", "--directed", *flags, "--out=fit").exit_status == 0
    expected = ht.learn_directed("herds.csv", **options)
    coefficients = pd.read_csv("fit/coefficients.csv").set_index(["source", "target", "lag"])
    assert coefficients.at[("'=1+1", "source", 2), "coefficient"] == pytest.approx(0.6, abs=0.06)
    pair_scores = pd.read_csv("fit/pair_scores.csv", index_col=0)
    assert pair_scores.index.tolist() == ["x1", "x2", "x3", "'=1+1", "source"]
    assert pair_scores.to_numpy() == pytest.approx(expected.pair_scores.to_numpy())
    scores = pd.read_csv("fit/scores.csv", dtype={"herd": str})
    assert list(scores) == ["herd", "lap", "H1"] and set(scores["herd"]) == {"01", "'@x"}
    assert scores["H1"].tolist() == pytest.approx(expected.scores("herds.csv")["H1"].tolist())


@pytest.fixture
def special_names_stdout(run_command):
    """The standard output of a fit to columns named `SPECIAL_NAMES`. Its files are in fit/."""
    table = ht.simulate(ht.shape("chain", len(SPECIAL_NAMES)), 2000)
    table.set_axis(SPECIAL_NAMES, axis=1).to_csv("<i>.csv", index=False)
    flags = "--noise", "=1+1=0.01", "--bootstrap", 5, "--out", "fit"
    return run_command("learn", "<i>.csv", *flags).stdout


def test_learn_with_markup_in_names_escapes_the_markup_in_every_output(special_names_stdout):
    _header, *rows = csv.reader(io.StringIO(special_names_stdout))
    assert {name for row in rows for name in row[:2]} == {*SPECIAL_NAMES, "'=1+1"} - {"=1+1"}
    tree = ht.load("fit/tree.json")
    assert tree.noise.to_dict() == dict.fromkeys(SPECIAL_NAMES, 0) | {"=1+1": 0.01}
    assert set(SPECIAL_NAMES) <= set(ET.fromstring(render_figure(tree.plot(), "svg")).itertext())
    html = Path("fit/tree.html").read_text(encoding="utf-8")
    assert not any(tag in html for tag in ("<b>", "<i>", "<script>", "src="))


def test_learn_with_markup_in_names_renders_plain_text_in_a_browser(special_names_stdout, tmp_path):
    with open_page(tmp_path / "fit/tree.html", 1280) as page:
        for tag in ("td", "text"):
            assert set(SPECIAL_NAMES) <= set(page.locator(tag).all_text_contents())


@pytest.mark.parametrize("file_name", ["people.csv", "people.parquet", "dated.csv"])
@pytest.mark.parametrize("arguments", [[], ["--exclude-columns", "patient_id"]])
def test_learn_writes_scores_that_join_to_the_identifiers(run_command, file_name, arguments):
    table = ht.simulate(ht.shape("star", 6, 0.8), 600).iloc[:, 1:].add_prefix("q")
    variable_names = list(table)
    table.insert(0, "patient_id", [f"{row // 3:04}" for row in range(600)])
    table["sample"] = [f"S-{row}" for row in range(600)]
    table["salary"] = np.linspace(1000.5, 9000.5, 600)
    table = table.sample(frac=1, random_state=0, ignore_index=True)
    table.to_csv("people.csv", index=False)
    table.to_parquet("people.parquet")
    table.assign(date=pd.date_range("2020", periods=600)[::-1]).to_csv("dated.csv", index=False)
    flags = "--method", "latent", "--exclude-columns", "salary", "--out", "fit"
    assert run_command("learn", file_name, *arguments, *flags).exit_status == 0
    scores = pd.read_csv("fit/scores.csv", dtype={"patient_id": str})
    assert list(scores)[1:] == ["patient_id", "sample", "H1"]
    joined_table = scores.merge(table, on=["patient_id", "sample"])
    expected_scores = ht.load("fit/tree.json").scores(joined_table[variable_names])["H1"]
    assert len(joined_table) == 600
    assert joined_table["H1"].tolist() == pytest.approx(expected_scores.tolist())


def test_learn_numeric_cluster_column_labels_the_scores(run_command):
    table = ht.simulate(ht.shape("star", 6, 0.8), 300).iloc[:, 1:].add_prefix("q")
    table["ward"] = table.index % 60
    table.to_csv("wards.csv", index=False)
    run_command("learn", "wards.csv", "--method=latent", "--cluster-column=ward", "--out=fit")
    assert pd.read_csv("fit/scores.csv")["ward"].tolist() == table["ward"].tolist()
