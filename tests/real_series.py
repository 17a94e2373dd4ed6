"""Real recordings with known edges, and null and positive tables from pools of real series."""

from typing import NamedTuple

import numpy as np
import pandas as pd

WINDOW_LENGTHS = {"hourly": 1000, "monthly": 240, "prices": 1000, "rivers": 1000, "servers": 500}
MAX_AUTOREGRESSIVE_ORDER = 30  # More than the 24 steps of an hourly series' daily cycle.
MIN_STEPS_PER_LAG = 8  # Empirical: it limits the order for a short series.
MAX_WINDOW_COUNT = 8
MAX_DRAW_COUNT = 200  # Random windows may leave no gap for another, so the draw then restarts.
INJECTED_COEFFICIENT = 0.3
MAX_INJECTED_LAG = 2
INJECTED_EDGE = (0, 1)


class Recording(NamedTuple):
    """A ``table`` of real series. Its ``open_edges`` are neither required nor counted as false."""

    table: pd.DataFrame
    true_edges: set[tuple[str, str]]
    open_edges: set[tuple[str, str]]


class SeriesPool(NamedTuple):
    """Long real series, each a table of ``clock`` and ``value``, and the steps in a window."""

    series_tables: list[pd.DataFrame]
    window_length: int


def load_recordings(directory):
    """Return the `Recording` of each ``<name>.arrows.csv`` in ``directory``, by name."""
    recordings = {}
    for path in sorted(directory.glob("*.arrows.csv")):
        name = path.name.removesuffix(".arrows.csv")
        rows = pd.read_csv(path, dtype=str).to_numpy().tolist()
        recordings[name] = Recording(
            table=pd.read_csv(directory / f"{name}.csv.gz"),
            true_edges={(u, v) for u, v, status in rows if status == "true"},
            open_edges={(u, v) for u, v, status in rows if status == "open"},
        )
    return recordings


def load_pools(directory):
    """Return the `SeriesPool` of each key of `WINDOW_LENGTHS` in ``directory``, by name."""
    pools = {}
    for name, window_length in WINDOW_LENGTHS.items():
        pool_table = pd.read_csv(directory / f"pool-{name}.csv.gz")
        pools[name] = SeriesPool(
            [table for _, table in pool_table.groupby("series")], window_length
        )
    return pools


def draw_disjoint_windows(pool, window_count, rng):
    """Return ``window_count`` non-constant windows of ``pool`` whose clocks do not overlap.

    The shape is (steps, windows).
    """
    while True:
        windows = []
        intervals = []
        for _ in range(MAX_DRAW_COUNT):
            table = pool.series_tables[rng.integers(len(pool.series_tables))]
            window = table[rng.integers(len(table)) :][: pool.window_length]
            interval = pd.Interval(*window["clock"].iloc[[0, -1]], closed="both")
            is_usable = len(window) == pool.window_length and window["value"].std() > 0
            if is_usable and not any(map(interval.overlaps, intervals)):
                intervals.append(interval)
                windows.append(window["value"].to_numpy(float))
            if len(windows) == window_count:
                return np.column_stack(windows)


def draw_null_table(pool, seed):
    """Return 2 to `MAX_WINDOW_COUNT` unrelated windows of ``pool``, as the columns of an array."""
    rng = np.random.default_rng(seed)
    return draw_disjoint_windows(pool, rng.integers(2, MAX_WINDOW_COUNT + 1), rng)


def compute_innovations(values):
    """Return the residuals of the autoregression of the 1-D array ``values`` with the least AIC.

    The initial steps, which lack some candidate lag, are omitted.
    """
    max_order = min(MAX_AUTOREGRESSIVE_ORDER, len(values) // MIN_STEPS_PER_LAG)
    windows = np.lib.stride_tricks.sliding_window_view(values - values.mean(), max_order + 1)
    response = windows[:, -1]
    basis, _ = np.linalg.qr(np.column_stack([np.ones(len(windows)), windows[:, -2::-1]]))
    residuals_by_order = response[:, None] - np.cumsum(basis * (response @ basis), axis=1)
    variances = residuals_by_order.var(axis=0).clip(np.finfo(float).tiny)
    aic_values = len(response) * np.log(variances) + 2 * np.arange(max_order + 1)
    return residuals_by_order[:, aic_values.argmin()]


def draw_positive_table(pool, seed, signal):
    """Return a null table in which column 0 is added to column 1, one or two steps later.

    ``signal`` is "values" or "innovations": the part of column 0 that is added. The coefficient is
    `INJECTED_COEFFICIENT`, in units of the standard deviations of the two columns' innovations.
    """
    table = draw_null_table(pool, seed)
    source, target = INJECTED_EDGE
    source_innovations = compute_innovations(table[:, source])
    scale = compute_innovations(table[:, target]).std() / source_innovations.std()
    padded_innovations = np.pad(source_innovations, (len(table) - len(source_innovations), 0))
    added_values = {"values": table[:, source], "innovations": padded_innovations}[signal]
    lag = 1 + seed % MAX_INJECTED_LAG
    table[lag:, target] += INJECTED_COEFFICIENT * scale * added_values[:-lag]
    return table[lag:]
