"""Cross-validation folds that keep each sampling unit whole."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hiddentree.graph import NumericArray
from hiddentree.statistics.sampling_design import SamplingDesign

DEFAULT_FOLD_COUNT = 5  # A convention (Hastie, Tibshirani and Friedman 2009, section 7.10).


class Fold(NamedTuple):
    """Each row's multiplicity in the training set and in the validation set.

    Both are masks, unless the rows have counts. They sum to each row's count.
    """

    training_multiplicities: NumericArray
    validation_multiplicities: NumericArray


def iter_folds(
    design: SamplingDesign, seed: int, fold_count: int = DEFAULT_FOLD_COUNT
) -> Iterator[Fold]:
    """Yield ``fold_count`` folds, whose validation sets partition the rows of ``design`` at random.

    A cluster or a block belongs to one validation set, unless it is the only unit. Otherwise the
    copies of a row with a count are separate units. With fewer than ``fold_count`` units, each is
    a validation set.
    """
    rng = np.random.default_rng(seed)
    frequencies = None if design.weights is None else design.weights.frequencies
    has_groups = design.cluster_count is not None or design.block_length > 1
    is_grouped = has_groups and design.unit_indices.any()
    unit_indices = design.unit_indices if is_grouped else np.arange(design.row_count)
    unit_count = int(unit_indices.max()) + 1
    if frequencies is not None and not is_grouped:
        yield from _iter_frequency_folds(frequencies.astype(np.int64), rng, fold_count)
        return
    fold_indices = (rng.permutation(unit_count) % fold_count)[unit_indices]
    for fold_index in range(min(fold_count, unit_count)):
        validation_mask = fold_indices == fold_index
        if frequencies is None:
            yield Fold(~validation_mask, validation_mask)
        else:
            counts = frequencies.astype(np.int64)
            yield Fold(counts * ~validation_mask, counts * validation_mask)


def _iter_frequency_folds(
    counts: NumericArray, rng: np.random.Generator, fold_count: int
) -> Iterator[Fold]:
    """Assign each of the ``counts`` copies of each row to a fold, independently of the others.

    Equal parts of each count would make the validation set a copy of the training set. A fold is
    omitted if either of its sets is empty.
    """
    remaining_counts = counts
    for remaining_fold_count in range(fold_count, 0, -1):
        validation_counts = rng.binomial(remaining_counts, 1 / remaining_fold_count)
        remaining_counts = remaining_counts - validation_counts
        if 0 < validation_counts.sum() < counts.sum():
            yield Fold(counts - validation_counts, validation_counts)
