"""The evidence for a lagged edge between every ordered pair of processes, as -log10 p."""

from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import erfc

from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.shift_test import MIN_P_VALUE
from hiddentree.directed.var_graph.estimator import VarGraphEstimator
from hiddentree.graph import FloatArray

_SCORE_DECIMALS = 4  # They resolve p-values to 0.02%, and keep a saved tree small.


def convert_p_values_to_scores(p_values: FloatArray) -> FloatArray:
    """Return -log10 of ``p_values``, which is finite even for 0."""
    return np.asarray(abs(np.log10(np.clip(p_values, MIN_P_VALUE, 1))))


def compute_pair_scores(tests: VarGraphEstimator | PairwiseLaggedDependence) -> FloatArray:
    """Return the scores of the pairs in ``tests``, indexed [source, target].

    The tests of a graph are conditional on other processes. Without them, a pair has the p-value of
    its innovations' largest correlation at a positive lag, with Šidák's correction for the lags.
    """
    if isinstance(tests, VarGraphEstimator):
        return convert_p_values_to_scores(tests.pair_tests.p_values)
    peak_z_scores = abs(tests.score_correlation.z_scores[1:]).max(axis=0).T
    p_values = erfc(peak_z_scores.astype(np.float64) / np.sqrt(2))
    with np.errstate(divide="ignore"):
        return convert_p_values_to_scores(-np.expm1(tests.max_lag * np.log1p(-p_values)))


def expand_pair_scores(
    scores: FloatArray, scored_names: Sequence[Hashable], names: Sequence[Hashable]
) -> FloatArray:
    """Reindex ``scores`` from ``scored_names`` to ``names``, and round them.

    The diagonal is 0, as is every pair of a process that has no score.
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    indices = [index_by_name[name] for name in scored_names]
    expanded_scores = np.zeros((len(names), len(names)))
    expanded_scores[np.ix_(indices, indices)] = scores.round(_SCORE_DECIMALS)
    np.fill_diagonal(expanded_scores, 0)
    return expanded_scores
