"""Sums of products of every two series at each lag: the main cost of a large directed fit."""

from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy import scipy.fft

from hiddentree._native.kernels import limit_blas_to_one_thread, map_in_threads
from hiddentree.graph import BoolArray, IndexArray, NumericArray

# These are empirical, and affect only time and memory.
_FFT_LENGTH_PER_OVERLAP = 6  # Consecutive segments then overlap by at most a sixth.
_FFT_COST = 250  # Of transforming one value, in multiplications of a matrix product.
_CROSS_SPECTRUM_COST = 4  # In matrix products at one lag.
_BLOCK_SIZE = 100  # In series. The cross-spectra of two blocks fit in the processor's cache.


def sum_lagged_products(
    current: NumericArray,
    lagged: NumericArray,
    max_lag: int,
    step_indices: IndexArray | None = None,
) -> NumericArray:
    """Sum ``current[i, t] * lagged[j, t - lag]`` over t, indexed [lag, i, j], up to ``max_lag``.

    The arrays have the same number of steps and no NaN. The sums have their precision, float32 or
    float64, and are exact only up to rounding error, even for integers. If ``step_indices`` gives
    each step's index within its trial, no product spans two trials.

    >>> sum_lagged_products(np.array([[1.0, 2, 3]]), np.array([[1.0, 10, 100]]), 2).ravel()
    array([321.,  32.,   3.])
    """
    if step_indices is not None and not step_indices[1:].all():
        is_symmetric = current is lagged
        current = _separate_trials(current, step_indices, max_lag)
        lagged = current if is_symmetric else _separate_trials(lagged, step_indices, max_lag)
    if _is_fft_faster(len(current), len(lagged), max_lag):
        return _sum_by_overlap_save(current, lagged, max_lag)
    if len(current) == len(lagged) == 1:
        padded_values = np.append(current, np.zeros(max_lag, current.dtype))
        return np.correlate(padded_values, lagged[0])[:, None, None]
    return np.array([current[:, lag:] @ lagged[:, : -lag or None].T for lag in range(max_lag + 1)])


def sum_masked_products(values: NumericArray, step_mask: BoolArray, max_lag: int) -> NumericArray:
    """Return `sum_lagged_products` of ``values`` with itself, over the steps t in ``step_mask``."""
    masked_values = values * step_mask
    if not _is_fft_faster(len(values), len(values), max_lag):
        return sum_lagged_products(masked_values, values, max_lag)
    # The symmetric sums take half the time, and lack only the steps t - lag outside the mask.
    sums = _sum_by_overlap_save(masked_values, masked_values, max_lag)
    for lag in range(1, max_lag + 1):
        steps = np.flatnonzero(step_mask[lag:] & ~step_mask[:-lag])
        sums[lag] += values[:, steps + lag] @ values[:, steps].T
    return sums


def _is_fft_faster(current_count: int, lagged_count: int, max_lag: int) -> bool:
    """Return whether `_sum_by_overlap_save` is the faster method for these numbers of series."""
    saved_cost = (max_lag + 1 - _CROSS_SPECTRUM_COST) * current_count * lagged_count
    return saved_cost > _FFT_COST * (current_count + lagged_count)


def _separate_trials(values: NumericArray, step_indices: IndexArray, gap: int) -> NumericArray:
    """Return ``values`` with ``gap`` columns of zeros between consecutive trials."""
    columns = np.arange(len(step_indices))
    columns[1:] += gap * np.cumsum(step_indices[1:] == 0)
    separated_values = np.zeros((len(values), columns[-1] + 1), values.dtype)
    separated_values[:, columns] = values
    return separated_values


def _sum_by_overlap_save(current: NumericArray, lagged: NumericArray, max_lag: int) -> NumericArray:
    """Compute `sum_lagged_products` for one trial, from the cross-spectra of short segments.

    Each segment of ``current`` is correlated with that of ``lagged`` and the ``max_lag`` steps
    before it. Their cross-spectra are summed over segments by one matrix product for each
    frequency. For 16 lags, that takes a sixth of the operations of one product for each lag.

    If the two arrays are one object, the ``max_lag`` steps after a segment are included too. The
    negative lags of the pair (i, j) then give the pair (j, i), which halves the products.
    """
    is_symmetric = current is lagged
    overlap = 2 * max_lag if is_symmetric else max_lag
    fft_length = scipy.fft.next_fast_len(_FFT_LENGTH_PER_OVERLAP * overlap, real=True)
    transform_segments = partial(
        _transform_segments, stride=fft_length - overlap, length=fft_length
    )
    sums = np.empty((max_lag + 1, len(current), len(lagged)), np.result_type(current, lagged))
    # The rows of the inverse real transform that give the lags up to ``overlap``.
    units = np.eye(fft_length // 2 + 1, dtype=sums.dtype)
    cosines, sines = scipy.fft.irfft([units, 1j * units], fft_length)[..., : overlap + 1].mT
    inverse_transform = cosines - 1j * sines
    row_blocks, column_blocks = _list_blocks(len(current)), _list_blocks(len(lagged))

    def transform_lagged(columns: slice) -> NumericArray:
        """Return the spectra of ``columns`` of ``lagged``, indexed [frequency, segment, series]."""
        return transform_segments(lagged[columns], max_lag, overlap - max_lag).mT

    def fill_rows(index: int) -> None:
        """Fill the block of rows at ``index`` of ``sums``, and any symmetric block of columns."""
        rows = row_blocks[index]
        current_spectra = transform_segments(current[rows], 0, 0).conj()
        for columns, lagged_spectra in lagged_blocks[index if is_symmetric else 0 :]:
            block_sums = np.tensordot(inverse_transform, current_spectra @ lagged_spectra, 1).real
            if is_symmetric:
                sums[:, columns, rows] = block_sums[max_lag:].mT
            sums[:, rows, columns] = block_sums[max_lag::-1]

    use_threads = len(row_blocks) > 1
    with limit_blas_to_one_thread():
        spectra = map_in_threads(transform_lagged, column_blocks, use_threads)
        lagged_blocks = list(zip(column_blocks, spectra, strict=True))
        list(map_in_threads(fill_rows, range(len(row_blocks)), use_threads))
    return sums


def _list_blocks(row_count: int) -> list[slice]:
    """Split ``row_count`` rows into blocks of `_BLOCK_SIZE`."""
    return [slice(start, start + _BLOCK_SIZE) for start in range(0, row_count, _BLOCK_SIZE)]


def _transform_segments(
    values: NumericArray, before_count: int, after_count: int, stride: int, length: int
) -> NumericArray:
    """Return the spectra of the segments of ``values``, indexed [frequency, row, segment].

    A segment holds ``stride`` steps, the ``before_count`` steps before them and the ``after_count``
    after them, with zeros outside ``values``. It is padded with zeros to ``length``.
    """
    padding = before_count, after_count + -values.shape[1] % stride
    windows = sliding_window_view(
        np.pad(values, [(0, 0), padding]), before_count + stride + after_count, axis=1
    )
    return np.asarray(scipy.fft.rfft(windows[:, ::stride].transpose(2, 0, 1), length, axis=0))
