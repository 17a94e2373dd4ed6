"""The stage that compares a dataset's groups of rows, and its chart."""

import numpy as np
import pandas as pd
import pytest
from studies import REPOSITORY_ROOT

from hiddentree.study.plan import Study
from hiddentree.study.stages.comparison import compare_dataset
from hiddentree.study.stages.figures import chart_dataset


def test_compare_dataset_groups_without_edges_keep_the_overall_p_value(tmp_path):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 3))).add_prefix("q")
    source_path = tmp_path / "rows.csv"
    rows.assign(arm=rows.index % 2).to_csv(source_path, index=False)
    entry = {"path": str(source_path), "group_column": "arm", "permutation_count": 9}
    study = Study({"datasets": {"trial": entry}, "run": ["trial"]}, REPOSITORY_ROOT)
    dataset = study.datasets["trial"]
    assert "reports/figures/trial_comparison.csv" in study.list_targets()
    assert dataset.describe_read_dataset_job(None).settings["exclude_columns"] == ["arm"]

    table_path, plotted_path = tmp_path / "comparison.csv", tmp_path / "plotted.csv"
    compare_dataset(dataset.describe_compare_dataset_job(None).settings, table_path, source_path)
    image_path = tmp_path / "chart.svg"
    chart_dataset({"kind": "comparison", "dpi": 50}, [image_path], plotted_path, table_path)
    (p_value,) = pd.read_csv(plotted_path)["overall_p_value"]
    assert p_value in np.arange(1, 11) / 10
    assert "No edge joins two columns" in image_path.read_text()


def test_compare_dataset_directed_groups_have_their_own_edges(tmp_path):
    """The rows alternate between two conditions every 100 steps, and only "on" has an edge."""
    values = np.random.default_rng(0).normal(size=(800, 2))
    is_on = np.arange(800) // 100 % 2 == 1
    values[1:, 1] += is_on[1:] * values[:-1, 0]
    rows = pd.DataFrame(values, columns=["x", "y"]).assign(drug=np.where(is_on, "on", "off"))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    entry = {"path": str(tmp_path / "rows.csv"), "group_column": "drug", "directed": True}
    dataset = Study({"datasets": {"trial": entry}}, REPOSITORY_ROOT).datasets["trial"]
    table_path = tmp_path / "comparison.csv"
    settings = dataset.describe_compare_dataset_job(None).settings
    compare_dataset(settings, table_path, tmp_path / "rows.csv")
    (edge,) = pd.read_csv(table_path).to_dict("records")
    assert (edge["source"], edge["target"], edge["is_directed"]) == ("x", "y", True)
    assert np.isnan(edge["strength_off"])
    assert edge["strength_on"] == pytest.approx(np.log(2) / 2, abs=0.08)
    image_path = tmp_path / "chart.svg"
    chart_dataset({"kind": "comparison", "dpi": 50}, [image_path], tmp_path / "a.csv", table_path)
    assert "x → y" in image_path.read_text(encoding="utf-8")
