"""The rolling windows of a table's rows, the fit of one window, and the survival of its edges."""

import math
from typing import Any

import numpy as np
import pandas as pd

from hiddentree.data.chunks import Chunk
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.time_index.steps import insert_missing_steps
from hiddentree.data.time_index.timeline import get_series_levels
from hiddentree.diagnostics import ErrorCode
from hiddentree.edge_matching import divide_or_nan, match_directed_edges, score_edge_set
from hiddentree.errors import InputError, require_count
from hiddentree.graph import Graph, IndexArray
from hiddentree.options import FitOptions
from hiddentree.result import Result
from hiddentree.statistics.autocorrelation import compute_autocorrelations
from hiddentree.statistics.ranks import compute_normal_scores
from hiddentree.structure import Structure
from hiddentree.study.cached_table import InMemoryTable
from hiddentree.study.dataset_fit import DatasetSettings, fit_dataset
from hiddentree.study.metrics import contract_hidden_nodes

MAX_WINDOW_COUNT = 10_000
_MIN_PAIR_ROW_COUNT = 3  # The correlation of two rows is always 1 or -1.
# The part of a correlation's sampling variance that the boundaries of blocks may remove.
_MAX_LOST_VARIANCE_FRACTION = 0.05
_MAX_AUTOCORRELATION_COLUMN_COUNT = 50  # Bounds the time.


class RollingWindows:
    """The windows ``settings["windows"]`` of ``table``, whose own fit is ``full_result``.

    The constructor raises `InputError` if there are fewer than 2 or more than `MAX_WINDOW_COUNT`.

    Attributes
    ----------
    rows
        The transformed rows, one series after another.
    time_order, times
        The indices of ``rows`` in time order, and their times in that order.
    unit_indices, unit_count
        Each row's sampling unit from 0 (its period, untimed cluster, or itself), and their number.
    size, start_indices
        The number of rows in a window, and each window's first index into ``time_order``.
    disjoint_stride
        The least difference between the indices of two windows that share no rows.
    has_periods, has_untimed_clusters, is_diary
        Whether several series share ``times``; whether the rows have clusters but no such times;
        and whether a time is a day of several steps.
    """

    def __init__(
        self, table: PreprocessedTable, full_result: Structure, settings: DatasetSettings
    ) -> None:
        self._table = table
        self._fit_settings = _build_window_settings(full_result, settings)
        self.is_directed = bool(self._fit_settings.get("directed"))
        self.rows = table.read_ordered_rows(
            None if self.is_directed else FitOptions.from_mixed_settings(settings)
        )
        # The time of a panel is a variable only in the full fit.
        if kinds := self._fit_settings.get("kinds"):
            names = set(map(str, self.rows))
            self._fit_settings["kinds"] = {
                name: kinds[name] for name in kinds if str(name) in names
            }

        panel = table.table.panel
        series_levels = get_series_levels(self.rows.index)
        has_times = self.rows.index.names[-1] not in series_levels
        self.has_periods = bool(series_levels if self.is_directed else panel and has_times)
        self.has_untimed_clusters = bool(panel and not self.has_periods)
        self.is_diary = bool(
            self.is_directed and len(series_levels) > 1 and panel and not panel.is_trials
        )
        self.time_order, self.times = self._order_rows_by_time()
        self.unit_indices = self._number_sampling_units()
        self.unit_count = int(self.unit_indices.max(initial=0)) + 1

        self.size: int = settings["windows"]["size"]
        step = settings["windows"].get("step", self.size)
        self.start_indices = range(0, len(self.rows) - self.size + 1, step)
        self.disjoint_stride = math.ceil(self.size / step)
        if len(self.start_indices) < 2:
            raise InputError(
                f"the table has {len(self.rows):,} rows: too few for two windows of size "
                f"{self.size:,}",
                ErrorCode.INSUFFICIENT_DATA,
            )
        require_count("the number of windows", len(self.start_indices), 2, MAX_WINDOW_COUNT)

    def fit_window(self, rows: pd.DataFrame, window_index: int) -> Graph:
        """Fit the window ``window_index`` of ``rows``, the attribute or a shuffle of it."""
        row_indices = self.time_order[self.start_indices[window_index] :][: self.size]
        if self.is_directed:  # Each unit's rows must be consecutive again.
            chunk = Chunk.from_frame(insert_missing_steps(rows.iloc[np.sort(row_indices)])[0])
        else:
            chunk = self._table.build_chunk(rows.iloc[row_indices])
        result = fit_dataset(InMemoryTable(chunk), self._fit_settings, is_reported=False)
        return _drop_degenerate_edges(result.graph)

    def try_fit_window(self, rows: pd.DataFrame, window_index: int) -> Graph | None:
        """Return `fit_window` of ``rows`` and ``window_index``, or None if it cannot be fitted."""
        try:
            return self.fit_window(rows, window_index)
        except InputError:
            return None

    def compute_scores(self, columns: pd.DataFrame) -> pd.DataFrame:
        """Return the normal scores of ``columns``, in the order of ``rows``, or of their codes."""
        columns = columns.apply(
            lambda x: x.cat.codes.where(x.notna()) if x.dtype == "category" else x
        )
        return pd.DataFrame(compute_normal_scores(columns.to_numpy(float)), self.rows.index)

    def choose_block_length(self, scores: pd.DataFrame, max_length: int) -> int:
        """Return the number of units of ``scores`` to permute as one, at most ``max_length``.

        By Bartlett's formula, a correlation's variance is proportional to 1 + 2 Σ ρ(k)², for
        columns with the autocorrelations ρ. Blocks of length b lose the fraction min(k / b, 1) of
        term k. The length is the least that loses no more than `_MAX_LOST_VARIANCE_FRACTION`.
        """
        if self.has_untimed_clusters:
            return 1
        column_step = math.ceil(scores.shape[1] / _MAX_AUTOCORRELATION_COLUMN_COUNT)
        scores = center_series(scores.iloc[:, ::column_step])
        autocorrelations = compute_autocorrelations(scores.to_numpy())[:max_length]
        # The square of an autocorrelation that is truly 0 has the mean 1 / n.
        terms = 2 * ((autocorrelations**2).mean(axis=1) - 1 / len(scores))
        lags = np.arange(1, len(terms) + 1)
        lost_variances = np.cumsum(lags * terms) / lags + terms.sum() - np.cumsum(terms)
        lengths = lags[lost_variances <= _MAX_LOST_VARIANCE_FRACTION * (1 + terms.sum())]
        return int(lengths.min(initial=max_length))

    def _number_sampling_units(self) -> IndexArray:
        """Return the attribute ``unit_indices``."""
        if self.has_untimed_clusters:
            return np.asarray(pd.factorize(self.rows.index.get_level_values(0))[0])
        if not self.has_periods:
            return np.arange(len(self.rows))
        return np.asarray(pd.factorize(self.times)[0][np.argsort(self.time_order)])

    def _order_rows_by_time(self) -> tuple[IndexArray, pd.Index]:
        """Return the time order of the rows, and their times in that order.

        A single series has its dates, or else its row numbers. A panel has its own times. For a
        directed fit, so have trials; units without times count their rows; and the time of a diary
        is the day, within which the steps order the rows.
        """
        index = self.rows.index
        if not self.has_periods:
            is_dated = index.dtype.kind == "M"
            return np.arange(len(index)), index if is_dated else pd.RangeIndex(len(index))
        series_levels = get_series_levels(index)
        times = index.get_level_values(-1)
        if index.names[-1] in series_levels:
            times = pd.Index(pd.Series(0, index).groupby(level=series_levels).cumcount())
        order = times.argsort(kind="stable")
        if self.is_diary and times.dtype.kind != "M":
            times = index.get_level_values(series_levels[-1])
            if times.dtype.kind == "O":  # A chart takes text for dates.
                times = pd.Index(pd.factorize(times, sort=True)[0])
            order = order[times[order].argsort(kind="stable")]
        return order, times[order]


def center_series(scores: pd.DataFrame) -> pd.DataFrame:
    """Return ``scores`` less the mean of each series of a panel; unchanged for a single series."""
    levels = get_series_levels(scores.index)
    return scores - scores.groupby(level=levels).transform("mean") if levels else scores


def compute_survival(previous_graph: Graph | None, graph: Graph | None) -> float:
    """Return the proportion of the edges of ``previous_graph`` that ``graph`` has; NaN if none.

    Undirected edges are compared after `contract_hidden_nodes`. Directed edges are compared by
    `match_directed_edges`, and a lagged edge between columns must keep its direction even if it is
    not oriented. The result is also NaN if either graph is None.
    """
    if previous_graph is None or graph is None:
        return math.nan
    if graph.is_directed:
        is_observed = previous_graph.edges.max(axis=1) < previous_graph.observed_count
        direction_mask = is_observed & previous_graph.lagged_mask
        matches = match_directed_edges(previous_graph, graph, direction_mask)
        return divide_or_nan(int(matches.sum()), len(matches))
    previous_pairs, pairs = (
        [pair for pair, _ in contract_hidden_nodes(item)] for item in (previous_graph, graph)
    )
    return score_edge_set(previous_pairs, pairs).recall


def _build_window_settings(full_result: Structure, settings: DatasetSettings) -> dict[str, Any]:
    """Return a window's fit settings, with the whole table's model, structure, factors and kinds.

    ``full_result`` is the fit of the whole table. A tree is not pruned unless ``settings`` requests
    it, because that would inflate the mean strength. For a directed fit, return ``settings`` with
    only ``directed`` set.
    """
    if not isinstance(full_result, Result):
        return {**settings, "directed": True}
    window_settings = {"prune": full_result.structure == "graph", **settings}
    window_settings |= {
        "model": full_result.model,
        "structure": full_result.structure,
        "factor_count": full_result.loadings.shape[1],
    }
    if settings.get("structure") == "auto" and full_result.hidden:
        window_settings["method"] = "latent"
    if full_result.model == "mixed":
        window_settings["kinds"] = full_result.kinds.to_dict() | (settings.get("kinds") or {})
    return window_settings


def _drop_degenerate_edges(graph: Graph) -> Graph:
    """Return ``graph`` without edges of zero strength or under `_MIN_PAIR_ROW_COUNT` rows.

    Such edges join columns that are constant or missing in the window. Raise `InputError` if all
    edges are dropped. A directed or edgeless graph is returned unchanged.
    """
    if graph.is_directed or not len(graph.edges):
        return graph
    attributes = graph.edge_attributes
    valid_mask = (attributes["n"] >= _MIN_PAIR_ROW_COUNT) & (attributes["strength"] != 0)
    if not valid_mask.any():
        raise InputError("no two columns vary in the same rows", ErrorCode.INSUFFICIENT_DATA)
    return graph.select_edges(valid_mask)
