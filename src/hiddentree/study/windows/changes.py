"""The permutation test of a change in the dependence, and of each edge's period of change."""

import math
from collections.abc import Collection

import numpy as np
import pandas as pd
lazy from scipy.stats import rankdata

from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.study.column_pairs import PairKey, list_pair_keys
from hiddentree.study.windows.bins import BinCorrelations, Feature
from hiddentree.study.windows.fits import RollingWindows

_PERMUTATION_COUNT = 999  # At p = 0.05, the Monte Carlo standard error is 0.007.
_MIN_BIN_COUNT = 8  # With fewer, no break reaches 5%: its p-value is at least 2 / C(7, 3).
_DECIMAL_COUNT = 9  # Statistics that agree to this many decimals are tied.
_TOLERANCE = 10.0**-_DECIMAL_COUNT
_CHANGE_COLUMNS = ["start", "end", "correlation_inside", "correlation_outside", "measured_on"]


def find_changes(
    windows: RollingWindows, graphs: Collection[Graph], seed: int
) -> tuple[float, pd.DataFrame]:
    """Return the p-value of any change in ``windows``, and a row for each edge of ``graphs``.

    A row has the fields of the `PairKey`, and the period from ``start`` to ``end`` in which the
    correlation differs most from that in the other rows (Levin and Kline 1985). Its ``p_value``
    compares that difference with the largest over all pairs and periods, when the bins are permuted
    (Westfall and Young 1993). The clearest change is first.

    The overall p-value combines that largest difference, the largest summed over the pairs, and the
    variance between segments, by permuting the least of their p-values. No edge's is lower. It is
    NaN if there are too few bins.
    """
    changes = pd.DataFrame(columns=[*PairKey._fields, *_CHANGE_COLUMNS, "p_value"])
    names = {str(name) for graph in graphs for name in graph.nodes[: graph.observed_count]}
    table = BinCorrelations(windows, names)
    bins, segment_starts = table.bins, table.segment_starts
    correlations, weights = table.correlations, table.weights
    if len(bins) < _MIN_BIN_COUNT:
        return math.nan, changes
    means = (weights * correlations).sum(axis=0) / (weights.sum(axis=0) + _TOLERANCE)
    deviations = weights * (correlations - means)
    deviations /= np.sqrt((deviations * (correlations - means)).sum(axis=0) + _TOLERANCE)
    # A period that starts with the first segment is the complement of one that ends with the last.
    periods = np.array(np.triu_indices(len(segment_starts), 1)) + 1

    rng = np.random.default_rng(seed)
    statistics = np.empty((_PERMUTATION_COUNT + 1, 3))
    for index in range(len(statistics)):  # The last is of the time order.
        order = rng.permutation(len(bins)) if index < _PERMUTATION_COUNT else np.arange(len(bins))
        contrasts, variance = _scan_periods(
            deviations[order], weights[order], segment_starts, periods
        )
        statistics[index] = contrasts.max(initial=0), contrasts.sum(axis=1).max(), variance
    ranks = rankdata(-statistics.round(_DECIMAL_COUNT), "max", axis=0).min(axis=1)
    p_value = np.mean(ranks <= ranks[-1])

    edge_keys = {key for graph in graphs for key in list_pair_keys(graph)}
    segment_bounds = np.append(segment_starts, len(bins))
    bin_bounds = np.cumsum([0, *map(len, bins)])
    row_by_key = {}
    for index in np.argsort(-contrasts.max(axis=0), kind="stable"):
        source, target = table.pairs[index]
        key = PairKey.from_names(source.column, target.column, source.lag > 0)
        contrast = contrasts[:, index].max()
        if key in row_by_key or key not in edge_keys or contrast < _TOLERANCE:
            continue
        start, stop = segment_bounds[periods[:, contrasts[:, index].argmax()]]
        inside_mask = np.isin(np.arange(len(bins)), range(start, stop))
        row_by_key[key] = (
            *key,
            *windows.times[[bin_bounds[start], bin_bounds[stop] - 1]],
            np.average(correlations[:, index], weights=weights[:, index] * inside_mask),
            np.average(correlations[:, index], weights=weights[:, index] * ~inside_mask),
            _describe_pair(source, target, table.is_prewhitened),
            max(p_value, (statistics[:, 0] >= contrast - _TOLERANCE).mean()),
        )
    return float(p_value), pd.DataFrame(row_by_key.values(), columns=changes.columns)


def _scan_periods(
    deviations: FloatArray, weights: FloatArray, segment_starts: IndexArray, periods: IndexArray
) -> tuple[FloatArray, float]:
    """Return the contrast of each of ``periods`` for each pair, and the variance between segments.

    ``deviations`` (bins, pairs) are multiplied by ``weights``, and scaled to a sum of squares of 1.
    ``periods`` has the first segments, and those after the last. A contrast is the proportion of a
    pair's variance between bins that the period explains.
    """
    sums, sizes = (np.add.reduceat(item, segment_starts) for item in (deviations, weights))
    variance = (sums**2 / sizes.clip(1)).sum()
    sums, sizes = sums.cumsum(axis=0), sizes.cumsum(axis=0)
    starts, stops = periods - 1
    inside_sizes = sizes[stops] - sizes[starts]
    divisors = (inside_sizes * (sizes[-1] - inside_sizes)).clip(1)
    return (sums[stops] - sums[starts]) ** 2 * sizes[-1] / divisors, float(variance)


def _describe_pair(source: Feature, target: Feature, is_prewhitened: bool) -> str:
    """Return how ``source`` and ``target`` differ from their plain columns, or an empty string."""
    parts = [f"{x.column} = {x.category}" for x in (source, target) if x.category is not None]
    if source.lag:
        parts.append(f"lag {source.lag}")
    if is_prewhitened:
        parts.append("innovations")
    return ", ".join(parts)
