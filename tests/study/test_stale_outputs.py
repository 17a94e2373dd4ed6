"""No output of an earlier config, input or failed run remains to be mistaken for a current one."""

import json
from pathlib import Path

import pytest
from studies import run_snakemake

import hiddentree as ht
from hiddentree.study.scaffold import create_study

DATASET_ENTRY = {"path": "a.csv", "bootstrap": 0, "copies": False}


@pytest.fixture(autouse=True)
def create_study_in_working_directory(tmp_path, monkeypatch):
    """Change to a new study directory that contains the table ``a.csv``."""
    create_study(tmp_path)
    monkeypatch.chdir(tmp_path)
    ht.simulate(ht.shape("star", 5, 0.7), 400).add_prefix("q").to_csv("a.csv", index=False)


def run_study(datasets, *arguments, expect_success=True, **config):
    """Run Snakemake with ``arguments`` on a config of ``datasets`` and the keys ``config``.

    The config is written to ``mine.json``. Assert that the run succeeds if ``expect_success``, and
    otherwise that it fails.
    """
    config |= {"run": list(datasets), "datasets": datasets}
    Path("mine.json").write_text(json.dumps(config))
    run_snakemake(
        Path.cwd(), *arguments, "--configfile", "mine.json", expect_success=expect_success
    )


def find_output_paths():
    """Return the set of file paths in ``results`` and ``reports``, except ``README.md``."""
    return {path.as_posix() for path in Path().glob("re*/**/*.*") if path.name != "README.md"}


def test_run_after_removing_options_deletes_only_the_unrequested_outputs():
    extra_options = {"method": "latent", "windows": {"size": 200}, "truth": [["q0", "q1"]]}
    run_study({"a": DATASET_ENTRY | extra_options, "other": DATASET_ENTRY})
    Path("results/datasets/a/my notes.txt").write_text("kept")
    original_paths = find_output_paths()
    for mode in ("--dry-run", "--summary"):
        run_study({"a": DATASET_ENTRY}, mode)
    assert find_output_paths() == original_paths
    run_study({"a": DATASET_ENTRY}, figures={"format": "png"})
    remaining_paths = find_output_paths()
    assert {path for path in remaining_paths if "other" not in path} == {
        *(f"results/datasets/a/{name}" for name in ("table.arrows", "table.json", "my notes.txt")),
        *(f"results/datasets/a/{name}" for name in ("edges.csv", "tree.json")),
        *(f"reports/figures/a_tree.{suffix}" for suffix in ("png", "csv")),
        *(f"reports/{name}" for name in ("datasets/a.html", "index.html", "provenance.json")),
    }
    assert {path for path in original_paths if "other" in path} <= remaining_paths
    assert not Path("logs/datasets/a/windows.log").exists()
    Path("results/datasets/a/scores.csv").write_text("the user's")
    run_study({"a": DATASET_ENTRY}, "results/datasets/a/edges.csv", seed=1)
    assert Path("results/datasets/a/scores.csv").read_text() == "the user's"


def test_run_as_a_module_with_a_prefix_deletes_stale_outputs():
    Path("sub").mkdir()
    Path("a.csv").copy("sub/a.csv")
    Path("outer.smk").write_text(
        'module tree:\n    snakefile: "Snakefile"\n    config: config\n    prefix: "sub"\n'
        "use rule * from tree\n"
    )
    scores_path = Path("sub/results/datasets/a/scores.csv")
    run_study({"a": DATASET_ENTRY | {"method": "latent"}}, str(scores_path), "-s", "outer.smk")
    run_study({"a": DATASET_ENTRY}, "sub/results/datasets/a/edges.csv", "-s", "outer.smk")
    assert not scores_path.exists()


def test_run_with_a_failed_job_deletes_its_dependent_outputs():
    datasets = {"a": DATASET_ENTRY, "other": DATASET_ENTRY | {"path": "data/penguins.csv"}}
    run_study(datasets)
    original_paths = find_output_paths()
    Path("a.csv").write_text("")
    run_study(datasets, "results/datasets/a/edges.csv", expect_success=False)
    assert find_output_paths() == {path for path in original_paths if "other" in path}
