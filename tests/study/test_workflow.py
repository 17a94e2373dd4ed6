"""End-to-end runs of the workflow on a small study."""

import base64
import html
import json
import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from browser import VIEWPORT_WIDTHS, open_page
from brute_force import to_edge_set
from snakemake.assets import Assets
from studies import (
    REPOSITORY_ROOT,
    SNAKEMAKE_COMMAND,
    count_jobs_by_rule,
    extract_doc_code_block,
    run_snakemake,
)

import hiddentree as ht
from hiddentree.atomic_files import TEMPORARY_FILE_SUFFIX
from hiddentree.study.plan import FIGURE_CAPTIONS
from hiddentree.study.scaffold import create_study

pytestmark = pytest.mark.xdist_group("workflow")

TRUE_EDGES = ht.shape("random", 6, 0.6)
MARKUP_CAPTION = """*a* `b`_ {{ 7 * 7 }} {name} </script><b> "c" & %PATH% $HOME\n\n.. include:: é"""
CONFIG_YAML = """
run: [small, answers, arrows]
shard_trials: 20
datasets:
  answers: {path: "my data/a'b.csv", noise: 0.1, bootstrap: 20, copies: {trials: 3},
            truth: truth.csv, labels: {q0: a, q1: a, q2: b}, title: <b>Mine,
            windows: {size: 1000, shuffles: 2}, plan: {delta: 0.4},
            group_column: arm, permutation_count: 9}
experiments:
  small:
    {model: [ising, gaussian], nodes: 6, correlation: 0.6, noise: [0.1], sizes: [30, 100, 900],
     trials: 30, methods: [refined, "mine:heaviest"], figures: [curves, map, noise]}
directed:
  arrows: {processes: 4, steps: 8, sizes: [2000], systems: 2, methods: [auto, discrepancy],
           figures: [recovery, trees, discrepancy]}
"""


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """The directory of a completed study with all kinds of entry, and paths that need quoting."""
    directory = tmp_path_factory.mktemp("a study")
    create_study(directory)
    (directory / "mine.py").write_text(extract_doc_code_block("docs/methods.md", "# mine.py"))
    (directory / "mine.yaml").write_text(CONFIG_YAML)
    # This length makes the index job receive its settings through a file.
    long_caption = MARKUP_CAPTION + " word" * 2500
    (directory / "caption.json").write_text(
        json.dumps({"experiments": {"small": {"caption": long_caption}}})
    )
    (directory / "my data").mkdir()
    table = ht.simulate(TRUE_EDGES, 3000, noise=0.1).add_prefix("q")
    table["arm"] = table.index % 2
    table.to_csv(directory / "my data/a'b.csv", index=False)
    (directory / "truth.csv").write_text("".join(f"q{u},q{v}\n" for u, v, _ in TRUE_EDGES))
    run_study(directory)
    return directory


def run_study(directory, *arguments, **options):
    """Run Snakemake in ``directory`` with the study's configs.

    ``arguments`` and ``options`` are passed to `run_snakemake`. Return Snakemake's output.
    """
    return run_snakemake(
        directory, *arguments, "--configfile", "mine.yaml", "caption.json", **options
    )


def count_scheduled_jobs(directory, **options):
    """Count, by rule, the jobs that a run of the study in ``directory`` would execute."""
    return count_jobs_by_rule(run_study(directory, "--dry-run", **options))


@contextmanager
def edit_temporarily(path, old_text, new_text):
    """Replace ``old_text`` by ``new_text`` in ``path``; then restore its content and timestamps.

    Assert first that the file contains ``old_text``.
    """
    original_text = path.read_text(encoding="utf-8")
    original_stat = path.stat()
    assert old_text in original_text
    path.write_text(original_text.replace(old_text, new_text), encoding="utf-8")
    try:
        yield
    finally:
        path.write_text(original_text, encoding="utf-8")
        os.utime(path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))


@pytest.mark.parametrize(
    ("model", "workflow_method", "library_method"),
    [
        ("ising", "refined", "refined"),
        ("gaussian", "refined", "refined"),
        ("gaussian", "mine:heaviest", "chow-liu"),
    ],
)
def test_aggregate_scores_over_shards_equals_error_curve(
    study_directory, model, workflow_method, library_method
):
    scores = pd.read_csv(study_directory / "results/simulations/small/scores.csv")
    expected_curve = ht.error_curve(
        TRUE_EDGES, [30, 100, 900], model=model, noise=0.1, method=library_method, trials=30
    )
    rows = scores[(scores["model"] == model) & (scores["method"] == workflow_method)]
    pd.testing.assert_frame_equal(
        rows[expected_curve.columns].reset_index(drop=True), expected_curve, rtol=1e-12
    )


def test_run_of_all_entries_recovers_the_trees_and_lists_every_figure(study_directory):
    edges = pd.read_csv(study_directory / "results/datasets/answers/edges.csv")
    assert to_edge_set(edges) == to_edge_set([(f"q{u}", f"q{v}") for u, v, _ in TRUE_EDGES])
    assert edges["support"].min() > 0.9
    directed_scores = pd.read_csv(study_directory / "results/directed/arrows/scores.csv")
    assert directed_scores["exact_skeleton"].tolist() == [1, 1]
    page = (study_directory / "reports/index.html").read_text()
    image_paths = list(study_directory.glob("reports/figures/*.png"))
    assert len(image_paths) == 11
    for image_path in image_paths:
        assert f'src="figures/{image_path.name}"' in page
        assert image_path.with_suffix(".pdf").read_bytes().startswith(b"%PDF")
        assert len(pd.read_csv(image_path.with_suffix(".csv")))


def test_snakemake_report_shows_every_figure_and_escapes_markup_in_captions(
    study_directory,
):
    assert all((Assets.base_path() / name).is_file() for name in Assets.spec)  # So it is offline.
    run_study(study_directory, "--report", "report.html")
    page = (study_directory / "report.html").read_text(encoding="utf-8")
    results, categories = (
        json.loads(re.search(rf"var {name} = (.*?);\s*</script>", page)[1])
        for name in ("results", "categories")
    )
    assert {study_directory / name for name in results} == set(
        study_directory.glob("reports/figures/*.png")
    )
    assert {kind: list(names) for kind, names in categories.items()} == {
        "Datasets": ["answers"],
        "Simulations": ["small"],
        "Directed simulations": ["arrows"],
    }
    for name, result in results.items():
        (text,) = re.fullmatch(r"\s*<p>([^<]*)</p>\s*", result["caption"]).groups()
        caption_words = html.unescape(text).split()
        assert " ".join(caption_words).endswith(FIGURE_CAPTIONS[result["labels"]["figure"]])
        assert (caption_words[: len(MARKUP_CAPTION.split())] == MARKUP_CAPTION.split()) == (
            "small" in name
        )
    assert "</script><b>" not in page
    assert MARKUP_CAPTION in html.unescape(
        (study_directory / "reports/index.html").read_text(encoding="utf-8")
    )


@pytest.mark.parametrize("width", VIEWPORT_WIDTHS)
def test_report_index_in_a_browser_starts_with_the_findings(study_directory, width):
    with open_page(study_directory / "reports/index.html", width) as page:
        first_finding = page.locator(".finding").first.inner_text()
        assert first_finding.startswith("<b>Mine: This tree can be trusted.")
        assert "It has 5 of the 5 true edges (plain Chow-Liu: 5)" in first_finding
        assert "100% of the edges survive" in first_finding
        assert "by 0.05, in 0.6 of trials" in first_finding
        assert "The discrepancy measure recovers" in page.inner_text("body")
        page.click(".finding a")
        assert page.inner_text("h1") == "<b>Mine"
        page.wait_for_load_state()
        text = page.inner_text("body")
        for phrase in (
            "5 of the 5 true edges",
            "edges are strongest in the window",
            "0.6 of trials",
        ):
            assert phrase in text
        image_sources = page.eval_on_selector_all("img", "images => images.map(i => i.src)")
        assert {source.partition(",")[2] for source in image_sources} == {
            base64.b64encode(path.read_bytes()).decode()
            for path in study_directory.glob("reports/figures/answers_*.png")
            if path.stem != "answers_tree"
        }
        assert page.locator("#residual-heatmap td").count() == 6 * 6
        page.click("text=← The report")
        assert page.inner_text("h1") == "What this run found"


def test_rerun_after_a_truth_change_schedules_only_the_scoring(study_directory):
    with edit_temporarily(study_directory / "truth.csv", "q0", "q1"):
        assert set(count_scheduled_jobs(study_directory)) == {
            "score_dataset",
            "report_dataset",
            "record_provenance",
            "report_index",
            "all",
        }


def test_shell_command_of_a_job_writes_the_same_bytes_as_its_worker(study_directory, tmp_path):
    copy_directory = shutil.copytree(study_directory, tmp_path / "copy")
    metadata_paths = copy_directory.glob(".snakemake/metadata/*")
    records = [json.loads(path.read_bytes()) for path in metadata_paths]
    command_by_rule = {record["rule"]: record["shellcmd"] for record in records}
    for rule in ("recover_directed", "learn_dataset", "plot_experiment", "report_dataset"):
        subprocess.run(command_by_rule[rule], shell=True, cwd=copy_directory, check=True)
    original_by_copy = {
        path: study_directory / path.relative_to(copy_directory)
        for path in copy_directory.glob("re*/**/*.*")
    }
    rewritten_paths = [
        path
        for path, original_path in original_by_copy.items()
        if path.stat().st_mtime > original_path.stat().st_mtime
    ]
    assert {path.suffix for path in rewritten_paths} >= {".json", ".csv", ".png", ".pdf", ".html"}
    for path in filter(Path.is_file, rewritten_paths):
        assert path.read_bytes() == original_by_copy[path].read_bytes(), path


def test_cached_arrays_with_numpy_load_are_read_completely(study_directory):
    expected_lengths = {
        "simulations/small/samples/ising_p6_noise0.1/0-20.npy": 20,
        "simulations/small/trees/gaussian_p6_noise0.1/refined/20-30.npy": 10,
        "datasets/answers/copies/samples.npy": 8 * 3,
        "datasets/answers/copies/trees.npy": 8 * 3,
        "directed/arrows/series/0-2.npy": 2,
    }
    for name, length in expected_lengths.items():
        with (study_directory / "results" / name).open("rb") as file:
            assert (len(np.load(file)), file.read()) == (length, b"")


def test_rerun_without_changes_schedules_no_job(study_directory):
    assert "Nothing to be done" in run_study(study_directory)


def test_rerun_after_deleting_a_figure_regenerates_only_that_figure(study_directory):
    (study_directory / "reports/figures/small_map.png").unlink()
    assert count_jobs_by_rule(run_study(study_directory)) == dict.fromkeys(
        ["plot_experiment", "record_provenance", "report_index", "all"], 1
    )


def test_rerun_after_a_noise_or_method_change_schedules_only_the_affected_cases(study_directory):
    with edit_temporarily(study_directory / "mine.yaml", "noise: [0.1]", "noise: [0.05, 0.1]"):
        job_counts = count_scheduled_jobs(study_directory)
    assert (job_counts["draw_samples"], job_counts["recover_trees"]) == (4, 8)
    with edit_temporarily(study_directory / "mine.py", "def ", "# Changed.\ndef "):
        job_counts = count_scheduled_jobs(study_directory)
    assert (job_counts["draw_samples"], job_counts["recover_trees"]) == (0, 4)


def test_rerun_after_a_library_edit_schedules_only_the_importing_stages(study_directory, tmp_path):
    library_directory = tmp_path / "hiddentree"
    shutil.copytree(REPOSITORY_ROOT / "src/hiddentree", library_directory)
    env = {"PYTHONPATH": str(tmp_path)}
    with edit_temporarily(library_directory / "output/plots/trees.py", "import ", "import  "):
        job_counts = count_scheduled_jobs(study_directory, env=env)
    assert {rule.split("_")[0] for rule in job_counts} == {
        "plot",
        "chart",
        "record",
        "report",
        "all",
    }
    with edit_temporarily(library_directory / "_native/counting.py", "import ", "import  "):
        assert count_scheduled_jobs(study_directory, env=env)["recover_trees"] == 8
    with edit_temporarily(library_directory / "bounds.py", "import ", "import  "):
        job_counts = count_scheduled_jobs(study_directory, env=env)
    assert (job_counts["recover_trees"], job_counts["aggregate_scores"]) == (0, 1)


def test_rerun_after_a_table_change_schedules_only_its_dataset(study_directory):
    table_path = study_directory / "my data/a'b.csv"
    original_stat = table_path.stat()
    with edit_temporarily(table_path, "q0", "r0"):
        os.utime(table_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
        job_counts = count_scheduled_jobs(study_directory)
    assert job_counts["compare_dataset"] == 1
    assert {rule.split("_")[-1] for rule in job_counts} == {
        "dataset",
        "copies",
        "windows",
        "provenance",
        "index",
        "all",
    }


def test_run_with_a_missing_input_fails_before_any_job(study_directory):
    with edit_temporarily(study_directory / "mine.yaml", "my data/", "absent/"):
        output = run_study(study_directory, expect_success=False)
    assert "config key datasets.answers.path" in output
    assert "Traceback" not in output
    assert not count_jobs_by_rule(output)


def test_run_in_progress_locks_the_directory_and_resumes_after_a_kill(tmp_path):
    create_study(tmp_path)
    entry = yaml.safe_load(CONFIG_YAML)["experiments"]["small"]
    entry |= {"model": "ising", "methods": ["auto"]}
    (tmp_path / "mine.yaml").write_text(
        yaml.dump({"keep_samples": False, "experiments": {"small": entry}})
    )
    arguments = ["results/simulations/small/scores.csv", "--configfile", "mine.yaml"]
    with subprocess.Popen(
        [*SNAKEMAKE_COMMAND, "--cores", "2", *arguments],
        cwd=tmp_path,
        start_new_session=True,
        stderr=subprocess.DEVNULL,
    ) as first_run:
        try:
            while first_run.poll() is None and not list(
                tmp_path.glob("logs/simulations/small/recover*")
            ):
                time.sleep(0.02)
            os.killpg(first_run.pid, signal.SIGSTOP)
            partial_path = tmp_path / f"results/.half{TEMPORARY_FILE_SUFFIX}"
            partial_path.touch()
            for mode in ("--summary", "--dag", "--list-rules"):
                assert "scores" in run_snakemake(tmp_path, *arguments, mode)
            assert "another run is working" in run_snakemake(
                tmp_path, *arguments, expect_success=False
            )
            assert partial_path.exists()
        finally:
            os.killpg(first_run.pid, signal.SIGKILL)
    run_snakemake(tmp_path, *arguments)
    assert not partial_path.exists()
    curve = ht.error_curve(TRUE_EDGES, [30, 100, 900], noise=0.1, trials=30)
    assert pd.read_csv(tmp_path / arguments[0])["wrong_edges"].tolist() == pytest.approx(
        curve["wrong_edges"].tolist()
    )


def test_run_with_hidden_states_and_noise_channels_writes_groups_and_scores(study_directory):
    (study_directory / "channels.yaml").write_text("""
run: [hidden, levels, missed]
datasets:
  hidden: {path: "my data/a'b.csv", states: 2, groups: 3, epsilon: {q0: 2}, bootstrap: 0,
           noise: {q1: [[0.9, 0.1], [0.2, 0.8]]}, copies: {trials: 1}, exclude_columns: [arm]}
experiments:
  levels: {nodes: 4, levels: [2, 5], epsilon: 1.5, sizes: [20, 50000], trials: 20,
           figures: [privacy]}
  missed: {nodes: 4, matrix: [[1, 0], [0.5, 0.5]], sizes: [20, 50000], trials: 20}
""")
    table_paths = [
        "datasets/hidden/groups.csv",
        "simulations/levels/scores.csv",
        "simulations/missed/scores.csv",
    ]
    run_snakemake(
        study_directory,
        *(f"results/{name}" for name in table_paths),
        "--configfile",
        "channels.yaml",
    )
    groups, *curves = (pd.read_csv(study_directory / "results" / name) for name in table_paths)
    assert groups["group"].nunique() == 3
    assert pd.read_csv(study_directory / "results/datasets/hidden/scores.csv").shape == (3000, 7)
    for table in curves:
        assert (table["error_rate"] > 0.3).tolist() == (table["n"] == 20).tolist()
        assert not table.query("n == 50000")["error_rate"].any()


def test_run_with_an_event_table_recovers_the_lagged_edge(study_directory):
    times = np.random.default_rng(0).uniform(0, 300, 2000)
    events = pd.DataFrame({"time": [*times, *times[:700] + 0.01], "unit": [7] * 2000 + [9] * 700})
    events.to_csv(study_directory / "events.csv", index=False)
    entry = {
        "path": "events.csv",
        "directed": True,
        "bin": 0.01,
        "structure": "graph",
        "bootstrap": 3,
    }
    (study_directory / "events.json").write_text(
        json.dumps({"run": ["spikes"], "datasets": {"spikes": entry}})
    )
    run_snakemake(
        study_directory, "results/datasets/spikes/edges.csv", "--configfile", "events.json"
    )
    edges = pd.read_csv(study_directory / "results/datasets/spikes/edges.csv")
    assert edges[["source", "target", "lag", "support"]].values.tolist() == [[7, 9, 1, 1]]
