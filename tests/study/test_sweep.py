"""A dataset's key ``sweep``: its validation, its jobs, its tables and its chart."""

import re
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from studies import REPOSITORY_ROOT, extract_doc_code_block

import hiddentree as ht
from hiddentree.study.plan import Study
from hiddentree.study.stages.combinations import learn_combination
from hiddentree.study.stages.figures import chart_dataset
from hiddentree.study.stages.sweep import aggregate_sweep

TABLE_PATHS = [Path(f"sweep{suffix}.csv") for suffix in ("", "_edges", "_pairs")]


def load_study(**entry):
    """Return the study of one dataset, ``mine``, with the keys ``entry``."""
    entry = {"path": "rows.csv", "bootstrap": 0} | entry
    return Study({"datasets": {"mine": entry}, "run": ["mine"]}, REPOSITORY_ROOT)


def describe_fit_jobs(study):
    """Return the job of each fit of the sweep, by the path of its directory."""
    sweep = study.sweeps["mine"]
    directories = {
        Path(path).parent for path in sweep.describe_aggregate_sweep_job(None).input_paths
    }
    return {
        directory: sweep.describe_learn_combination_job(SimpleNamespace(fit=directory.name))
        for directory in directories
    }


def run_sweep(**entry):
    """Run the stages of the sweep of ``entry``, and return its three tables."""
    study = load_study(**entry)
    for directory, job in describe_fit_jobs(study).items():
        directory.mkdir(parents=True)
        output_paths = directory / "tree.json", directory / "summary.json"
        learn_combination(job.settings, *output_paths, *map(Path, job.input_paths))
    job = study.sweeps["mine"].describe_aggregate_sweep_job(None)
    aggregate_sweep(job.settings, *TABLE_PATHS, *map(Path, job.input_paths))
    return [pd.read_csv(path) for path in TABLE_PATHS]


@pytest.fixture
def rows(tmp_path, monkeypatch):
    """The rows of rows.csv: a chain in 2020, and a star with one negative edge in 2021."""
    monkeypatch.chdir(tmp_path)
    chain, star = (
        ht.simulate(ht.shape(name, 4, 0.8), 366, model="gaussian") for name in ("chain", "star")
    )
    rows = pd.concat([chain, star[:365] * [1, 1, 1, -1]]).set_axis(["a", "b", "c", "=d"], axis=1)
    rows.index = pd.date_range("2020", periods=len(rows), name="date")
    rows.to_csv("rows.csv")
    return rows


def test_aggregate_sweep_paired_periods_equal_separate_fits(rows):
    sweep = {"start": [None, "2021-01-01"], "end": ["2021-01-01", None]}
    fits, edges, _ = run_sweep(sweep=sweep, truth=[["a", "b"], ["b", "c"], ["c", "=d"]])
    assert fits["start"].tolist() == ["default", "2021-01-01"]
    assert fits["n"].tolist() == [366, 365]
    assert fits["overlap_with_first"].tolist() == [1, 1 / 5]
    assert fits["recall"].tolist() == pytest.approx([1, 1 / 3])
    for number, year in (1, "2020"), (2, "2021"):
        strengths = edges.loc[edges["fit"] == number, "strength"]
        np.testing.assert_allclose(strengths, ht.learn(rows.loc[year]).edges["strength"])
    assert sorted(edges["fit_count"]) == [1, 1, 1, 1, 2, 2]

    image_path = Path("chart.svg")
    chart_dataset({"kind": "sweep", "dpi": 50}, [image_path], Path("chart.csv"), *TABLE_PATHS[::2])
    texts = re.findall(r">([^<]+)</text>", image_path.read_text())
    assert {"Edges in every fit: 1 of 5.", "=d – a", "2021-01-01"} <= set(texts)


def test_aggregate_sweep_hidden_node_is_contracted_with_its_signs(rows):
    sweep = {"method": ["latent", "auto"], "structure": ["tree", "graph"]}
    fits, edges, pairs = run_sweep(sweep=sweep, start="2021-01-01", exclude_columns=["a"])
    assert fits["not_fitted"].notna().tolist() == [False, True, False, False]
    assert edges.loc[edges["fit"] == 1, "fit_count"].isna().tolist() == [True] * 3
    assert pairs.groupby("fit")["scale"].first().tolist()[1:] == [
        "correlation",
        "partial correlation",
    ]
    correlations = rows.loc["2021"].rename(columns={"=d": "'=d"}).corr()
    for pair in pairs[pairs["fit"] == 1].itertuples():
        assert pair.strength == pytest.approx(correlations.at[pair.source, pair.target], abs=0.03)


def test_aggregate_sweep_period_with_one_group_has_a_fit_without_a_group_test(rows):
    rows.assign(year=np.where(rows.index.year == 2020, "leap", "common")).to_csv("rows.csv")
    sweep = {"end": ["2021-01-01", None]}
    fits, _, _ = run_sweep(sweep=sweep, group_column="year", permutation_count=99)
    assert fits["n"].tolist() == [366, 731]
    assert fits["group_p_value"].isna().tolist() == [True, False]


def test_aggregate_sweep_empty_period_raises(rows):
    with pytest.raises(ht.InputError, match=r"end=2019-01-01 cannot be fitted: .*has no rows"):
        run_sweep(sweep={"end": ["2021-01-01", "2019-01-01"]})


def test_sweep_entry_added_value_changes_no_other_job_and_no_path_has_a_value():
    jobs = describe_fit_jobs(load_study(sweep={"given": ["../x", "$(y) 'z'"]}))
    more_jobs = describe_fit_jobs(load_study(sweep={"given": ["w", "../x", "$(y) 'z'"]}))
    assert (len(jobs), len(more_jobs)) == (2, 3)
    assert all(more_jobs[directory] == job for directory, job in jobs.items())
    assert all(re.fullmatch(r"results/datasets/mine/sweep/\w+", path.as_posix()) for path in jobs)


def test_load_config_sweep_from_the_command_line_has_typed_values():
    sweep = {"transform": ["trend", "returns"], "prune": ["no"], "states": ["null", "2"]}
    entry = load_study(sweep=sweep).config["datasets"]["mine"]
    assert entry["sweep"] == sweep | {"prune": [False], "states": [None, 2]}
    assert entry["transform"] == "trend"


@pytest.mark.parametrize(
    ("sweep", "expected_message"),
    [
        ({"metod": ["auto"]}, "sweep.metod: unknown key 'metod': did you mean 'method'"),
        ({"level": [0.1, 2]}, "sweep.level: 2 is greater than"),
        ({"level": 0.1}, "sweep.level: 0.1 is not of type 'array'"),
        ({"directed": [True]}, "directed cannot be swept"),
        ({"max_lag": [1, 2]}, "max_lag=1 cannot be fitted: .*only to directed"),
        ({"start": [1, 2], "end": [3, 4, 5]}, "start has 2 values and end has 3"),
        (
            {"start": [1, 4], "end": [4, 4]},
            "start=4, end=4 cannot be fitted: start=4 must come before",
        ),
        ({"seed": list(range(51)), "prune": [True, False]}, "102, which exceeds the limit of 100"),
    ],
)
def test_study_invalid_sweep_raises(sweep, expected_message):
    with pytest.raises(ht.InputError, match=expected_message):
        load_study(sweep=sweep)


def test_study_documented_sweeps_have_two_fits_each():
    config = yaml.safe_load(extract_doc_code_block("docs/comparisons.md", "# compare.yaml"))
    sweeps = Study(config, REPOSITORY_ROOT).sweeps.values()
    fit_lists = [sweep.describe_aggregate_sweep_job(None).settings["fits"] for sweep in sweeps]
    assert list(map(len, fit_lists)) == [2, 2]
