"""Tables with a unit root are rejected, and stationary or sorted ones are not."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import hiddentree as ht

BURN_IN_STEP_COUNT = 100


def simulate_ar1(rng, row_count, coefficient, column_count=5):
    """Return independent AR(1) columns, which are random walks if ``coefficient`` is 1."""
    innovations = rng.normal(size=(row_count + BURN_IN_STEP_COUNT, column_count))
    return lfilter([1], [1, -coefficient], innovations, axis=0)[BURN_IN_STEP_COUNT:]


def add_missing_values(rng, table):
    """Return ``table`` with each value replaced by NaN with probability 0.15."""
    return np.where(rng.random(table.shape) < 0.15, np.nan, table)


def simulate_sorted_table(sort_key, rng):
    """Return the vector ``sort_key`` and four noisy copies as columns, with rows sorted by it."""
    table = np.column_stack(
        [sort_key, sort_key[:, None] + 0.05 * rng.normal(size=(len(sort_key), 4))]
    )
    return table[np.argsort(sort_key)]


def compute_rejection_rate(simulate_table, replicate_count):
    """Return the proportion of ``replicate_count`` tables that `learn` rejects for a unit root.

    ``simulate_table`` maps a random generator to an array; every other array is passed as a
    DataFrame. Assert that each `InputError` suggests a transform.
    """
    rng = np.random.default_rng(0)
    rejection_count = 0
    for replicate in range(replicate_count):
        table = simulate_table(rng)
        try:
            ht.learn(pd.DataFrame(table) if replicate % 2 else table, model="gaussian")
        except ht.InputError as error:
            assert "trend (up or down), returns or difference, or to none" in str(error)
            rejection_count += 1
    return rejection_count / replicate_count


UNIT_ROOT_SIMULATORS = {
    "short": lambda rng: simulate_ar1(rng, 60, 1),
    "long": lambda rng: np.exp(simulate_ar1(rng, 5000, 1) / 100),
    "missing values": lambda rng: add_missing_values(rng, simulate_ar1(rng, 250, 1)),
    "integers": lambda rng: (10 * simulate_ar1(rng, 250, 1)).astype(int),
    "one column": lambda rng: np.c_[rng.normal(size=(1000, 9)), simulate_ar1(rng, 1000, 1, 1)],
}
NO_UNIT_ROOT_SIMULATORS = {
    "independent": lambda rng: simulate_ar1(rng, 25, 0, 200),
    "short autoregression": lambda rng: simulate_ar1(rng, 60, 0.6),
    "long autoregression": lambda rng: add_missing_values(rng, simulate_ar1(rng, 1000, 0.9, 30)),
    "autocorrelated binary": lambda rng: (simulate_ar1(rng, 200, 1) > 0) * 1.0,
    "sorted ordinal": lambda rng: np.sort(rng.integers(1, 8, (200, 4)), axis=0),
    "continuous sort key": lambda rng: simulate_sorted_table(rng.normal(size=200), rng),
    "discrete sort key": lambda rng: simulate_sorted_table(rng.integers(0, 3, 60), rng),
    "constant or empty": lambda rng: np.tile([1.0, np.nan], (50, 1)),
}


@pytest.mark.parametrize("case", UNIT_ROOT_SIMULATORS)
def test_learn_random_walks_are_rejected(case):
    assert compute_rejection_rate(UNIT_ROOT_SIMULATORS[case], replicate_count=60) >= 0.9


@pytest.mark.parametrize("case", NO_UNIT_ROOT_SIMULATORS)
def test_learn_tables_without_unit_root_are_accepted(case):
    assert compute_rejection_rate(NO_UNIT_ROOT_SIMULATORS[case], replicate_count=25) == 0


def test_learn_array_input_does_not_import_pandas():
    script = (
        "import sys, numpy, hiddentree;"
        "hiddentree.learn(numpy.random.default_rng(0).normal(size=(99, 3)));"
        "sys.exit('pandas' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
