"""Gaussian trees under a common volatility factor: rejection rates of the edge and fit tests."""

import numpy as np
from measure import TableRows, print_titled_table

import hiddentree as ht

TRIAL_COUNT = 100
COLUMN_COUNT = 10
VOLATILITY_GENERATORS = {
    "None": lambda rng, shape: np.ones(shape),
    "Student's t, 3 degrees of freedom": lambda rng, shape: (rng.chisquare(3, shape) / 3) ** -0.5,
    "Log-normal, σ = 0.5": lambda rng, shape: rng.lognormal(0, 0.5, shape),
    "Log-normal, σ = 1": lambda rng, shape: rng.lognormal(0, 1, shape),
}


def run_trial(factor_name: str, row_count: int, seed: int) -> list[bool]:
    """Return three test outcomes for ``row_count`` rows, scaled by a common volatility factor.

    They are whether uncorrelated columns have a false edge, whether the goodness-of-fit test
    rejects a true tree, and whether it rejects a tree in which three columns have a common cause.
    ``factor_name`` is a key of `VOLATILITY_GENERATORS`.
    """
    rng = np.random.default_rng([1, seed])
    volatility = VOLATILITY_GENERATORS[factor_name](rng, (row_count, 1))
    uncorrelated_rows = rng.normal(size=(row_count, COLUMN_COUNT))
    edges = ht.shape("random", COLUMN_COUNT, (0.3, 0.8), signs="mixed", seed=seed)
    tree_rows = ht.simulate(edges, row_count, model="gaussian", seed=seed).to_numpy()
    confounded_rows = tree_rows.copy()
    confounded_rows[:, rng.choice(COLUMN_COUNT, 3, replace=False)] += rng.normal(
        0, 0.6, (row_count, 1)
    )
    checks = [
        ht.learn(rows * volatility, check=True).check for rows in (tree_rows, confounded_rows)
    ]
    has_false_edge = len(ht.learn(uncorrelated_rows * volatility).edges) > 0
    return [has_false_edge, *(check is not None and not check.passed for check in checks)]


def measure_rejection_rates() -> TableRows:
    """Yield, per volatility factor, the rates of the `run_trial` outcomes at 500 and 3,000 rows."""
    for factor_name in VOLATILITY_GENERATORS:
        small_sample_rates, large_sample_rates = (
            np.mean(
                [run_trial(factor_name, row_count, seed) for seed in range(TRIAL_COUNT)], axis=0
            )
            for row_count in (500, 3000)
        )
        rate_pairs = zip(small_sample_rates, large_sample_rates, strict=True)
        yield [
            factor_name,
            *(
                f"{small_sample_rate:.0%} / {large_sample_rate:.0%}"
                for small_sample_rate, large_sample_rate in rate_pairs
            ),
        ]


if __name__ == "__main__":
    header = [
        "Factor",
        "Uncorrelated columns get an edge",
        "The check rejects the tree",
        "It rejects once three columns have a common cause",
    ]
    print_titled_table("Shared volatility", header, measure_rejection_rates())
