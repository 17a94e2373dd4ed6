"""Sparse vector autoregressions under unobserved common factors."""

import numpy as np
from scipy.signal import lfilter


def simulate_factor_system(
    seed,
    process_count,
    *,
    factor_count=1,
    in_dynamics=False,
    max_factor_lag=0,
    edge_lags=(1, 2),
    has_heavy_tails=False,
    step_count=2000,
):
    """Return an array of shape (steps, processes), and its true edges (source, target).

    Each factor is an AR(1) process, and reaches each process at a lag up to ``max_factor_lag``. It
    is added to the innovations if ``in_dynamics``, and otherwise to the measurements. Each process
    but the first has one source, at one of ``edge_lags``, or none if that is empty.
    """
    rng = np.random.default_rng([seed, process_count])
    shape = process_count + factor_count, step_count
    noise = rng.standard_t(3, shape) / np.sqrt(3) if has_heavy_tails else rng.normal(size=shape)
    values, common_parts = noise[:process_count], np.zeros((process_count, step_count))
    for innovations in noise[process_count:]:
        factor = lfilter([1], [1, -rng.uniform(0.3, 0.9)], innovations)
        for row in common_parts:
            loading = rng.uniform(0.5, 1.5) * rng.choice([1, 1, -1])
            row += loading * np.roll(factor, rng.integers(max_factor_lag + 1))
    if in_dynamics:
        values += common_parts
    edges = set()
    for target, row in enumerate(values):
        if target and edge_lags:
            source = int(rng.integers(target))
            coefficient = rng.uniform(0.25, 0.5) * rng.choice([1, -1])
            row += coefficient * np.roll(values[source], rng.choice(edge_lags))
            edges.add((source, target))
        row[:] = lfilter([1], [1, -rng.uniform(0, 0.6)], row)
    return (values if in_dynamics else values + common_parts).T, edges
