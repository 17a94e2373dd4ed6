"""The stage that plans a study from a dataset's tree, and its chart."""

import numpy as np
import pandas as pd
import pytest
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.study.plan import Study
from hiddentree.study.stages.figures import chart_dataset
from hiddentree.study.stages.planning import plan_dataset


def run_plan_stages(directory, pilot, **entry):
    """Plan from the fit ``pilot`` with the dataset keys ``entry``, and plot the plan.

    Return the summary's row, the curve, the tied edges and the SVG text of the chart.
    """
    study = Study({"datasets": {"pilot": {"path": "pilot.csv", **entry}}}, REPOSITORY_ROOT)
    settings = study.datasets["pilot"].describe_plan_dataset_job(None).settings
    tree_path = directory / "tree.json"
    pilot.save(tree_path)
    table_paths = [directory / f"{stem}.csv" for stem in ("summary", "curve", "tied_edges")]
    plan_dataset(settings, *table_paths, tree_path)
    image_path = directory / "chart.svg"
    chart_settings = {"kind": "plan", "dpi": 50}
    chart_dataset(chart_settings, [image_path], directory / "plotted.csv", *table_paths[:2])
    summary, curve, tied_edges = map(pd.read_csv, table_paths)
    return summary.iloc[0], curve, tied_edges, image_path.read_text()


def test_plan_dataset_clustered_pilot_equals_plan_study(tmp_path):
    rows = ht.simulate([("a", "b", 0.97), ("b", "c", 0.5)], 300, model="gaussian")
    pilot = ht.learn(rows.assign(site=rows.index // 3), cluster_column="site")
    options = {"tolerance": 0.1, "delta": 0.2}
    summary, curve, tied_edges, svg = run_plan_stages(tmp_path, pilot, plan=options, seed=3)
    expected_plan = ht.plan_study(pilot, **options, seed=3)
    assert summary["row_count"] == expected_plan.row_count
    assert summary["cluster_count"] == np.ceil(expected_plan.row_count / 3)
    assert summary["tied_edge_count"] == 1
    pd.testing.assert_frame_equal(curve, expected_plan.curve)
    pd.testing.assert_frame_equal(tied_edges, expected_plan.tied_edges)
    assert f"in {expected_plan.cluster_count} clusters" in svg


@pytest.mark.parametrize(("method", "reason"), [("auto", "kept no edge"), ("latent", "'latent'")])
def test_plan_dataset_refused_pilot_records_the_reason(tmp_path, method, reason):
    pilot = ht.learn(np.random.default_rng(0).normal(size=(300, 4)), method=method)
    summary, curve, tied_edges, svg = run_plan_stages(tmp_path, pilot, plan=True, method=method)
    assert reason in summary["not_planned"]
    assert pd.isna(summary["row_count"])
    assert curve.empty
    assert tied_edges.empty
    assert "No study was planned" in svg
