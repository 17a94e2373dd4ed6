"""The examples in the README and the docs, run as they are written."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from brute_force import to_edge_set
from studies import REPOSITORY_ROOT, count_jobs_by_rule, extract_doc_code_block, run_snakemake

import hiddentree as ht
from hiddentree.study.scaffold import create_study


@pytest.fixture
def study_directory(tmp_path, monkeypatch):
    """A new study, which is also the working directory."""
    create_study(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def read_dataset_edges(directory, name):
    """Read the edge table of the dataset ``name`` of the study in ``directory``."""
    return pd.read_csv(directory / f"results/datasets/{name}/edges.csv")


def run_doc_example(page, prefix):
    """Run the code block of ``page`` that starts with ``prefix``, and return its variables."""
    namespace = {}
    exec(extract_doc_code_block(page, prefix), namespace)
    return namespace


@pytest.mark.parametrize("page", ["README.md", "docs/getting-started.md"])
def test_python_example_as_documented_recovers_the_true_tree(study_directory, page):
    namespace = run_doc_example(page, "import hiddentree")
    assert to_edge_set(namespace["tree"]) == to_edge_set(namespace["truth"])


def test_cluster_example_as_documented_prunes_only_the_coin():
    tree = run_doc_example("docs/getting-started.md", "# Twenty patients")["tree"]
    assert to_edge_set(tree) == {frozenset(("dose", "response"))}
    assert to_edge_set(tree.pruned_edges) == {frozenset(("coin", "response"))}


def test_plan_example_as_documented_exceeds_the_pilot_size(study_directory):
    assert run_doc_example("docs/getting-started.md", "# A plan")["plan"].row_count > 344


def test_comparison_example_as_documented_finds_a_difference(study_directory):
    assert run_doc_example("docs/comparisons.md", "import hiddentree")["comparison"].p_value < 0.05


def test_model_example_as_documented_finds_the_edge_that_the_tree_lacks(study_directory):
    namespace = run_doc_example("docs/models.md", "# The penguins' tree")
    edge = frozenset(("sex", "bill_depth_mm"))
    assert edge not in to_edge_set(namespace["tree"])
    assert edge in to_edge_set(namespace["graph"]) & to_edge_set(namespace["within_species"])
    assert "fit it with factor_count=1" in str(namespace["tree"].verdict)
    assert namespace["selected"].structure == "graph"


def test_model_comparison_example_as_documented_ranks_the_graph_above_the_tree(study_directory):
    differences = run_doc_example("docs/models.md", "# Four models")["models"]["difference"]
    assert differences["tree"] < differences["graph"] - 0.5


def test_factor_example_as_documented_leaves_the_sector_pairs(study_directory):
    edges = run_doc_example("docs/models.md", "# Ten shares")["shares"].edges
    sector_pairs = ["XOM CVX", "JPM BAC", "KO PEP", "MRK PFE", "AAPL MSFT"]
    assert to_edge_set(edges.head()) == {frozenset(pair.split()) for pair in sector_pairs}


def test_pipeline_example_as_documented_selects_the_factor(study_directory):
    search = run_doc_example("docs/models.md", "# A pipeline")["search"]
    assert search.best_params_ == {"treecovariance__factor_count": 1}


def test_imputation_example_as_documented_draws_different_complete_tables(study_directory):
    tables = run_doc_example("docs/mixed.md", "# Five completed")["tables"]
    assert all(table.notna().all(axis=None) for table in tables)
    assert not tables[0].equals(tables[1])


def test_directed_example_as_documented_recovers_the_hidden_trajectory():
    namespace = run_doc_example("docs/directed.md", "import numpy")
    trajectory = namespace["tree"].scores(namespace["series"])["H1"]
    assert trajectory.corr(pd.Series(namespace["rain"])) > 0.85


def test_panel_example_as_documented_finds_only_the_oriented_edge():
    edges = run_doc_example("docs/directed.md", "# Thirty shops")["result"].edges
    rows = edges[["source", "target", "lag", "sign", "oriented"]].to_numpy().tolist()
    assert rows == [["price", "sales", 1, -1, True]]


def test_readme_commands_as_documented_print_edges_and_write_the_page(study_directory):
    commands = "\n".join(
        line.removeprefix("./run ")
        for prefix in ("./run hiddentree", "./run snakemake")
        for line in extract_doc_code_block("README.md", prefix).splitlines()
        if "run hiddentree" in line
    )
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    output = subprocess.check_output(["sh", "-ec", commands], env=env, text=True)
    assert "species,island," in output
    assert Path("penguins/tree.html").is_file()
    assert "\nsimulation," in output


def test_dataset_example_with_missing_values_and_text_recovers_the_true_tree(study_directory):
    Path("my.yaml").write_text(extract_doc_code_block("docs/datasets.md", "# my.yaml"))
    true_edges = [("a", "b", 0.9), ("b", "c", 0.8)]
    table = ht.simulate(true_edges, 9000, noise=0.25).replace({-1: "no", 1: "yes"})
    table.loc[::7, "b"] = "refused"
    Path("my").mkdir()
    table.to_csv("my/answers.csv", sep=";")
    imputations = "datasets={answers: {imputations: 2, bootstrap: 5, copies: false}}"
    run_snakemake(study_directory, "--configfile", "my.yaml", "--config", imputations)
    completed_rows = pd.read_csv("results/datasets/answers/imputations.csv")
    assert len(completed_rows) == 2 * len(table)
    assert set(completed_rows["b"]) == {"no", "yes"}
    assert to_edge_set(read_dataset_edges(study_directory, "answers")) == to_edge_set(true_edges)
    assert Path("reports/datasets/answers.html").is_file()


def test_ground_truth_example_as_documented_writes_accuracy_and_windows(study_directory):
    Path("known.yaml").write_text(extract_doc_code_block("docs/datasets.md", "# known.yaml"))
    targets = [f"results/datasets/shares/{name}.csv" for name in ("accuracy", "windows/summary")]
    fewer_resamples = "datasets={shares: {bootstrap: 5, windows: {shuffles: 0}}}"
    run_snakemake(
        study_directory, *targets, "--configfile", "known.yaml", "--config", fewer_resamples
    )
    assert pd.read_csv("results/datasets/shares/accuracy.csv")["recall"].tolist() == [1, 1]
    assert len(pd.read_csv("results/datasets/shares/windows/summary.csv")) == (5032 - 250) // 60 + 1


def test_user_rule_example_as_documented_supplies_a_dataset(study_directory):
    Path("workflow/rules/datasets/recent.smk").write_text(
        extract_doc_code_block("docs/datasets.md", "# workflow/rules")
    )
    Path("recent.yaml").write_text(extract_doc_code_block("docs/datasets.md", "# recent.yaml"))
    run_snakemake(
        study_directory, "results/datasets/recent/edges.csv", "--configfile", "recent.yaml"
    )
    assert set(read_dataset_edges(study_directory, "recent")["n"]) == {999}


def test_module_example_as_documented_runs_and_tracks_input_content(tmp_path):
    create_study(tmp_path / "study")
    (tmp_path / "Snakefile").write_text(extract_doc_code_block("docs/datasets.md", "# Snakefile"))
    shutil.copy(REPOSITORY_ROOT / "data/equities.csv", tmp_path / "prices.csv")
    run_snakemake(tmp_path, "results/datasets/prices/edges.csv")
    assert len(read_dataset_edges(tmp_path, "prices")) == 9
    job_counts = count_jobs_by_rule(run_snakemake(tmp_path, "-n"))
    assert (job_counts["tree_read_dataset"], job_counts["tree_chart_dataset"]) == (0, 1)
    (tmp_path / "prices.csv").write_text("corrected")
    os.utime(tmp_path / "prices.csv", (0, 0))
    assert count_jobs_by_rule(run_snakemake(tmp_path, "-n"))["tree_read_dataset"] == 1


def test_bundled_configs_in_another_directory_schedule_their_reads_and_downloads(tmp_path):
    output = run_snakemake(REPOSITORY_ROOT, "-n", "-d", str(tmp_path))
    assert count_jobs_by_rule(output)["read_dataset"] == 7
    arguments = ["-n", "-d", str(tmp_path), "--configfile", "config/live.yaml"]
    live_job_counts = count_jobs_by_rule(run_snakemake(REPOSITORY_ROOT, *arguments))
    assert live_job_counts["download_closes"] == live_job_counts["learn_dataset"] == 1
    (tmp_path / "own.yaml").write_text(
        f"datasets: {{live: {{path: {REPOSITORY_ROOT}/data/equities.csv}}}}"
    )
    file_job_counts = count_jobs_by_rule(
        run_snakemake(REPOSITORY_ROOT, *arguments, str(tmp_path / "own.yaml"))
    )
    assert (file_job_counts["download_closes"], file_job_counts["learn_dataset"]) == (0, 1)


def test_paper_example_on_the_authors_data_reproduces_their_results(
    study_directory, reference_directory
):
    Path("authors.yaml").write_text(extract_doc_code_block("docs/papers.md", "# authors.yaml"))
    shutil.copy(reference_directory / "data/paper-equities/prices.csv", "authors.csv")
    fewer_flips = "datasets={authors: {copies: {flip: {start: 0.47}}}}"
    run_snakemake(study_directory, "--configfile", "authors.yaml", "--config", fewer_flips)
    assert to_edge_set(read_dataset_edges(study_directory, "authors")) == to_edge_set(
        pd.read_csv(reference_directory / "data/paper-equities/expected-tree.csv")
    )
    scores = pd.read_csv("reports/figures/authors_copies.csv")
    assert scores.query("flip == 0.49")["wrong_edges"].mean() == pytest.approx(7.2, abs=0.15)
