"""Pairwise-complete correlations of continuous columns, accumulated over blocks of rows."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np

from hiddentree._native.interpreting import iterate_vectorized, select_value
from hiddentree._native.kernels import compile_kernel_above
from hiddentree.data.chunks import BlockSummary, ColumnBlock, discard_summary
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray

# Empirical sizes. They affect only speed, memory and the order of summation.
_BATCH_VALUE_COUNT = 1 << 19  # Values that are copied at once: they should stay in the CPU cache.
_MIN_BATCH_ROW_COUNT = 512
_MIN_BAND_COLUMN_COUNT = 256  # Columns that are multiplied at once.
_STREAM_COUNT = 8  # Memory serves several distant streams of rows faster than one.
_MIN_STREAMED_VALUE_COUNT = 200_000
_MIN_STREAMED_ROW_COUNT = 1024
_FOLDED_ROW_LENGTH = 64  # A contiguous column is reshaped to rows of this length, to be vectorized.

_SHIFT_SAMPLE_ROW_COUNT = 32
# A column is centered if twice its midrange exceeds this many ranges. Empirical: a lower ratio
# copies more tables, and a higher one loses more digits of the variance to cancellation.
_MAX_UNCENTERED_OFFSET_RATIO = 5
_MAX_SQUARE_SUM = 1e150  # The product of two such sums does not overflow.
_VARIANCE_TOLERANCE = 1e-13  # A variance below this fraction of the mean square is rounding error.
_WEIGHT_TOLERANCE = 1e-12  # Likewise for a pair's weight, as a fraction of the total weight.
_ROUNDING_SCALE = 1e12  # Equal correlations tie at 12 decimals, whatever the order of summation.


class CorrelationSummary(NamedTuple):
    """Each pair's row count and correlation, and each column's mean and standard deviation.

    ``row_counts`` has the shape (p, p), or (1, 1) if no value is missing.
    """

    row_counts: NumericArray
    correlation: FloatArray
    column_means: FloatArray
    standard_deviations: FloatArray

    def to_covariance(self) -> FloatArray:
        """Return the covariance matrix, which may be indefinite if values are missing."""
        return self.correlation * np.outer(self.standard_deviations, self.standard_deviations)


def correlate_columns(
    blocks: Iterable[ColumnBlock], column_names: list[Hashable], column_order: IndexArray
) -> CorrelationSummary:
    """Return the correlations and moments of the columns of ``blocks``, in ``column_order``.

    Each correlation uses the rows in which both columns are present. Raise InputError if a column
    has an infinite value, or a value whose square is too large to sum.
    """
    accumulator = MomentAccumulator(column_names)
    with np.errstate(over="ignore", invalid="ignore"):
        for block in blocks:
            accumulator.add_block(block)
    return accumulator.compute_summary(column_order)


class MomentAccumulator:
    """Weighted sums of the shifted values and their products, with missing values as zeros.

    Attributes
    ----------
    centering_shift
        The constant subtracted from each column; NaN until the column has had a value.
    total_weight, column_sums
        The weight of all rows, and the weighted sum of each column.
    missing_weights
        The weight of the rows in which each column is missing.
    product_sums
        Of shape (p, p). On and below the diagonal it has the sums of products, and above it the
        weight of the rows in which both columns are missing.
    sums_where_missing
        At ``[:, missing_slot_indices[j], i]``, the sum and the sum of squares of column i over the
        rows in which column j is missing.
    missing_slot_indices
        The complete columns share slot 0, which stays zero, and so cost no time or memory.
    """

    def __init__(self, column_names: list[Hashable]) -> None:
        column_count = len(column_names)
        self.column_names = column_names
        self.centering_shift = np.full(column_count, np.nan)
        self.total_weight = 0.0
        self.column_sums = np.zeros(column_count)
        self.missing_weights = np.zeros(column_count)
        self.product_sums = np.zeros((column_count, column_count))
        self.sums_where_missing = np.zeros((2, 1, column_count))
        self.missing_slot_indices = np.zeros(column_count, np.int64)
        self._band_column_count = max(
            _MIN_BAND_COLUMN_COUNT, 2 * _BATCH_VALUE_COUNT // column_count
        )

    def add_block(self, block: ColumnBlock) -> None:
        """Add the rows of ``block`` to the sums.

        The rows are copied, in batches, only if they must be converted, shifted, weighted or
        filled.
        """
        values = block.values
        if not len(values):
            return
        self._choose_centering_shift(values)
        shift = np.nan_to_num(self.centering_shift)
        if values.dtype == np.float64 and block.row_weights is None and not shift.any():
            column_sums = _compute_column_sums(block)
            if np.isfinite(column_sums).all():
                self._add_filled_rows(values, column_sums, None)
                return
        batch_size = max(_MIN_BATCH_ROW_COUNT, _BATCH_VALUE_COUNT // values.shape[1])
        buffer = np.empty_like(values[:batch_size], np.float64)
        for start in range(0, len(values), batch_size):
            rows = slice(start, start + batch_size)
            batch = buffer[: len(values[rows])]
            np.subtract(values[rows], shift, out=batch, dtype=np.float64)
            weights = None if block.row_weights is None else block.row_weights[rows]
            weights_or_ones = np.ones(len(batch)) if weights is None else weights
            column_sums = weights_or_ones @ batch
            if np.isnan(column_sums).any():
                self._record_and_zero_missing(batch, weights_or_ones)
                column_sums = weights_or_ones @ batch
            self._add_filled_rows(batch, column_sums, weights)

    def _choose_centering_shift(self, values: NumericArray) -> None:
        """Set each unset ``centering_shift`` to the midrange of a row sample of ``values``.

        The shift is 0 unless twice the midrange exceeds `_MAX_UNCENTERED_OFFSET_RATIO` ranges. A
        column that is empty in the sample uses all rows, and remains unset if they are all NaN.
        """
        sample_stride = max(1, len(values) // _SHIFT_SAMPLE_ROW_COUNT)
        for rows in (values[::sample_stride], values):
            unset_indices = np.flatnonzero(np.isnan(self.centering_shift))
            if not len(unset_indices):
                return
            columns = rows[:, unset_indices].astype(np.float64)
            minima, maxima = np.fmin.reduce(columns), np.fmax.reduce(columns)
            # Multiplying by the mask keeps the NaN of an empty column, which so stays unset.
            offset_mask = abs(minima + maxima) > _MAX_UNCENTERED_OFFSET_RATIO * (maxima - minima)
            self.centering_shift[unset_indices] = (minima + maxima) / 2 * offset_mask

    def _record_and_zero_missing(self, values: FloatArray, weights: FloatArray) -> None:
        """Set the missing ``values`` to zero in place, and update the sums over incomplete rows."""
        column_count = values.shape[1]
        missing_mask = np.isnan(values)
        values[missing_mask] = 0
        slots = self.missing_slot_indices
        if not slots.any():
            self.sums_where_missing = np.zeros((2, column_count + 1, column_count))
        incomplete_indices = np.flatnonzero(missing_mask.any(axis=0))
        new_indices = incomplete_indices[slots[incomplete_indices] == 0]
        slots[new_indices] = slots.max() + 1 + np.arange(len(new_indices))
        self.missing_weights += weights @ missing_mask
        _add_incomplete_rows(
            np.ascontiguousarray(values),
            np.ascontiguousarray(missing_mask),
            np.array(weights, np.float64),
            np.flatnonzero(missing_mask.T),
            slots,
            self.sums_where_missing,
            self.product_sums,
        )

    def _add_filled_rows(
        self, values: FloatArray, column_sums: FloatArray, weights: FloatArray | None
    ) -> None:
        """Add shifted ``values`` that have no NaN, whose weighted sums are ``column_sums``.

        ``weights`` is None for unit weights. Raise InputError if a column has an infinite value, or
        its sum of squares reaches `_MAX_SQUARE_SUM`.
        """
        self.total_weight += len(values) if weights is None else weights.sum()
        self.column_sums += column_sums
        if weights is not None:
            values = values * np.sqrt(weights)[:, None]
        for start in range(0, values.shape[1], self._band_column_count):
            band = slice(start, start + self._band_column_count)
            band_values = values[:, band]
            self.product_sums[band, :start] += band_values.T @ values[:, :start]
            diagonal_block = self.product_sums[band, band]
            lower_mask = np.tri(len(diagonal_block), dtype=bool)
            np.add(
                diagonal_block, band_values.T @ band_values, out=diagonal_block, where=lower_mask
            )
        square_sums = self.product_sums.diagonal()
        overflow_mask = ~(square_sums < _MAX_SQUARE_SUM)
        overflow_mask |= np.isnan(self.centering_shift) & (square_sums > 0)
        if overflow_mask.any():
            names = format_names(self.column_names[j] for j in np.flatnonzero(overflow_mask))
            raise InputError(
                f"column {names} holds infinite values, or values so large that their variance "
                "overflows. Correct them, or mark them as missing",
                ErrorCode.INVALID_DATA,
            )

    def compute_summary(self, column_order: IndexArray) -> CorrelationSummary:
        """Return the summary, in ``column_order``. This overwrites the sums, so call it once."""
        column_count = len(column_order)
        observed_weights = self.total_weight - self.missing_weights
        divisors = np.maximum(observed_weights, 1)
        means = self.column_sums / divisors
        mean_squares = self.product_sums.diagonal() / divisors
        variances = mean_squares - means**2
        variances = np.where(variances > _VARIANCE_TOLERANCE * mean_squares, variances, 0)
        _convert_sums_to_correlations(
            self.product_sums,
            self.total_weight,
            self.missing_weights,
            self.column_sums,
            self.sums_where_missing,
            self.missing_slot_indices,
        )
        del self.sums_where_missing
        correlation = np.eye(column_count)
        has_missing = self.missing_slot_indices.any()
        row_counts = np.empty(correlation.shape if has_missing else (1, 1), np.int32)
        np.fill_diagonal(row_counts, np.rint(observed_weights[column_order]))
        _unpack_triangles(self.product_sums, column_order, correlation, row_counts)
        return CorrelationSummary(
            row_counts,
            correlation,
            column_means=(means + np.nan_to_num(self.centering_shift))[column_order],
            standard_deviations=np.sqrt(variances)[column_order],
        )


def _compute_column_sums(block: ColumnBlock) -> FloatArray:
    """Return the column sums of ``block``.

    If it is contiguous and finite, with at least `_MIN_STREAMED_VALUE_COUNT` values and
    `_MIN_STREAMED_ROW_COUNT` rows, also pass its extremes to ``block.report_summary``.
    """
    values = block.values
    row_count, column_count = values.shape
    is_below_stream_threshold = (
        values.size < _MIN_STREAMED_VALUE_COUNT or row_count < _MIN_STREAMED_ROW_COUNT
    )
    if (
        is_below_stream_threshold
        or not values.flags.forc
        or block.report_summary is discard_summary
    ):
        return np.asarray(np.ones(row_count) @ values)
    if values.flags.c_contiguous:
        fold_length = 1
        matrices = [values]
    else:
        fold_length = _FOLDED_ROW_LENGTH
        folded_count = row_count // fold_length * fold_length
        matrices = [column[:folded_count].reshape(-1, fold_length) for column in values.T]
    matrix_height, matrix_width = matrices[0].shape
    streamed_height = matrix_height // _STREAM_COUNT * _STREAM_COUNT
    sums = np.zeros((len(matrices), matrix_width))
    minima = np.full_like(sums, np.inf)
    maxima = np.full_like(sums, -np.inf)
    for k, matrix in enumerate(matrices):
        streams = matrix[:streamed_height].reshape(_STREAM_COUNT, -1, matrix_width)
        streams.flags.writeable = False  # The kernel then compiles for one array type.
        _accumulate_sums_and_extremes(streams, sums[k], minima[k], maxima[k])
    # The last streamed row is included, so that there is a row to take extremes from.
    tail_rows = values[streamed_height * fold_length - 1 :]
    column_sums = sums.reshape(column_count, -1).sum(axis=1) + tail_rows[1:].sum(axis=0)
    column_minima = np.minimum(minima.reshape(column_count, -1).min(axis=1), tail_rows.min(axis=0))
    column_maxima = np.maximum(maxima.reshape(column_count, -1).max(axis=1), tail_rows.max(axis=0))
    if np.isfinite(column_sums).all():
        block.report_summary(
            BlockSummary(extremes=(column_minima, column_maxima), is_complete=True)
        )
    return np.asarray(column_sums)


@compile_kernel_above(missing_entries=20_000)
def _add_incomplete_rows(
    values: FloatArray,
    missing_mask: BoolArray,
    weights: FloatArray,
    missing_entries: IndexArray,
    slots: IndexArray,
    sums_where_missing: FloatArray,
    product_sums: FloatArray,
) -> None:
    """Add each row of ``values`` to the sums of the columns that it lacks, in place.

    ``missing_entries`` are the flat indices of the transposed ``missing_mask``. The time is
    proportional to their number. The last three arguments are those of `MomentAccumulator`.
    """
    row_count, column_count = values.shape
    for entry in missing_entries:
        j, i = divmod(entry, row_count)
        row, weight = values[i], weights[i]
        sums, square_sums = sums_where_missing[0, slots[j]], sums_where_missing[1, slots[j]]
        for k in iterate_vectorized(column_count):
            sums[k] += weight * row[k]
            square_sums[k] += weight * row[k] * row[k]
        joint_weights, later_mask = product_sums[j, j + 1 :], missing_mask[i, j + 1 :]
        for k in iterate_vectorized(len(later_mask)):
            joint_weights[k] += weight * later_mask[k]


@compile_kernel_above(streams=2_000_000)
def _accumulate_sums_and_extremes(
    streams: FloatArray, sums: FloatArray, minima: FloatArray, maxima: FloatArray
) -> None:
    """Update each column's sum and extremes in place, from ``streams`` (streams, rows, columns)."""
    for i in range(streams.shape[1]):
        for j in iterate_vectorized(len(sums)):
            total, minimum, maximum = sums[j], minima[j], maxima[j]
            for stream in range(_STREAM_COUNT):
                value = streams[stream, i, j]
                total += value
                minimum = select_value(value < minimum, value, minimum)
                maximum = select_value(value > maximum, value, maximum)
            sums[j], minima[j], maxima[j] = total, minimum, maximum


@compile_kernel_above(product_sums=1_000_000)
def _convert_sums_to_correlations(
    product_sums: FloatArray,
    total_weight: float,
    missing_weights: FloatArray,
    column_sums: FloatArray,
    sums_where_missing: FloatArray,
    slot_indices: IndexArray,
) -> None:
    """Overwrite ``product_sums`` with correlations below its diagonal and pair weights above it.

    The parameters are the attributes of `MomentAccumulator`. The weights are written only if a
    value is missing. A pair in which a column is constant gets a correlation of 0.
    """
    has_missing = sums_where_missing.shape[1] > 1
    square_sums = np.empty(len(column_sums))
    for i in range(len(column_sums)):
        square_sums[i] = product_sums[i, i]
        for j in iterate_vectorized(i):
            i_slot, j_slot = np.uint64(slot_indices[i]), np.uint64(slot_indices[j])
            pair_weight = total_weight
            if has_missing:
                pair_weight = (
                    total_weight - missing_weights[i] - missing_weights[j] + product_sums[j, i]
                )
                product_sums[j, i] = pair_weight
            i_sum = column_sums[i] - sums_where_missing[0, j_slot, i]
            j_sum = column_sums[j] - sums_where_missing[0, i_slot, j]
            i_variation = (
                square_sums[i] - sums_where_missing[1, j_slot, i] - i_sum * i_sum / pair_weight
            )
            j_variation = (
                square_sums[j] - sums_where_missing[1, i_slot, j] - j_sum * j_sum / pair_weight
            )
            is_defined = (
                (pair_weight > _WEIGHT_TOLERANCE * total_weight)
                & (i_variation > _VARIANCE_TOLERANCE * square_sums[i])
                & (j_variation > _VARIANCE_TOLERANCE * square_sums[j])
            )
            covariation = product_sums[i, j] - i_sum * j_sum / pair_weight
            correlation = covariation / np.sqrt(i_variation * j_variation)
            correlation = np.rint(correlation * _ROUNDING_SCALE) / _ROUNDING_SCALE
            correlation = select_value(abs(correlation) > 1, np.sign(correlation), correlation)
            product_sums[i, j] = select_value(is_defined, correlation, 0.0)


@compile_kernel_above(triangles=1_000_000)
def _unpack_triangles(
    triangles: FloatArray,
    column_order: IndexArray,
    correlation: FloatArray,
    row_counts: NumericArray,
) -> None:
    """Copy the lower triangle of ``triangles`` to ``correlation``, the upper to ``row_counts``.

    Both outputs are made symmetric and permuted to ``column_order``. A 1 x 1 ``row_counts`` is
    unchanged.
    """
    for output_i, i in enumerate(column_order):
        for output_j in iterate_vectorized(output_i):
            j = column_order[output_j]
            lower, upper = select_value(i < j, i, j), select_value(i < j, j, i)
            correlation[output_i, output_j] = triangles[upper, lower]
            correlation[output_j, output_i] = triangles[upper, lower]
            if len(row_counts) > 1:
                row_count = np.rint(triangles[lower, upper])
                row_counts[output_i, output_j] = row_counts[output_j, output_i] = row_count
