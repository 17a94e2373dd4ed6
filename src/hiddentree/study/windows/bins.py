"""The correlations of pairs of columns in bins of consecutive rows.

Each bin is standardized by itself, so a change of a column's level or volatility hardly affects
them. A bin outlasts the autocorrelation, so bins are exchangeable if the dependence is constant.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiddentree.data.time_index.timeline import get_continuation_mask
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.statistics.autocorrelation import (
    AUTOREGRESSION_ORDER,
    compute_innovations,
    standardize_columns,
)
from hiddentree.study.windows.fits import RollingWindows, center_series

# In rows, or in clusters without times. Standardization costs a bin about 3, as in Fisher's z.
_MIN_BIN_LENGTH = 20
# Standardization removes the slow components of a single series, so its bins need not outlast
# those. Rounded to the windows, 15 bins become at least 10, and a break can have p = 2 / C(10, 5).
_MIN_SERIES_BIN_COUNT = 15
# These bound the time.
_MAX_BIN_COUNT = 400
_MAX_SEGMENT_COUNT = 40
_MAX_PAIR_COUNT = 1000
_MAX_INDICATOR_COUNT = 5
_MAX_LAG = 5


class Feature(NamedTuple):
    """The values of ``column``, ``lag`` steps earlier, or their indicator of a ``category``."""

    column: str
    category: str | None
    lag: int = 0


class BinCorrelations:
    """The correlations among the columns ``column_names`` of ``windows``, in bins of rows.

    Attributes
    ----------
    bins, segment_starts
        The row indices of each bin, in time order, and the first bin of each segment.
    is_prewhitened
        Whether the correlations are of innovations, since the columns would need longer bins.
    pairs
        The source and the target of each pair. Only a directed fit's sources have lags.
    correlations, weights
        Of shape (bins, pairs). A weight is the number of complete rows less 1, or 0 if a feature is
        constant in them.
    """

    def __init__(self, windows: RollingWindows, column_names: set[str]) -> None:
        features, scores = _build_features(windows, column_names)
        series_indices = np.append(0, np.cumsum(~get_continuation_mask(scores.index)))
        unit_length = len(scores) / windows.unit_count
        min_bin_count = 1 if windows.has_periods else _MIN_SERIES_BIN_COUNT
        max_length = math.ceil(windows.unit_count / min_bin_count)
        block_length = windows.choose_block_length(scores, max_length)
        # A block that exceeds the shortest bin costs power, and one of `max_length` is too short.
        max_plain_length = min(_MIN_BIN_LENGTH / unit_length, max_length - 1)
        self.is_prewhitened = block_length > max(1, max_plain_length)
        if self.is_prewhitened or windows.is_directed:
            scores = center_series(scores)
        if self.is_prewhitened:
            scores = scores.apply(compute_innovations, raw=True)
            scores[scores.groupby(series_indices).cumcount() < AUTOREGRESSION_ORDER] = np.nan
            block_length = windows.choose_block_length(scores, max_length)
        if windows.has_untimed_clusters:
            block_length = _MIN_BIN_LENGTH
        self.bins, self.segment_starts = _split_into_bins(windows, block_length * unit_length)

        lags = range(_MAX_LAG + 1 if windows.is_directed else 1)
        features = [feature._replace(lag=lag) for lag in lags for feature in features]
        values = np.hstack([scores.groupby(series_indices).shift(lag) for lag in lags])
        sources, targets = _select_pairs(features, values, self.bins)
        self.pairs = [(features[u], features[v]) for u, v in zip(sources, targets, strict=True)]
        self.correlations, self.weights = np.zeros((2, len(self.bins), len(sources)))
        for index, rows in enumerate(self.bins):
            x, y = values[rows][:, sources], values[rows][:, targets]
            missing_mask = np.isnan(x + y)
            x[missing_mask] = y[missing_mask] = np.nan
            self.correlations[index] = np.mean(standardize_columns(x) * standardize_columns(y), 0)
            x_mask, y_mask = (np.fmin.reduce(item) < np.fmax.reduce(item) for item in (x, y))
            self.weights[index] = np.where(x_mask & y_mask, (~missing_mask).sum(axis=0) - 1, 0)


def _split_into_bins(windows: RollingWindows, length: float) -> tuple[list[IndexArray], IndexArray]:
    """Return the row indices of bins of about ``length`` rows, and each segment's first bin.

    A segment is one window, or several if they are short or many. No sampling unit is split.
    """
    row_count = len(windows.rows)
    unit_indices = windows.unit_indices
    length = max(length, _MIN_BIN_LENGTH, row_count / _MAX_BIN_COUNT)
    window_count = math.ceil(max(length, row_count / _MAX_SEGMENT_COUNT) / windows.size)
    segment_length = min(window_count * windows.size, max(row_count // 2, math.ceil(length)))
    bins_per_segment = max(1, round(segment_length / length))

    order = np.argsort(unit_indices, kind="stable")
    unit_starts = np.searchsorted(unit_indices[order], unit_indices[order])
    last_bin = max(row_count * bins_per_segment // segment_length - 1, 0)  # It gets the remainder.
    bin_indices = np.minimum(unit_starts * bins_per_segment // segment_length, last_bin)
    bin_indices, bin_starts = np.unique(bin_indices, return_index=True)
    segment_starts = np.unique(bin_indices // bins_per_segment, return_index=True)[1]
    return np.split(order, bin_starts[1:]), segment_starts


def _build_features(
    windows: RollingWindows, column_names: set[str]
) -> tuple[list[Feature], pd.DataFrame]:
    """Return the features of ``column_names`` at lag 0, and their normal scores.

    A nominal column has the indicators of its commonest categories.
    """
    columns = {}
    for name, column in windows.rows.rename(columns=str).items():
        if name not in column_names:
            continue
        if column.dtype != "category" or column.cat.ordered or column.nunique() <= 2:
            columns[Feature(str(name), None)] = column
            continue
        for category in column.value_counts().index[:_MAX_INDICATOR_COUNT]:
            indicator = column.eq(category).astype(float).where(column.notna())
            columns[Feature(str(name), str(category))] = indicator
    return list(columns), windows.compute_scores(pd.DataFrame(dict(enumerate(columns.values()))))


def _select_pairs(
    features: list[Feature], values: FloatArray, bins: list[IndexArray]
) -> tuple[IndexArray, IndexArray]:
    """Return the indices into ``features`` of the sources and the targets of the pairs to test.

    The features at lag 0 must be first. Past `_MAX_PAIR_COUNT`, each feature keeps the partners
    with the largest squared correlations, summed over ``bins``. That does not depend on the order
    of the bins, so a permutation test stays valid. With the windows' own edges it would not, since
    one strong window selects an edge.
    """
    target_count = sum(feature.lag == 0 for feature in features)
    squares = np.zeros((len(features), target_count))
    for rows in bins:
        scores = standardize_columns(values[rows])
        squares += (scores.T @ scores[:, :target_count]) ** 2
    column_indices = pd.factorize(pd.Index([feature.column for feature in features]))[0]
    squares[column_indices[:, None] == column_indices[:target_count]] = 0
    scales = np.minimum.outer(squares.max(axis=1), squares.max(axis=0))
    sources, targets = np.nonzero(np.tril(squares, -1))  # Each pair at lag 0 is taken once.
    order = np.argsort(-squares[sources, targets] / scales[sources, targets])[:_MAX_PAIR_COUNT]
    return sources[order], targets[order]
