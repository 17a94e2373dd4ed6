"""Stored trials load with one call, and the stored rows reproduce the stored statistics."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from hiddentree.study.stages import samples, trees

EDGES = [["b", "a", 0.7], ["a", "c", -0.55], ["a", "d", 0.3]]
SIZES = [3, 70, 128, 40_000]
DESIGN_BY_FAMILY = {
    "ising": {"model": "ising", "noise": 0.1, "levels": 2},
    "gaussian": {"model": "gaussian", "noise": 0.5, "levels": 2},
    "categorical": {"model": "ising", "noise": 0.1, "levels": 3},
}


def draw_shard(directory, family, trials=(5, 9)):
    """Run the sampling stage in ``directory``, and return its trial records and its stored rows.

    ``family`` is a key of `DESIGN_BY_FAMILY`. ``trials`` is the start and stop of the range of
    trial indices.
    """
    paths = [directory / name for name in ("samples.npy", "rows.parquet", "model.json")]
    paths[2].write_text(json.dumps(EDGES))
    samples.draw_samples(
        DESIGN_BY_FAMILY[family] | {"seed": 0, "sizes": SIZES, "trials": trials}, *paths
    )
    return np.load(paths[0]), pd.read_parquet(paths[1])


@pytest.mark.parametrize("max_value_count", [4 * 40_000, 4 * 100])
@pytest.mark.parametrize("family", DESIGN_BY_FAMILY)
def test_draw_samples_stored_rows_reproduce_first_trial_statistics(
    family, max_value_count, tmp_path, monkeypatch
):
    monkeypatch.setattr(samples, "MAX_INSPECTION_VALUE_COUNT", max_value_count)
    records, rows = draw_shard(tmp_path, family)
    assert (len(records), list(rows), rows.size) == (4, ["b", "a", "c", "d"], max_value_count)
    if family == "gaussian":
        features = rows.to_numpy(float)
        stored_triangles = records["sums"][0]
    else:
        categories = [1] if family == "ising" else list("abc")
        features = np.column_stack([rows[name] == value for name in rows for value in categories])
        stored_triangles = records["added_counts"][0].cumsum(axis=0)
    for size, triangle in zip(records["sizes"][0], stored_triangles, strict=True):
        if size <= len(rows):
            expected_product_sums = features[:size].T.astype(float) @ features[:size]
            assert triangle == pytest.approx(
                expected_product_sums[np.triu_indices(len(expected_product_sums))], rel=1e-4
            )


def test_draw_samples_gaussian_rows_are_independent_normals(tmp_path):
    rows = draw_shard(tmp_path, "gaussian")[1]
    assert stats.kstest(rows["a"], "norm").pvalue > 0.01
    assert rows["a"].corr(rows["b"]) == pytest.approx(0.7 / 1.5, abs=0.015)
    assert abs(rows["a"].autocorr()) < 0.015


def test_recover_trees_writes_all_batches_as_one_array(tmp_path, monkeypatch):
    draw_shard(tmp_path, "ising", trials=(0, 30))
    monkeypatch.setattr(
        "hiddentree.simulation.store.split_trials_into_batches",
        lambda trials, *_: [trials[:7], trials[7:]],
    )
    paths = [tmp_path / name for name in ("trees.npy", "samples.npy", "model.json")]
    trees.recover_trees(DESIGN_BY_FAMILY["ising"] | {"seed": 0, "method": "correlation"}, *paths)
    edges = np.load(paths[0])
    assert edges.shape == (30, len(SIZES), 3, 2)
    assert all(
        sorted(map(sorted, tree)) == [[0, 1], [1, 2], [1, 3]] for tree in edges[:, -1].tolist()
    )
