"""A dataset's columns in their own units: the covariance of all rows, and a bounded row sample.

Both are computed on first use, from data that do not grow with the row count, and that share no
memory with the user's table. As in a model's covariance, a label counts as its index.
"""

from collections.abc import Callable, Hashable
from functools import partial
from typing import NamedTuple

import numpy as np

from hiddentree.data.chunks import ColumnBlock
from hiddentree.graph import FloatArray
from hiddentree.models.categories import to_numeric_values
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.bit_packed_dataset import BitPackedDataset
from hiddentree.statistics.categorical import CategoricalStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.gaussian import GaussianDataset, GaussianTableStatistics
from hiddentree.statistics.ising import IsingStatistics
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.mixed.value_recorder import MAX_RETAINED_VALUE_COUNT
from hiddentree.statistics.moments import CorrelationSummary, correlate_columns

# The limits of a dataset of bit planes that is retained whole: about 16 MiB of planes or weights.
_MAX_PACKED_VALUE_COUNT = 1 << 26
_MAX_PACKED_ROW_COUNT = 1 << 20


class ColumnValues(NamedTuple):
    """Functions that summarize and sample a dataset, whose columns are in sorted order.

    Attributes
    ----------
    compute_summary
        Returns the moments of all rows. Those of a nominal column are unspecified.
    read_rows
        Returns every ``stride``-th row, in the shape (rows, columns); None if no row was retained.
        A dataset of bit planes has the indices of its categories.
    """

    compute_summary: Callable[[], CorrelationSummary]
    read_rows: Callable[[], FloatArray] | None
    stride: int


def retain_column_values(
    dataset: EncodedDataset, statistics: PairwiseStatistics | None
) -> ColumnValues:
    """Return the values of ``dataset``, whose pairwise ``statistics`` are reused unless None."""
    if isinstance(dataset, MixedDataset):
        return _retain_mixed_values(dataset)
    statistics = statistics or dataset.compute_pairwise_statistics()
    if isinstance(dataset, GaussianDataset):
        assert isinstance(statistics, GaussianTableStatistics)
        summarize = partial(
            CorrelationSummary,
            statistics.row_counts,
            statistics.correlation,
            statistics.raw_means,
            statistics.standard_deviations,
        )
        return ColumnValues(
            summarize, dataset.subsample_values.transpose, dataset.row_subsample.stride
        )
    assert isinstance(dataset, BitPackedDataset)
    summarize_counts = partial(_summarize_binary_columns, dataset.categories)
    value_count = dataset.row_count * len(dataset.categories)
    if value_count > _MAX_PACKED_VALUE_COUNT or dataset.row_count > _MAX_PACKED_ROW_COUNT:
        return ColumnValues(partial(summarize_counts, statistics), None, 1)
    stride = -(-value_count // MAX_RETAINED_VALUE_COUNT)
    return ColumnValues(
        lambda: summarize_counts(dataset.refine_statistics(statistics)),
        partial(_read_category_indices, dataset, stride),
        stride,
    )


def _retain_mixed_values(dataset: MixedDataset) -> ColumnValues:
    """Return the values that ``dataset`` recorded as it was encoded."""
    recorder = dataset.value_recorder
    assert recorder is not None
    names = dataset.column_names
    column_order = dataset.column_order
    summary = recorder.summary
    weights = None if dataset.weights is None else dataset.weights.values[:: recorder.stride].copy()

    def compute_summary() -> CorrelationSummary:
        input_summary = summary or summarize_values(recorder.get_values(), weights, names)
        return CorrelationSummary(
            input_summary.row_counts,
            input_summary.correlation[np.ix_(column_order, column_order)],
            input_summary.column_means[column_order],
            input_summary.standard_deviations[column_order],
        )

    return ColumnValues(
        compute_summary, lambda: recorder.get_values()[:, column_order], recorder.stride
    )


def _read_category_indices(dataset: BitPackedDataset, stride: int) -> FloatArray:
    """Return the category indices of every ``stride``-th row, with NaN for a missing value."""
    column_indices = range(len(dataset.categories))
    codes = np.column_stack([dataset.read_codes(j)[::stride].copy() for j in column_indices])
    return np.where(codes < 0, np.nan, codes)


def _summarize_binary_columns(
    categories: list[list[object]], statistics: PairwiseStatistics
) -> CorrelationSummary:
    """Return the moments of the columns that have two ``categories``; any other has variance 0."""
    if isinstance(statistics, CategoricalStatistics):
        statistics = _count_first_two_categories(statistics)
    assert isinstance(statistics, IsingStatistics)
    low_values, high_values = np.transpose(
        [to_numeric_values(labels) if len(labels) == 2 else (0, 0) for labels in categories]
    )
    differences = high_values - low_values
    prevalence = statistics.prevalence
    return CorrelationSummary(
        statistics.row_counts,
        statistics.correlation * np.outer(np.sign(differences), np.sign(differences)),
        low_values + differences * prevalence,
        abs(differences) * np.sqrt(prevalence * (1 - prevalence)),
    )


def _count_first_two_categories(statistics: CategoricalStatistics) -> IsingStatistics:
    """Return the counts of the first two categories of each column, as those of binary columns."""
    low_indices = statistics.category_offsets[:-1]
    high_indices = low_indices + (statistics.category_counts > 1)
    low_low, high_low, high_high = (
        statistics.joint_counts[np.ix_(rows, columns)]
        for rows, columns in (
            (low_indices, low_indices),
            (high_indices, low_indices),
            (high_indices, high_indices),
        )
    )
    row_counts = low_low + high_low + high_low.T + high_high
    return IsingStatistics(row_counts, high_high, high_high + high_low)


def summarize_values(
    values: FloatArray, weights: FloatArray | None, column_names: list[Hashable]
) -> CorrelationSummary:
    """Return the moments of ``values``, of shape (rows, columns), under the rows' ``weights``."""
    column_indices = range(values.shape[1])
    row_weights = None if weights is None else weights / weights.mean()
    block = ColumnBlock(column_indices, values, row_weights=row_weights)
    return correlate_columns([block], column_names, np.array(column_indices))
