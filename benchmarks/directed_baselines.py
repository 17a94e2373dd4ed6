"""Simple estimators of directed edges, and `learn_directed`, behind one interface.

Each takes a table of series and a significance level over all pairs. PCMCI+ needs tigramite.
"""

import sys
from itertools import combinations, permutations
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

import hiddentree as ht

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from nuisance_effects import get_observed_edges
from real_series import MIN_STEPS_PER_LAG, compute_innovations

MAX_LAG = 16  # The default of `learn_directed`.
PCMCI_MAX_LAG = 3

type Edges = set[tuple[Any, Any]]


class EdgeEstimate(NamedTuple):
    """The edges that an estimator finds.

    Attributes
    ----------
    lagged_edges
        The edges between observed processes at a lag of 1 or more.
    oriented_edges
        The edges whose direction is asserted, those at hidden processes included.
    has_edge, has_hidden_process
        Whether there is an edge of any kind, and a hidden process.
    min_p_value
        The smallest p-value of an edge, or 1 if there is none.
    """

    lagged_edges: Edges
    oriented_edges: Edges
    has_edge: bool
    has_hidden_process: bool = False
    min_p_value: float = 1


def estimate_with_hiddentree(table: pd.DataFrame, level: float, **options: Any) -> EdgeEstimate:
    """Return the edges of `learn_directed` with ``options``."""
    result = ht.learn_directed(table, level=level, **options)
    oriented_edges = result.edges.query("oriented")
    return EdgeEstimate(
        lagged_edges=get_observed_edges(result),
        oriented_edges=set(zip(oriented_edges["source"], oriented_edges["target"], strict=True)),
        has_edge=len(result.edges) > 0,
        has_hidden_process=bool(result.hidden),
        min_p_value=min([1, *result.edges["p_value"].dropna()]),
    )


def list_every_edge(table: pd.DataFrame, level: float) -> EdgeEstimate:
    """Return every ordered pair of columns, at any ``level``."""
    edges = set(permutations(table, 2))
    return EdgeEstimate(edges, edges, has_edge=True)


def select_by_bonferroni(p_values: np.ndarray, table: pd.DataFrame, level: float) -> EdgeEstimate:
    """Return the pairs of columns of ``table`` that are significant at the familywise ``level``.

    ``p_values`` is indexed [source, target]. Every edge is taken to be oriented.
    """
    pairs = list(permutations(range(table.shape[1]), 2))
    selected_pairs = [pair for pair in pairs if p_values[pair] < level / len(pairs)]
    edges = {(table.columns[u], table.columns[v]) for u, v in selected_pairs}
    min_p_value = min([1, *(p_values[pair] for pair in selected_pairs)])
    return EdgeEstimate(edges, edges, has_edge=bool(edges), min_p_value=min_p_value)


def estimate_with_granger(table: pd.DataFrame, level: float) -> EdgeEstimate:
    """Return the edges of statsmodels' F tests in one autoregression, of the order of least BIC."""
    from statsmodels.tsa.api import VAR

    values = stats.zscore(table.interpolate(limit_direction="both").to_numpy(float))
    step_count, process_count = values.shape
    model = VAR(values)
    max_order = min(MAX_LAG, step_count // (MIN_STEPS_PER_LAG * process_count))
    fit = model.fit(max(1, model.select_order(max_order).bic))
    p_values = np.ones((process_count, process_count))
    for source, target in permutations(range(process_count), 2):
        p_values[source, target] = fit.test_causality(target, source).pvalue
    return select_by_bonferroni(p_values, table, level)


def estimate_with_pcmci_plus(table: pd.DataFrame, level: float) -> EdgeEstimate:
    """Return the lagged edges of tigramite's PCMCI+, with ``level`` as the level of each test."""
    from tigramite.data_processing import DataFrame
    from tigramite.independence_tests.parcorr import ParCorr
    from tigramite.pcmci import PCMCI

    values = table.interpolate(limit_direction="both").to_numpy(float, copy=True)
    pcmci = PCMCI(DataFrame(values), ParCorr())
    links = pcmci.run_pcmciplus(tau_max=PCMCI_MAX_LAG, pc_alpha=level)["graph"]
    pairs = np.argwhere((links[:, :, 1:] == "-->").any(axis=2))
    edges = {(table.columns[u], table.columns[v]) for u, v in pairs if u != v}
    return EdgeEstimate(edges, edges, has_edge=bool(edges))


def estimate_with_pairwise_test(table: pd.DataFrame, level: float) -> EdgeEstimate:
    """Return the pairs whose prewhitened normal scores are correlated at a lag up to `MAX_LAG`.

    A pair's null distribution is the Student's t with the variance and kurtosis of its circular
    cross-correlations at all longer lags. The test conditions on no other process.
    """
    values = table.interpolate(limit_direction="both").to_numpy(float)
    ranks = stats.rankdata([compute_innovations(column) for column in values.T], axis=1)
    process_count, step_count = ranks.shape
    max_lag = min(MAX_LAG, step_count // MIN_STEPS_PER_LAG)
    spectra = np.fft.rfft(stats.zscore(stats.norm.ppf(ranks / (step_count + 1)), axis=1))
    p_values = np.ones((process_count, process_count))
    for u, v in combinations(range(process_count), 2):
        products = np.fft.irfft(spectra[u].conj() * spectra[v], step_count)
        distant_products = products[max_lag + 1 : -max_lag]
        # The excess kurtosis of Student's t is 6 / (degrees of freedom - 4).
        degrees_of_freedom = 4 + 6 / max(stats.kurtosis(distant_products), 1e-6)
        scale = distant_products.std() * np.sqrt(1 - 2 / degrees_of_freedom)
        peaks = np.abs([products[1 : max_lag + 1], products[-max_lag:]]).max(axis=1)
        p_values[[u, v], [v, u]] = 2 * max_lag * stats.t.sf(peaks / scale, degrees_of_freedom)
    return select_by_bonferroni(p_values, table, level)
