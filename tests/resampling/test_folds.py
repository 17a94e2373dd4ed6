"""Cross-validation folds of a sampling design."""

import numpy as np
import pytest

from hiddentree.resampling.folds import iter_folds
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.statistics.weights import RowWeights

COUNTS = np.full(60, 10_000.0)
CLUSTER_INDICES = np.arange(60) % 12


@pytest.mark.parametrize(
    ("design", "unit_indices", "expected_counts"),
    [
        (SamplingDesign(60), np.arange(60), 1),
        (SamplingDesign(60, block_length=4), np.arange(60) // 4, 1),
        (SamplingDesign(60, cluster_indices=CLUSTER_INDICES), CLUSTER_INDICES, 1),
        (SamplingDesign(60, cluster_indices=np.zeros(60, np.int64)), np.arange(60), 1),
        (SamplingDesign(60, RowWeights(COUNTS, COUNTS), CLUSTER_INDICES), CLUSTER_INDICES, COUNTS),
    ],
)
def test_iter_folds_any_units_partitions_whole_units(design, unit_indices, expected_counts):
    training, validation = np.array(list(iter_folds(design, seed=0)), int).swapaxes(0, 1)
    assert len(validation) == 5
    assert (validation.sum(axis=0) == expected_counts).all()
    assert (training + validation == expected_counts).all()
    unit_fold_pairs = set(zip(unit_indices, validation.argmax(axis=0), strict=True))
    assert len(unit_fold_pairs) == len(set(unit_indices))


def test_iter_folds_counts_have_binomial_variance():
    folds = list(iter_folds(SamplingDesign(60, RowWeights(COUNTS, COUNTS)), seed=0))
    validation = np.array([fold.validation_multiplicities for fold in folds])
    assert (validation.sum(axis=0) == COUNTS).all()
    assert validation.var() == pytest.approx(10_000 * 0.2 * 0.8, rel=0.25)


def test_iter_folds_clusters_of_one_counted_row_stay_whole():
    design = SamplingDesign(60, RowWeights(COUNTS, COUNTS), np.arange(60))
    validation_counts = [fold.validation_multiplicities for fold in iter_folds(design, seed=0)]
    assert np.unique(validation_counts).tolist() == [0, 10_000]


def test_iter_folds_three_clusters_yields_three_folds():
    design = SamplingDesign(60, cluster_indices=np.arange(60) % 3)
    assert [fold.validation_multiplicities.sum() for fold in iter_folds(design, 0)] == [20] * 3
