"""Seeded generation and simulation of the systems of an experiment on directed trees."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from hiddentree.directed.simulation.systems import TreeProcessModel, generate_random_system


def generate_seeded_system(
    seed: int, index: int, observed_count: int, **options: Any
) -> TreeProcessModel:
    """Draw system ``index`` of an experiment, with the ``options`` of `generate_random_system`."""
    rng = np.random.default_rng([seed, index, observed_count])
    return generate_random_system(observed_count, rng, **options)


def simulate_system(
    system: TreeProcessModel, trial_count: int, step_count: int, seed: int
) -> NDArray[np.float32]:
    """Simulate ``system``, and return an array of shape (trials, steps, observed processes).

    A single trial is stationary, and a smaller ``step_count`` gives a prefix of it. Several trials
    start from independent values, and a smaller ``trial_count`` gives a prefix of them.
    """
    # The coefficients extend the seed, so that systems with one seed have independent noise.
    coefficient_bits = np.array(system.ar_coefficients).view(np.uint64).tolist()
    rng = np.random.default_rng([seed, *coefficient_bits])
    if trial_count == 1:
        return system.simulate_stationary_series(step_count, rng)[None]
    return system.simulate_trials(trial_count, step_count, rng)
