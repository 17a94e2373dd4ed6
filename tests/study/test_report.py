"""Figures depend only on the config, and the report records their provenance."""

import hashlib
import json
import re
import sys
from importlib.metadata import version
from itertools import chain
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import matplotlib
import pandas as pd
import pytest
from matplotlib.image import imread
from studies import REPOSITORY_ROOT, count_jobs_by_rule, run_snakemake

import hiddentree as ht
from hiddentree.output.plots import experiment_charts as charts
from hiddentree.output.plots.palette import build_palette
from hiddentree.study.plan import Study
from hiddentree.study.scaffold import create_study
from hiddentree.study.stages.dataset_page import report_dataset

pytestmark = pytest.mark.xdist_group("report")

CONFIG_ARGUMENTS = "--configfile", "mine.json"


@pytest.fixture(scope="module")
def study_directory(tmp_path_factory):
    """The directory of a completed study whose input files are in another directory."""
    directory = tmp_path_factory.mktemp("study")
    input_directory = tmp_path_factory.mktemp("confidential")
    create_study(directory)
    (input_directory / "parts").mkdir()
    table = ht.simulate(ht.shape("chain", 4), 300).add_prefix("q")
    table.to_parquet(input_directory / "parts/0.parquet")
    (input_directory / "labels.csv").write_text("q0,a\nq1,a\nq2,b\nq3,b\n")
    (input_directory / "edges.csv").write_text("source,target,strength\na,b,0.6\nb,c,0.7\n")
    dataset = {
        "path": str(input_directory / "parts"),
        "labels": f"../{input_directory.name}/labels.csv",
    }
    experiment = {
        "edges": str(input_directory / "edges.csv"),
        "sizes": [9, 99],
        "trials": 9,
        "seed": 8,
    }
    config = {
        "run": ["a", "b"],
        "seed": 3,
        "figures": {"format": ["svg", "png"], "size": [5, 3], "dpi": 80},
        "datasets": {
            "a": dataset
            | {"bootstrap": 0, "copies": False, "compare_models": True, "imputations": 1}
        },
        "experiments": {"b": experiment},
    }
    (directory / "mine.json").write_text(json.dumps(config))
    run_snakemake(directory, *CONFIG_ARGUMENTS)
    return directory


def hash_file(path):
    """Return the SHA-256 of the file ``path``."""
    return hashlib.sha256(path.read_bytes()).hexdigest()


def test_figures_have_the_configured_format_size_and_dpi(study_directory):
    figure_directory = study_directory / "reports/figures"
    assert {path.suffix for path in figure_directory.iterdir()} == {".svg", ".png", ".csv"}
    for stem in ("a_tree", "b_curves"):
        assert imread(figure_directory / f"{stem}.png").shape[:2] == (3 * 80, 5 * 80)
        assert (
            ElementTree.parse(figure_directory / f"{stem}.svg").getroot().get("width")
            == f"{5 * 72}pt"
        )
        assert f'src="figures/{stem}.svg"' in (study_directory / "reports/index.html").read_text()


def test_figures_with_a_matplotlibrc_are_unchanged(study_directory):
    paths = [
        *study_directory.glob("reports/figures/*"),
        study_directory / "reports/datasets/a.html",
    ]
    expected_digests = list(map(hash_file, paths))
    (study_directory / "matplotlibrc").write_text(
        "font.size: 30\nlines.linewidth: 9\nsavefig.facecolor: red\nsavefig.bbox: tight\n"
    )
    rules = "plot_dataset", "report_dataset", "plot_experiment"
    # Matplotlib reads the file when it is imported.
    output = run_snakemake(study_directory, *CONFIG_ARGUMENTS, "-R", *rules, fork_workers=False)
    assert count_jobs_by_rule(output)["plot_experiment"] == 1
    assert list(map(hash_file, paths)) == expected_digests


def test_record_provenance_after_a_run_has_versions_config_seeds_and_checksums(study_directory):
    record = json.loads((study_directory / "reports/provenance.json").read_bytes())
    input_directory = next(study_directory.parent.glob("confidential[0-9]*"))
    assert record["hiddentree"] == ht.__version__
    assert record["packages"]["seaborn"] == version("seaborn")
    assert record["seeds"] == {"a": 3, "b": 8}
    assert record["config"]["experiments"]["b"]["delta"] == 0.05
    expected_digests = [
        hash_file(input_directory / name) for name in ("parts/0.parquet", "labels.csv", "edges.csv")
    ]
    directory_record, *file_records = record["inputs"]
    assert [
        directory_record["files"]["0.parquet"],
        *(file["sha256"] for file in file_records),
    ] == expected_digests
    assert {study_directory / figure["path"]: figure["sha256"] for figure in record["figures"]} == {
        path: hash_file(path) for path in study_directory.glob("reports/figures/*")
    }
    page = (study_directory / "reports/index.html").read_text()
    assert all(text in page for text in (*expected_digests, ht.__version__, "dpi: 80"))


def test_pages_with_external_inputs_contain_no_external_path(study_directory):
    run_snakemake(study_directory, *CONFIG_ARGUMENTS, "--report", "report.html")
    for path in chain(
        study_directory.glob("**/*.html"), [study_directory / "reports/provenance.json"]
    ):
        text = path.read_text()
        assert not re.search(r"confidential\d", text), path
        assert sys.prefix not in text, path


def test_report_dataset_names_every_result_file_and_shows_the_models(study_directory):
    result_directory = study_directory / "results/datasets/a"
    page = (study_directory / "reports/datasets/a.html").read_text()
    file_names = {path.name for path in result_directory.iterdir() if path.stem != "table"}
    assert set(re.findall(r"<li><code>(.*?)</code>:", page)) == file_names
    models = pd.read_csv(result_directory / "models.csv", index_col="model")
    input_directory = next(study_directory.parent.glob("confidential[0-9]*"))
    pd.testing.assert_frame_equal(models, ht.compare_models(input_directory / "parts", seed=3))
    assert f"{models['log_likelihood'].idxmax()}&#39; predicts held-out rows best" in page
    assert "five-fold cross-validation." in page and "Rubin, D. B. (1987)" in page


def test_report_dataset_with_only_pdf_figures_embeds_its_charts(tmp_path):
    rows = ht.simulate(ht.shape("chain", 3), 200).add_prefix("q")
    ht.learn(rows).save(tmp_path / "tree.json")
    comparison = ht.compare_groups(rows.assign(site=["x", "y"] * 100), "site", permutation_count=99)
    table = comparison.edges.assign(overall_p_value=comparison.p_value)
    table.to_csv(tmp_path / "comparison.csv", index=False)
    dataset = {"path": "rows.csv", "group_column": "site", "copies": False}
    config = {"run": ["a"], "figures": {"format": "pdf"}, "datasets": {"a": dataset}}
    job = Study(config, REPOSITORY_ROOT).describe_report_dataset_job(SimpleNamespace(name="a"))
    input_paths = [tmp_path / Path(path).name for path in job.input_paths]
    report_dataset(job.settings, tmp_path / "a.html", tmp_path / "tree.json", *input_paths)
    assert (tmp_path / "a.html").read_text().count('<img src="data:image/png') == 1


def test_logs_after_a_run_name_their_stage_and_outputs(study_directory):
    logs = {
        path.relative_to(study_directory).as_posix(): path.read_text()
        for path in study_directory.glob("logs/**/*.log")
    }
    assert len(logs) == 14
    assert all(", stage " in text and "\nWrote re" in text for text in logs.values())
    assert "Fitted 300 rows of 4 columns" in logs["logs/datasets/a/learn.log"]


def test_charts_with_different_methods_assign_each_method_a_fixed_colour():
    def get_legend_colours(figure):
        """Return the colour of each method or theorem in the legends of ``figure``."""
        lines = (line for axes in figure.axes for line in axes.get_legend().get_lines())
        return {
            line.get_label().split(",")[0]: matplotlib.colors.to_hex(line.get_color())
            for line in lines
        }

    palette = build_palette(["mine:f"])
    bases = ["refined", "mine:f", "chow-liu", "Theorem 1 (sufficient)", "Theorem 3 (R = 1)"]
    case = {"model": "ising", "nodes": 5, "flip": 0.1, "noise": 0.1, "levels": 2}
    required_sizes = pd.DataFrame({"basis": bases, "samples": 10} | case)
    scores = pd.DataFrame(
        {"method": bases[2::-1], "n": 9, "error_rate": 0, "low": 0, "high": 1} | case
    )
    expected_colours = get_legend_colours(
        charts.plot_samples_needed(required_sizes, "flip", 0.05, False, palette)
    )
    assert len(set(expected_colours.values())) == len(bases)
    for figure in (
        charts.plot_samples_needed(required_sizes[:1:-1], "flip", 0.05, False, palette),
        charts.plot_error_curves(scores, palette),
    ):
        assert len(get_legend_colours(figure)) == 3
        assert get_legend_colours(figure).items() <= expected_colours.items()
