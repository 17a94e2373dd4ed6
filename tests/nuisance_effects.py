"""Nuisance effects to add to simulated time series, and scores of the edges recovered."""

from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter

import hiddentree as ht
from hiddentree.directed.simulation.experiments import generate_seeded_system, simulate_system

STEP_COUNT = 3000
TIME_INDICES = np.arange(STEP_COUNT)[:, None]


class NuisanceTrial(NamedTuple):
    """The true edges of a simulated tree, and two fits under the same nuisance effect.

    ``tree_result`` is the fit to the tree's processes, and ``independent_result`` is the fit to
    independent processes.
    """

    true_edges: set[tuple[int, int]]
    tree_result: ht.Structure
    independent_result: ht.Structure


def simulate_ar1(rng, shape, coefficient):
    """Return independent AR(1) processes of ``shape``, with time along the first axis."""
    return lfilter([1], [1, -coefficient], rng.normal(size=shape), axis=0)


def draw_column_amplitudes(series, rng):
    """Return a multiplier for each column of ``series``, uniform on [0.5, 1.5)."""
    return rng.uniform(0.5, 1.5, series.shape[1])


def add_observed_confounder(series, rng):
    """Return ``series`` with a confounder added to each column, and appended as a last column."""
    confounder = simulate_ar1(rng, (STEP_COUNT, 1), 0.8)
    return np.hstack([series + 2 * confounder * draw_column_amplitudes(series, rng), confounder])


# Each function maps an array x of shape (steps, processes) and a generator to a new array.
NUISANCE_TRANSFORMS = {
    "none": lambda x, rng: x,
    "daily profile": lambda x, rng: (
        x + 3 * rng.normal(size=24)[TIME_INDICES % 24] * draw_column_amplitudes(x, rng)
    ),
    "yearly cycle": lambda x, rng: (
        x + 5 * np.sin(2 * np.pi * TIME_INDICES / 365.25 + draw_column_amplitudes(x, rng))
    ),
    "trend": lambda x, rng: x + 10 * TIME_INDICES / STEP_COUNT * draw_column_amplitudes(x, rng),
    "level shift": lambda x, rng: x + 6 * (TIME_INDICES > 1700) * draw_column_amplitudes(x, rng),
    "outage": lambda x, rng: (x + 50) * (abs(TIME_INDICES - 900) > 15),
    "rounded total": lambda x, rng: (10 * np.column_stack([x, x.sum(axis=1)])).round(),
    "outlier row": lambda x, rng: np.where(
        TIME_INDICES == STEP_COUNT // 2, 1000 * draw_column_amplitudes(x, rng), x
    ),
    "total": lambda x, rng: np.column_stack([x, x.sum(axis=1)]),
    "copy": lambda x, rng: np.column_stack([x, x[:, 2]]),
    "time index and constant": lambda x, rng: np.hstack([x, TIME_INDICES, 0 * TIME_INDICES]),
    "common factor": lambda x, rng: (
        x + 1.5 * simulate_ar1(rng, (STEP_COUNT, 1), 0.8) * draw_column_amplitudes(x, rng)
    ),
    "common factor, given": add_observed_confounder,
    "sensor noise, 10% of the standard deviation": lambda x, rng: (
        x + 0.1 * x.std(0) * rng.normal(size=x.shape)
    ),
    "sensor noise, 10% of the variance": lambda x, rng: (
        x + 0.316 * x.std(0) * rng.normal(size=x.shape)
    ),
    "5% of values missing": lambda x, rng: np.where(rng.random(x.shape) < 0.05, np.nan, x),
    "every third step": lambda x, rng: x[::3],
    "average reference": lambda x, rng: x - x.mean(axis=1, keepdims=True),
}


def get_observed_edges(result, min_lag=1):
    """Return the (source, target) pairs of observed processes with a lag of ``min_lag`` or more."""
    edges = result.edges.query(
        "lag >= @min_lag and source not in @result.hidden and target not in @result.hidden"
    )
    return set(zip(edges["source"], edges["target"], strict=True))


def compute_f1_score(estimated_edges, true_edges):
    """Return the harmonic mean of the precision and the recall of the set ``estimated_edges``."""
    return 2 * len(estimated_edges & true_edges) / (len(estimated_edges) + len(true_edges))


def run_nuisance_trial(nuisance, seed):
    """Fit a tree of six processes, and five independent processes, under a nuisance effect.

    ``nuisance`` is a key of `NUISANCE_TRANSFORMS`. Return both fits and the true edges.
    """
    rng = np.random.default_rng(seed)
    system = generate_seeded_system(5, seed, 6, max_hidden_ratio=0)
    step_count = 3 * STEP_COUNT if nuisance == "every third step" else STEP_COUNT
    tree_values = simulate_system(system, 1, step_count, seed)[0].astype(float)
    independent_values = simulate_ar1(rng, (step_count, 5), 0.4)

    def learn_under_nuisance(values):
        """Apply the nuisance effect to ``values``, and return the directed fit."""
        covariates = [values.shape[1]] if nuisance == "common factor, given" else []
        return ht.learn_directed(NUISANCE_TRANSFORMS[nuisance](values, rng), given=covariates)

    return NuisanceTrial(
        true_edges=set(system.tree.list_named_edges()),
        tree_result=learn_under_nuisance(tree_values),
        independent_result=learn_under_nuisance(independent_values),
    )


def load_public_dataset(directory, name):
    """Return the path, `learn_directed` options and true edges of ``name`` in ``directory``."""
    edge_lines = (directory / f"{name}.arrows.csv").read_text().split()[1:]
    true_edges = {tuple(edge_line.split(",")[:2]) for edge_line in edge_lines}
    options = {"bin": 0.005} if name == "spikes" else {}
    return directory / f"{name}.csv.gz", options, true_edges


def compute_public_dataset_f1(family, lagged_edges, contemporaneous_edges, true_edges):
    """Return the F1 score of ``lagged_edges`` on a dataset of the benchmark suite ``family``.

    The true directions in "netsim" (fMRI) are uncertain, so for that suite the skeleton is scored,
    including ``contemporaneous_edges``.
    """
    if family.startswith("netsim"):
        skeleton = set(map(frozenset, lagged_edges | contemporaneous_edges))
        return compute_f1_score(skeleton, set(map(frozenset, true_edges)))
    return compute_f1_score(lagged_edges, true_edges)
