"""The stages that export a fit's loadings and trajectories, and impute a dataset."""

import numpy as np
import pandas as pd
import pytest
from directed_helpers import simulate_linear_system

import hiddentree as ht
from hiddentree.study.cached_table import open_dataset
from hiddentree.study.dataset_fit import format_imputations
from hiddentree.study.stages.figures import chart_dataset
from hiddentree.study.stages.intake import read_dataset
from hiddentree.study.stages.learning import estimate_trajectories, export_loadings, learn_dataset

LOADINGS = [0.8, 0.7, 0.6, 0.5, 0.4]


@pytest.fixture
def table():
    """Return five columns with unit variances and these `LOADINGS` on one factor."""
    rng = np.random.default_rng(0)
    errors = rng.normal(size=(2000, 5)) * np.sqrt(1 - np.square(LOADINGS))
    return pd.DataFrame(rng.normal(size=(2000, 1)) * LOADINGS + errors, columns=list("edcba"))


def test_export_loadings_one_factor_writes_true_loadings_and_escaped_names(table, tmp_path):
    result = ht.learn(table.rename(columns={"a": "=1+1"}), factor_count=1, model="gaussian")
    result.save(tmp_path / "tree.json")
    export_loadings({}, tmp_path / "loadings.csv", tmp_path / "tree.json")
    loadings = pd.read_csv(tmp_path / "loadings.csv")
    assert list(loadings) == ["column", "F1"]
    assert loadings["column"].tolist() == [*"edcb", "'=1+1"]
    assert loadings["F1"].tolist() == pytest.approx(LOADINGS, abs=0.06)


def test_format_imputations_gaussian_model_with_text_covariate_fills_all_values(table, tmp_path):
    table = table[:200].assign(site=np.random.default_rng(1).choice(["north", "south"], 200))
    table.loc[::10, "e"] = np.nan
    table.to_csv(tmp_path / "rows.csv", index=False)
    settings = {"model": "gaussian", "given": ["site"], "imputations": 1}
    dataset = open_dataset(tmp_path / "rows.csv", settings)
    (tmp_path / "imputations.csv").write_text(format_imputations(dataset, dataset.table, settings))
    imputations = pd.read_csv(tmp_path / "imputations.csv")
    assert list(imputations) == ["imputation", "row", *table]
    assert imputations["e"].notna().all()
    assert imputations["site"].tolist() == table["site"].tolist()


def test_estimate_trajectories_cached_fit_tracks_the_hidden_process_in_table_and_chart(tmp_path):
    source_path, rows_path, record_path, tree_path, scores_path, chart_path = (
        tmp_path / name for name in ("a.csv", "a.arrows", "a.json", "b.json", "b.csv", "c.csv")
    )
    series = simulate_linear_system([(0, child, 1, 1.2) for child in range(1, 5)], 2000)
    series.drop(columns="x0").to_csv(source_path, index=False)
    settings = {"directed": True}
    read_dataset(settings, rows_path, record_path, source_path)
    learn_dataset(settings, tmp_path / "edges.csv", tree_path, rows_path, record_path)
    estimate_trajectories({}, scores_path, tree_path, source_path)
    scores = pd.read_csv(scores_path)
    assert scores["row"].tolist() == list(range(2000))
    assert scores["H1"].corr(series["x0"]) > 0.9
    chart_dataset({"kind": "trajectories"}, [], chart_path, scores_path, tree_path)
    pd.testing.assert_frame_equal(pd.read_csv(chart_path), scores[:1000])
    scores.assign(row=scores.index // 100).rename(columns={"row": "id"}).to_csv(
        scores_path, index=False
    )
    chart_dataset({"kind": "trajectories"}, [], chart_path, scores_path, tree_path)
    assert "id" not in pd.read_csv(chart_path)
