"""Fits, Monte Carlo and the pair-count kernel, against other tools and the CPU's peak rate."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import baselines
import numba
import numpy as np
import pandas as pd
from measure import (
    TableRows,
    format_duration,
    measure_min_seconds,
    measure_peak_megabytes,
    print_titled_table,
    time_call,
)

import hiddentree as ht
from hiddentree._native.counting import count_pairs
from hiddentree._native.lanes import LANE_COUNT, broadcast_word, load_vector, popcount, store_vector

TABLE_SIZES = [(100, 10**4), (100, 10**5), (1000, 10**4), (1000, 10**5)]  # (columns, rows)
SLOW_PEERS = [baselines.fit_pyagrum, baselines.fit_pgmpy]
# Both limits only bound the running time of this benchmark.
MAX_SLOW_PEER_VALUE_COUNT = 10**6
MAX_REPEATED_FIT_SECONDS = 20

type Fitter = Callable[[Any], Any]


def simulate_gaussian_rows(column_count: int, row_count: int) -> np.ndarray:
    """Return a C-contiguous sample from a random Gaussian tree."""
    seed = column_count + row_count
    edges = ht.shape("random", column_count, (0.5, 0.9), signs="mixed", seed=seed)
    return np.ascontiguousarray(ht.simulate(edges, row_count, model="gaussian"))


def fit_hiddentree(data: Any, model: str = "auto") -> Any:
    """Return the edges that `learn` finds in ``data``."""
    return ht.learn(data, model=model).graph.list_named_edges()


def measure_peer(fit_peer: Fitter, data: Any) -> tuple[list[Any], float, float]:
    """Return the edges that ``fit_peer`` finds in ``data``, its seconds and its extra megabytes."""
    timed_fits = []
    megabytes = measure_peak_megabytes(lambda: timed_fits.append(time_call(fit_peer, data)))
    ((edges, seconds),) = timed_fits
    if seconds <= MAX_REPEATED_FIT_SECONDS:
        seconds = measure_min_seconds(partial(fit_peer, data))
    return list(edges), seconds, megabytes


def compare_with_peers(
    label: str, data: Any, peers: list[Fitter], model: str = "auto"
) -> TableRows:
    """Yield the time and memory on ``data`` of hiddentree with ``model``, then of ``peers``.

    The first row starts with ``label``. A peer's row also has its time relative to hiddentree's,
    and whether it finds the same tree.
    """
    fit_edges = partial(fit_hiddentree, data, model)
    expected_edges = set(map(frozenset, fit_edges()))
    hiddentree_seconds = measure_min_seconds(fit_edges)
    megabytes = measure_peak_megabytes(fit_edges)
    yield [label, "hiddentree", format_duration(hiddentree_seconds), f"{megabytes:.0f}", "", ""]
    for fit_peer in peers:
        edges, seconds, megabytes = measure_peer(fit_peer, data)
        shared_count = len(expected_edges & set(map(frozenset, edges)))
        is_same_tree = shared_count == len(expected_edges) == len(edges)
        yield [
            "",
            fit_peer.__name__.removeprefix("fit_"),
            format_duration(seconds),
            f"{megabytes:.0f}",
            f"{seconds / hiddentree_seconds:,.1f}x",
            "yes" if is_same_tree else f"{shared_count} of {len(expected_edges)} edges",
        ]


def measure_discrete_fits() -> TableRows:
    """Yield the comparison with other tools on binary tables, and on tables of four categories."""
    for column_count, row_count in TABLE_SIZES:
        bits = (simulate_gaussian_rows(column_count, row_count) > 0).astype(np.float32)
        peers = [baselines.fit_deeprob, baselines.fit_numpy_binary]
        if bits.size <= MAX_SLOW_PEER_VALUE_COUNT:
            peers += SLOW_PEERS
        yield from compare_with_peers(f"binary {column_count:,} x {row_count:,}", bits, peers)
    for column_count, row_count in ((30, 10**4), (100, 10**5)):
        codes = np.digitize(simulate_gaussian_rows(column_count, row_count), [-0.7, 0, 0.7])
        peers = [baselines.fit_numpy_categorical, *SLOW_PEERS]
        label = f"4 categories {column_count:,} x {row_count:,}"
        yield from compare_with_peers(label, codes, peers, "categorical")


def measure_input_types() -> TableRows:
    """Yield the speedup over deeprob-kit by input type. deeprob-kit's input is a float32 array."""
    for column_count, row_count in TABLE_SIZES:
        bits = (simulate_gaussian_rows(column_count, row_count) > 0).view(np.uint8)
        floats = bits.astype(np.float32)
        deeprob_seconds = measure_min_seconds(partial(baselines.fit_deeprob, floats))
        row = [f"{column_count:,} x {row_count:,}"]
        for data in (bits, pd.DataFrame(bits), floats, pd.DataFrame(floats)):
            seconds = measure_min_seconds(partial(fit_hiddentree, data))
            row.append(f"{deeprob_seconds / seconds:.1f}x")
        yield row


def measure_gaussian_fits() -> TableRows:
    """Yield the time of a Gaussian fit, against that of the product ``X.T @ X`` alone."""
    for column_count, row_count in TABLE_SIZES:
        rows = simulate_gaussian_rows(column_count, row_count)
        product_seconds = measure_min_seconds(partial(np.matmul, rows.T, rows))
        fit_seconds = measure_min_seconds(partial(fit_hiddentree, rows, "gaussian"))
        yield [
            f"{column_count:,} x {row_count:,}",
            format_duration(product_seconds),
            format_duration(fit_seconds),
            f"{fit_seconds / product_seconds:.2f}x",
        ]


def measure_monte_carlo(trial_count: int = 100, baseline_trial_count: int = 5) -> TableRows:
    """Yield the time per trial of `error_curve` by method, against a NumPy implementation.

    `error_curve` runs ``trial_count`` trials, and the NumPy version ``baseline_trial_count``.
    """
    edges = ht.shape("authors", 100)
    sample_sizes = list(range(5120, 102_401, 5120))
    for model in ("ising", "gaussian"):
        noise = ht.equivalent_noise(0.1, model)
        simulate_baseline = partial(
            baselines.simulate_numpy_error_curve,
            edges,
            sample_sizes,
            model,
            noise,
            baseline_trial_count,
        )
        baseline_seconds = measure_min_seconds(simulate_baseline) / baseline_trial_count
        simulate_curve = partial(
            ht.error_curve, edges, sample_sizes, model=model, noise=noise, trials=trial_count
        )
        correlation_seconds, chow_liu_seconds, refined_seconds = (
            measure_min_seconds(partial(simulate_curve, method=method)) / trial_count
            for method in ("correlation", "chow-liu", "refined")
        )
        yield [
            model,
            format_duration(baseline_seconds),
            format_duration(correlation_seconds),
            f"{baseline_seconds / correlation_seconds:.0f}x",
            format_duration(chow_liu_seconds),
            format_duration(refined_seconds),
        ]


@numba.njit
def _run_scalar_popcount_loop(words: np.ndarray, repeat_count: int) -> int:
    """Return the total popcount of ``words & mask``, for each mask in ``range(repeat_count)``."""
    bit_count = 0
    for mask in range(repeat_count):
        for word in words:
            bit_count += popcount(word & np.uint64(mask))
    return bit_count


@numba.njit
def _run_vector_popcount_loop(words: np.ndarray, repeat_count: int) -> None:
    """Compute the sum of `_run_scalar_popcount_loop` with SIMD vectors, as one total per lane.

    The totals overwrite the first `LANE_COUNT` ``words``, so that the compiler cannot eliminate the
    loop.
    """
    bit_counts = broadcast_word(0)
    for mask in range(repeat_count):
        for offset in range(0, len(words), LANE_COUNT):
            bit_counts = bit_counts + popcount(load_vector(words, offset) & mask)
    store_vector(words, 0, bit_counts)


def measure_pair_count_kernel() -> TableRows:
    """Yield the throughput of `count_pairs` and of a popcount loop, in 1e9 words per second."""
    rng = np.random.default_rng(0)
    words = rng.integers(2**63, size=2048, dtype=np.uint64)  # 16 KB, within the L1 cache.
    repeat_count = 2000
    loop_seconds = min(
        measure_min_seconds(partial(run_loop, words, repeat_count))
        for run_loop in (_run_scalar_popcount_loop, _run_vector_popcount_loop)
    )
    peak_rate = len(words) * repeat_count / loop_seconds
    word_count = 1563  # 100,000 rows, at 64 per word.
    for column_count in (100, 1000):
        bit_planes = rng.integers(2**63, size=(column_count, word_count), dtype=np.uint64)
        seconds = measure_min_seconds(partial(count_pairs, [(bit_planes, np.arange(column_count))]))
        pair_count = column_count * (column_count + 1) / 2
        kernel_rate = pair_count * word_count / seconds
        yield [
            f"{column_count:,}",
            f"{kernel_rate / 1e9:.1f}",
            f"{peak_rate / 1e9:.1f}",
            f"{kernel_rate / peak_rate:.0%}",
        ]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for fit_peer in (baselines.fit_deeprob, *SLOW_PEERS):
        fit_peer(simulate_gaussian_rows(3, 100) > 0)  # So that no import counts as a fit's memory.
    header = ["Columns x rows", "Tool", "Time", "Extra MB", "Slower by", "Same tree"]
    print_titled_table("Discrete fits", header, measure_discrete_fits())
    header = [
        "Columns x rows",
        "Bytes",
        "DataFrame of bytes",
        "`float32`",
        "DataFrame of `float32`",
    ]
    print_titled_table("Faster than deeprob-kit by", header, measure_input_types())
    header = ["Columns x rows", "`X.T @ X`", "hiddentree", "Ratio"]
    print_titled_table("Gaussian fits", header, measure_gaussian_fits())
    header = ["Model", "NumPy and SciPy", "`correlation`", "Faster by", "`chow-liu`", "`refined`"]
    print_titled_table("Monte Carlo, one trial", header, measure_monte_carlo())
    header = ["Columns", "Kernel", "Bare popcount loop", "Ratio"]
    print_titled_table("Pair counts, 10⁹ words per second", header, measure_pair_count_kernel())
