"""Hidden trajectories, the coverage of coefficients' intervals, and the AUROC of pair scores.

It needs HIDDENTREE_REFERENCE and statsmodels. Arguments select sections.
"""

import os
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from measure import Section, TableRows, print_requested_sections
from recordings import FAMILIES, load_dataset_family
from scipy import stats
from scipy.signal import lfilter

import hiddentree as ht
from hiddentree.directed.simulation.systems import TreeProcessModel, generate_random_system

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from nuisance_effects import NUISANCE_TRANSFORMS, STEP_COUNT, simulate_ar1
from real_series import compute_innovations, draw_disjoint_windows, load_pools

DATA_DIRECTORY = Path(os.environ["HIDDENTREE_REFERENCE"], "data")
TRAJECTORY_SEEDS = range(1000, 1010)
COVERAGE_SEEDS = range(1000, 1100)
NUISANCES = (
    "daily profile",
    "yearly cycle",
    "trend",
    "level shift",
    "outlier row",
    "5% of values missing",
)
SHIFTS = range(-5, 6)  # They allow for the longest delay.
MIN_GAUGE_DEGREE = 3
INJECTED_COEFFICIENT = 0.5  # In standard deviations of the two series' innovations.
MAX_VAR_ORDER = 16  # The default of `learn_directed`.

type SystemGenerator = Callable[[np.random.Generator], TreeProcessModel]


def draw_star(
    rng: np.random.Generator, persistence: float = 0.5, max_delay: int = 1, signs: Any = (-1, 1)
) -> TreeProcessModel:
    """Return a hidden AR(1) process of ``persistence`` with four children of random ``signs``."""
    couplings = rng.uniform(0.8, 1.3, 4) * rng.choice(signs, 4)
    return TreeProcessModel(
        kind="linear",
        observed_count=4,
        parents=[4, 4, 4, 4, -1],
        ar_coefficients=[*rng.uniform(0.1, 0.5, 4), persistence],
        couplings=[*couplings, 0],
        delays=[1, *rng.integers(1, max_delay + 1, 3), 1],
    )


def smooth_with_true_parameters(system: TreeProcessModel, values: np.ndarray) -> np.ndarray:
    """Return the Wiener filter's estimate of the hidden columns of ``values``, from the others."""
    step_count, node_count = values.shape
    lag_responses = np.exp(-2j * np.pi * np.fft.rfftfreq(step_count))
    filters = np.zeros((len(lag_responses), node_count, node_count), complex)
    for node, parent in enumerate(system.parents):
        filters[:, node, node] = 1 - system.ar_coefficients[node] * lag_responses
        if parent >= 0:
            filters[:, node, parent] = (
                -system.couplings[node] * lag_responses ** system.delays[node]
            )
    observed_filters, hidden_filters = np.split(filters, [system.observed_count], axis=2)
    spectra = np.fft.rfft(values[:, : system.observed_count], axis=0)[..., None]
    hidden_spectra = -np.linalg.pinv(hidden_filters) @ (observed_filters @ spectra)
    return np.fft.irfft(hidden_spectra[..., 0], step_count, axis=0)


def compute_best_correlation(true_values: Any, estimates: Any, shifts: Any = (0,)) -> float:
    """Return the largest absolute correlation with a column of ``estimates``, at any of ``shifts``.

    It is 0 if there is no column.
    """
    pairs = product(np.asarray(estimates).T, shifts)
    correlations = (
        np.corrcoef(true_values, np.roll(column, shift))[0, 1] for column, shift in pairs
    )
    return max(map(abs, correlations), default=0)


def compute_principal_component(values: Any) -> np.ndarray:
    """Return the first principal component of the standardized ``values``, as one column."""
    standardized_values = np.nan_to_num(stats.zscore(np.asarray(values), nan_policy="omit"))
    return np.linalg.svd(standardized_values, full_matrices=False)[0][:, :1]


def measure_system(draw_system: SystemGenerator, nuisance: str = "none") -> list[str]:
    """Return the median and least correlation with the truth of `scores`, and its peers' medians.

    The oracle has the true parameters and no ``nuisance``. The principal component is that of the
    hidden process's observed children, at its best shift.
    """
    rows = []
    for seed in TRAJECTORY_SEEDS:
        rng = np.random.default_rng(seed)
        system = draw_system(rng)
        complete_system = replace(system, observed_count=len(system.parents))
        values = complete_system.simulate_stationary_series(STEP_COUNT, rng).astype(float)
        observed_values, hidden_values = np.split(values, [system.observed_count], axis=1)
        observed_values = NUISANCE_TRANSFORMS[nuisance](observed_values, rng)
        scores = ht.learn_directed(observed_values, structure="tree").scores(observed_values)
        oracle_values = smooth_with_true_parameters(system, values)
        for index, true_values in enumerate(hidden_values.T):
            child_mask = np.equal(system.parents, system.observed_count + index)
            children = observed_values[:, child_mask[: system.observed_count]]
            component = compute_principal_component(children) if children.size else children
            rows.append(
                [
                    compute_best_correlation(true_values, scores),
                    compute_best_correlation(true_values, scores, SHIFTS),
                    compute_best_correlation(true_values, oracle_values[:, [index]]),
                    compute_best_correlation(true_values, component, SHIFTS),
                ]
            )
    median, _, *peer_medians = np.median(rows, axis=0)
    return [f"{value:.3f}" for value in (median, np.min(rows, axis=0)[1], *peer_medians)]


def measure_simulated_trajectories() -> TableRows:
    """Yield `measure_system` for stars, with and without nuisances, and for random trees."""
    yield ["four children", *measure_system(draw_star)]
    yield ["delays of 1 to 5", *measure_system(partial(draw_star, max_delay=5))]
    for persistence in 0.9, 0.99:
        yield [
            f"AR({persistence}) driver",
            *measure_system(partial(draw_star, persistence=persistence)),
        ]
    for nuisance in NUISANCES:
        yield [nuisance, *measure_system(draw_star, nuisance)]
    yield ["trend, and positive signs", *measure_system(partial(draw_star, signs=[1]), "trend")]
    yield ["test systems of 20", *measure_system(partial(generate_random_system, 20))]


def measure_real_drivers() -> TableRows:
    """Yield median correlations with a real series that drives four simulated children."""
    for name, pool in load_pools(DATA_DIRECTORY / "real-series").items():
        rows = []
        for seed in TRAJECTORY_SEEDS:
            rng = np.random.default_rng(seed)
            driver = draw_disjoint_windows(pool, 1, rng)[:, 0]
            driver = (driver - driver.mean()) / compute_innovations(driver).std()
            system = draw_star(rng)
            inputs = np.outer(system.couplings[:4], np.append(driver[0], driver[:-1]))
            inputs += rng.normal(size=inputs.shape)
            children = np.column_stack(
                [
                    lfilter([1], [1, -a], row)
                    for a, row in zip(system.ar_coefficients, inputs, strict=False)
                ]
            )
            scores = ht.learn_directed(children, structure="tree").scores(children)
            component = compute_principal_component(children)
            rows.append(
                [
                    compute_best_correlation(driver, scores) if scores.size else np.nan,
                    compute_best_correlation(driver, component, SHIFTS),
                ]
            )
        found_rows = pd.DataFrame(rows).dropna()
        correlations = found_rows[0].median(), found_rows[0].min(), found_rows[1].median()
        yield [
            name,
            f"{len(found_rows)} of {len(rows)}",
            *(f"{value:.3f}" for value in correlations),
        ]


def measure_hidden_gauges() -> TableRows:
    """Yield the correlation with a withheld gauge of the Danube, at a shift of up to a day.

    The gauges are at confluences. Only the gauges within two edges of each are fitted.
    """
    discharge = np.log(pd.read_csv(DATA_DIRECTORY / "danube" / "discharge.csv.gz", index_col=0))
    river = pd.read_csv(DATA_DIRECTORY / "danube" / "river.csv")
    degrees = river.stack().value_counts().sort_index()
    for gauge, transform in product(
        degrees.index[degrees >= MIN_GAUGE_DEGREE], ("none", "difference")
    ):
        names = [gauge]
        for _ in range(2):
            names = np.unique(river[river.isin(names).any(axis=1)])
        table = discharge[names].drop(columns=gauge)
        scores = ht.learn_directed(table, structure="tree", transform=transform).scores(table)
        expected = discharge[names] if transform == "none" else discharge[names].diff()[1:]
        component = compute_principal_component(expected.drop(columns=gauge))
        correlations = (
            compute_best_correlation(expected[gauge], estimates, (-1, 0, 1))
            for estimates in (scores, component)
        )
        yield [gauge, transform, scores.shape[1], *(f"{value:.2f}" for value in correlations)]


def inject_edge(noise: np.ndarray, lag: int) -> tuple[np.ndarray, float]:
    """Return ``noise`` with an edge from column 0 to column 1 at ``lag``, and its coefficient.

    Column 0 is added to column 1. That is then the first nonzero coefficient in the regression.
    """
    source_std, target_std = (compute_innovations(column).std() for column in noise.T)
    coefficient = INJECTED_COEFFICIENT * target_std / source_std
    target = noise[lag:, 1] + coefficient * noise[:-lag, 0]
    return np.column_stack([noise[lag:, 0], target]), coefficient


def measure_intervals(draw_noise: Callable[[np.random.Generator], np.ndarray]) -> list[str]:
    """Return the runs that find an injected edge, and the intervals' coverage and median width.

    The peer is statsmodels' VAR, with the order of least AIC. Widths are relative to the truth.
    """
    from statsmodels.tsa.api import VAR

    rows = []
    for seed in COVERAGE_SEEDS:
        lag = 1 + seed % 2
        table, coefficient = inject_edge(draw_noise(np.random.default_rng(seed)), lag)
        coefficients = ht.learn_directed(table, structure="graph").coefficients
        bounds = coefficients.query(f"source == 0 and lag == {lag}")[["lower", "upper"]]
        if len(bounds):
            model = VAR(table)
            fit = model.fit(max(lag, model.select_order(MAX_VAR_ORDER).aic))
            margin = stats.norm.ppf(0.975) * fit.stderr[2 * lag - 1, 1]
            peer_bounds = fit.coefs[lag - 1, 1, 0] + np.array([-margin, margin])
            rows.append(np.array([bounds.iloc[0], peer_bounds]) / coefficient)
    lower, upper = np.transpose(rows)
    coverages = ((lower <= 1) & (upper >= 1)).mean(axis=1)
    widths = np.median(upper - lower, axis=1)
    return [str(len(rows)), *(f"{value:.0%}" for value in (*coverages, *widths))]


def simulate_shared_volatility(rng: np.random.Generator) -> np.ndarray:
    """Return two uncorrelated series of 1,000 steps whose log variance is one AR(1) process."""
    return np.exp(0.2 * simulate_ar1(rng, (1000, 1), 0.95)) * rng.normal(size=(1000, 2))


def measure_coverage() -> TableRows:
    """Yield `measure_intervals` for simulated noise, and for unrelated windows of real series."""
    yield ["AR(0.5)", *measure_intervals(partial(simulate_ar1, shape=(1000, 2), coefficient=0.5))]
    yield ["shared volatility", *measure_intervals(simulate_shared_volatility)]
    for name, pool in load_pools(DATA_DIRECTORY / "real-series").items():
        yield [name, *measure_intervals(partial(draw_disjoint_windows, pool, 2))]


def measure_panel_coverage() -> TableRows:
    """Yield the intervals' coverage in panels of two AR(0.5) processes, with the units' levels."""
    for unit_count, step_count in (100, 30), (100, 10):
        covered = []
        for seed in COVERAGE_SEEDS:
            rng = np.random.default_rng(seed)
            source, noise = simulate_ar1(rng, (2 * step_count, unit_count, 2), 0.5).T
            inputs = INJECTED_COEFFICIENT * np.roll(source, 1, axis=1)
            trials = np.stack([source, lfilter([1], [1, -0.5], inputs) + noise], axis=2)
            trials = trials[:, step_count:] + 5 * rng.normal(size=(unit_count, 1, 2))
            coefficients = ht.learn_directed(trials, structure="graph").coefficients
            rows = coefficients.query("source == 0 and lag == 1")
            covered.extend(
                (rows["lower"] < INJECTED_COEFFICIENT) & (rows["upper"] > INJECTED_COEFFICIENT)
            )
        yield [unit_count, step_count, len(covered), f"{np.mean(covered):.0%}"]


def compute_granger_statistics(trials: np.ndarray, order: int) -> np.ndarray:
    """Return the Wald statistics, by [source, target], of a VAR of ``order`` fitted to ``trials``.

    ``trials`` has the shape (trials, steps, processes).
    """
    process_count = trials.shape[2]
    windows = np.lib.stride_tricks.sliding_window_view(trials, order + 1, axis=1)
    windows = stats.zscore(windows.reshape(-1, process_count, order + 1))
    responses, regressors = windows[..., -1], windows[..., :-1].reshape(len(windows), -1)
    precision = np.linalg.pinv(regressors.T @ regressors)
    coefficients = precision @ regressors.T @ responses
    statistics = [
        (
            coefficients[terms]
            * (np.linalg.pinv(precision[np.ix_(terms, terms)]) @ coefficients[terms])
        ).sum(axis=0)
        for terms in np.arange(process_count * order).reshape(process_count, order)
    ]
    return np.array(statistics) / (responses - regressors @ coefficients).var(axis=0)


def measure_pair_scores() -> TableRows:
    """Yield each family's mean AUROC of the true edges, for `pair_scores` and Granger tests."""
    for family in FAMILIES:
        if family == "spikes":
            continue
        rows = []
        for path, _, true_edges in load_dataset_family(family):
            scores = ht.learn_directed(path).pair_scores
            table = pd.read_csv(path)
            trial_count = table["trial"].nunique() if "trial" in table else 1
            trials = table[scores.index].to_numpy(float).reshape(trial_count, -1, len(scores))
            edge_mask = np.array([[(u, v) in true_edges for v in scores] for u in scores])
            pair_mask = ~np.eye(len(scores), dtype=bool)
            matrices = [
                scores.to_numpy(),
                ht.learn_directed(path, hidden=False).pair_scores.to_numpy(),
                *(compute_granger_statistics(trials, order) for order in (1, 3)),
            ]
            groups = edge_mask & pair_mask, ~edge_mask & pair_mask
            statistics = [
                stats.mannwhitneyu(*(matrix[mask] for mask in groups))[0] for matrix in matrices
            ]
            rows.append(np.array(statistics) / groups[0].sum() / groups[1].sum())
        yield [family, *(f"{value:.2f}" for value in np.mean(rows, axis=0))]


SECTIONS = {
    "trajectories": Section(
        measure_simulated_trajectories,
        ["System", "Median", "Least, at the best shift", "True parameters", "Principal component"],
    ),
    "drivers": Section(
        measure_real_drivers,
        ["Pool", "Runs with a hidden process", "Median", "Least", "Principal component"],
    ),
    "gauges": Section(
        measure_hidden_gauges,
        ["Gauge", "Transform", "Hidden processes", "Best trajectory", "Principal component"],
    ),
    "coverage": Section(
        measure_coverage,
        ["Noise", "Runs with the edge", "Coverage", "VAR's coverage", "Width", "VAR's width"],
    ),
    "panels": Section(measure_panel_coverage, ["Units", "Steps", "Runs with the edge", "Coverage"]),
    "pairs": Section(
        measure_pair_scores,
        ["Family", "pair_scores", "Of a required tree", "Granger, 1 lag", "Granger, 3 lags"],
    ),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
