"""The survival of edges in shuffled rows, which is what sampling error alone would give.

Rows are shuffled in blocks that retain their autocorrelation, and clusters as a whole. Shuffling
mixes any regimes, which lowers the baseline too, so it is descriptive and not a test.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hiddentree.data.time_index.timeline import get_continuation_mask
from hiddentree.graph import IndexArray
from hiddentree.progress import track_progress
from hiddentree.study.windows.fits import RollingWindows, compute_survival

# The default number of shuffled survivals. If each has a standard deviation of 0.2, their mean has
# a standard error of 0.03.
_TARGET_SURVIVAL_COUNT = 50
# A directed fit loses the lags that span a boundary, so its windows have at most this many blocks.
_MAX_DIRECTED_BLOCK_COUNT = 4


def iter_shuffled_survivals(
    windows: RollingWindows, shuffle_count: int | None, seed: int
) -> Iterator[float]:
    """Yield survivals between consecutive ``windows`` in ``shuffle_count`` shuffles of the rows.

    ``shuffle_count`` is chosen if it is None. An unknown survival is NaN.
    """
    # Windows that share no rows, and their successors, suffice. So the step does not add fits.
    first_indices = range(0, len(windows.start_indices) - 1, windows.disjoint_stride)
    if shuffle_count is None:
        shuffle_count = max(1, _TARGET_SURVIVAL_COUNT // len(first_indices))
    window_length = max(1, windows.size * windows.unit_count // len(windows.rows))
    block_length = windows.choose_block_length(windows.compute_scores(windows.rows), window_length)
    if windows.is_directed:
        block_length = max(block_length, window_length // _MAX_DIRECTED_BLOCK_COUNT)
    rng = np.random.default_rng(seed)
    for _ in track_progress(range(shuffle_count), "Shuffling"):
        rows = _shuffle_rows(windows, windows.unit_indices // block_length, rng)
        indices = sorted({*first_indices, *(index + 1 for index in first_indices)})
        fits = {index: windows.try_fit_window(rows, index) for index in indices}
        yield from (compute_survival(fits[index], fits[index + 1]) for index in first_indices)


def _shuffle_rows(
    windows: RollingWindows, block_indices: IndexArray, rng: np.random.Generator
) -> pd.DataFrame:
    """Return the rows of ``windows`` with their blocks, ``block_indices``, in a random order.

    The index stays, so every series of a panel keeps its times, and its values move in step with
    those of the others. Clusters without times move with their index.
    """
    rows = windows.rows
    ranks = rng.permutation(block_indices.max() + 1)[block_indices]
    if windows.has_untimed_clusters:
        return rows.iloc[np.argsort(ranks, kind="stable")]
    series_codes = np.zeros(len(rows), np.int64)
    if windows.is_diary:  # Each day is a trial, which moves within its subject.
        series_codes = pd.factorize(rows.index.get_level_values(0))[0]
    elif windows.has_periods:
        series_codes[1:] = np.cumsum(~get_continuation_mask(rows.index))
    return rows.iloc[np.lexsort((ranks, series_codes))].set_axis(rows.index)
