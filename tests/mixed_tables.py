"""Simulated tables of mixed column types, and independent columns that are not i.i.d. normal."""

import numpy as np
import pandas as pd
from scipy import stats
from scipy.signal import lfilter

import hiddentree as ht

BURN_IN_STEP_COUNT = 200  # At a coefficient of 0.9, the initial value decays to 7e-10.

# Monotone maps of a standard normal z: normal, log-normal, binary, ordinal and Poisson.
MARGINAL_TRANSFORMS = (
    lambda z, rng: z,
    lambda z, rng: np.exp(1.5 * z),
    lambda z, rng: (z > rng.uniform(-1, 1)).astype(int),
    lambda z, rng: np.digitize(z, np.sort(rng.uniform(-1.5, 1.5, 4))),
    lambda z, rng: stats.poisson.ppf(stats.norm.cdf(z), rng.uniform(0.5, 4)),
)


def generate_random_tree(node_count, seed):
    """Return the edges of a random tree, with correlations of 0.5 to 0.8 and either sign."""
    return ht.shape("random", node_count, (0.5, 0.8), signs="mixed", seed=seed)


def simulate_copula_table(edges, row_count, seed):
    """Return ``row_count`` samples of the Gaussian tree ``edges``, with transformed margins.

    Each column is mapped by one of `MARGINAL_TRANSFORMS`, assigned at random.
    """
    rng = np.random.default_rng(seed)
    gaussian_table = ht.simulate(edges, row_count, model="gaussian", seed=seed)
    transform_indices = rng.permutation(
        np.arange(gaussian_table.shape[1]) % len(MARGINAL_TRANSFORMS)
    )
    return pd.DataFrame(
        {
            column: MARGINAL_TRANSFORMS[index](gaussian_table[column].to_numpy(), rng)
            for column, index in enumerate(transform_indices)
        }
    )


def simulate_observed_mixed_tree(edges, row_count, seed):
    """Return ``row_count`` rows in which each column depends on its parent's observed value.

    ``edges`` lists (parent, child, correlation) in topological order from node 0. About half of the
    columns are binary, so the table does not follow a Gaussian copula tree.
    """
    rng = np.random.default_rng(seed)
    columns = {0: rng.normal(size=row_count)}
    for parent, child, correlation in edges:
        parent_values = columns[parent]
        signal = correlation * (parent_values - parent_values.mean()) / parent_values.std()
        latent_values = signal + (1 - correlation**2) ** 0.5 * rng.normal(size=row_count)
        columns[child] = (
            1.0 * (latent_values > rng.uniform(-1, 1)) if rng.random() < 0.5 else latent_values
        )
    return pd.DataFrame(columns)


def discretize_into_quartiles(table):
    """Return ``table`` with each column of over four distinct values cut into quartile bins."""
    return table.apply(
        lambda column: (
            column if column.nunique() <= 4 else pd.qcut(column, 4, False, duplicates="drop")
        )
    )


def simulate_stationary_ar1(rng, shape, coefficient=0.8):
    """Return independent AR(1) columns with unit innovations; ``shape`` is (steps, columns)."""
    step_count, column_count = shape
    innovations = rng.normal(size=(step_count + BURN_IN_STEP_COUNT, column_count))
    return lfilter([1], [1, -coefficient], innovations, axis=0)[BURN_IN_STEP_COUNT:]


def simulate_ar1_with_dependent_pair(seed, row_count=120, correlation=0.9):
    """Return ten AR(1) columns with coefficient 0.9 and unit variance.

    Columns 0 and 1 have the given ``correlation``, and all other pairs are independent.
    """
    rng = np.random.default_rng(seed)
    values = simulate_stationary_ar1(rng, (row_count, 10), 0.9) * (1 - 0.9**2) ** 0.5
    values[:, 1] = correlation * values[:, 0] + (1 - correlation**2) ** 0.5 * values[:, 1]
    return values


INDEPENDENT_COLUMN_GENERATORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "autocorrelated": simulate_stationary_ar1,
    "autocorrelated binary": lambda rng, shape: simulate_stationary_ar1(rng, shape, 0.9) > 0,
    "log-normal": lambda rng, shape: np.exp(2 * rng.normal(size=shape)),
    "zero-inflated": lambda rng, shape: rng.exponential(size=shape) * (rng.random(shape) < 0.1),
    "sparse normal": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.04),
    "counts": lambda rng, shape: rng.poisson(0.3, shape),
    "nominal": lambda rng, shape: np.array([*"qwertyuiopas"])[rng.zipf(1.7, shape) % 12],
}
