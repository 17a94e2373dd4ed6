"""The heatmap of what a model leaves unexplained."""

import numpy as np
import pandas as pd
import pytest
from studies import REPOSITORY_ROOT

import hiddentree as ht
from hiddentree.output.plots.residual_heatmap import build_residual_heatmap


@pytest.mark.parametrize("options", [{}, {"structure": "graph", "forbidden": [("x3", "x27")]}])
def test_build_residual_heatmap_wide_table_shows_the_sample_minus_the_model_correlation(
    options, tmp_path
):
    table = ht.simulate(ht.shape("chain", 30, 0.7), 1000, model="gaussian").add_prefix("x")
    table[["x3", "x27"]] += np.random.default_rng(5).normal(scale=0.5, size=(1000, 1))
    ht.learn(table, model="gaussian", check=True, **options).save(tmp_path / "tree.json")
    result = ht.load(tmp_path / "tree.json")
    heatmap = build_residual_heatmap(result.fit_record)
    names = [row.name for row in heatmap.rows]
    values = [[float(cell.text or "nan") for cell in row.cells] for row in heatmap.rows]
    residuals = pd.DataFrame(values, names, names).stack().dropna()
    covariance = result.covariance()
    scales = np.sqrt(np.diag(covariance))
    expected_residuals = (table.corr() - covariance / np.outer(scales, scales)).stack()
    assert (len(names), heatmap.omitted_count) == (20, 10)
    assert set(residuals.idxmax()) == {"x3", "x27"}
    np.testing.assert_allclose(residuals, expected_residuals[residuals.index], atol=0.011)


def test_check_residuals_associations_of_opposite_signs_differ_by_their_sizes():
    check = ht.learn(REPOSITORY_ROOT / "data/penguins.csv", check=True).check
    names = list(check.residuals.names)
    residuals = pd.DataFrame(check.residuals.to_array(), names, names)
    assert abs(residuals.loc["bill_depth_mm", "bill_length_mm"]) < 0.2
    assert residuals.loc["bill_depth_mm", "sex"] == pytest.approx(
        check.worst[0].observed - check.worst[0].implied, abs=1e-4
    )
