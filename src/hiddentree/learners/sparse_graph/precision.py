"""The maximum-likelihood covariance and precision of a Gaussian model on a given graph.

The covariance equals the data's on the edges, and the precision is zero elsewhere (Dempster 1972).
It is found by coordinate steps. Those converge slowly along long paths of strong edges, for which
Newton's method is used instead.
"""

import math
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.sparse_graph.coordinate_steps import CoordinateAscent
from hiddentree.learners.sparse_graph.newton import maximize_likelihood
from hiddentree.models.matrices import is_positive_definite
from hiddentree.statistics.features.moments import FeatureMoments

_RIDGE_PENALTY = 1e-8  # For correlations. It keeps the precision of collinear features finite.
# Where that gives no fit, these are tried in turn. The first is the least at which Newton's method
# is reliable, and the last makes any finite correlation matrix almost the identity.
_FALLBACK_RIDGES = (1e-5, *np.logspace(-3, 8, 12))
# The iteration ends if no correlation changes by more than this, in units of its partial standard
# deviation: far below any sampling error.
_TOLERANCE = 1e-7
# Newton's method is cheaper than further sweeps up to this many nonzero entries of the precision.
# With more, it is not tried below this eigenvalue of the covariance, where it usually fails: its
# Hessian has the squared condition number. Both values are empirical.
_MAX_CHEAP_NEWTON_ENTRY_COUNT = 1000
_MIN_NEWTON_EIGENVALUE = 5e-6
# Where no method converges, the estimates are accepted if the Kullback-Leibler divergence between
# the covariance and the precision is below this many nats. Empirical.
_MAX_DIVERGENCE = 1e-5


def fit_precision(
    moments: FeatureMoments,
    edges: IndexArray,
    initial_covariance: FloatArray | None = None,
    tolerance: float = _TOLERANCE,
) -> tuple[FloatArray, FloatArray]:
    """Return the covariance and the precision of the features, on the graph ``edges`` of columns.

    Pairwise estimates of a covariance need not be those of any distribution. If no fit exists, the
    negative eigenvalues of the correlation matrix are raised, and so are its smallest ones by a
    ridge that grows until the fit converges. ``initial_covariance``, the fit of similar moments,
    saves iterations. ``tolerance`` is in the units of `_TOLERANCE`.
    """
    adjacency = np.eye(moments.column_count, dtype=bool)
    adjacency[*edges.T] = adjacency[*edges.T[::-1]] = True
    standard_deviations = np.sqrt(moments.covariance.diagonal())
    scales = np.outer(standard_deviations, standard_deviations)
    correlation = moments.covariance / scales
    starts: Iterable[FloatArray] = _iter_regularized_correlations(correlation)
    if initial_covariance is not None:
        # The fit depends only on the entries on the graph, so any others are a valid start.
        graph_mask = moments.expand_to_features(adjacency)
        start = np.where(graph_mask, correlation, initial_covariance / scales)
        starts = chain([_add_ridge(start, _RIDGE_PENALTY)], starts)
    for start in starts:
        if fit := _fit_correlation(start, moments, adjacency, tolerance):
            return fit[0] * scales, fit[1] / scales
    raise np.linalg.LinAlgError("the covariance of the features is not finite")


def _iter_regularized_correlations(correlation: FloatArray) -> Iterator[FloatArray]:
    """Yield ``correlation`` with a minimal ridge, and then versions that are ever easier to fit.

    In those, each negative eigenvalue is replaced by its magnitude. That is a lower bound of the
    eigenvalue's error, whereas 0 would give an infinite precision.
    """
    yield _add_ridge(correlation, _RIDGE_PENALTY)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    if eigenvalues[0] < -_RIDGE_PENALTY:
        covariance = eigenvectors * abs(eigenvalues) @ eigenvectors.T
        standard_deviations = np.sqrt(covariance.diagonal())
        correlation = covariance / np.outer(standard_deviations, standard_deviations)
    for ridge in _FALLBACK_RIDGES:
        yield _add_ridge(correlation, ridge)


def _add_ridge(correlation: FloatArray, ridge: float) -> FloatArray:
    """Return the correlations after adding ``ridge`` to the unit variances in ``correlation``."""
    shrunk_correlation = correlation / (1 + ridge)
    np.fill_diagonal(shrunk_correlation, 1)
    return shrunk_correlation


def _fit_correlation(
    correlation: FloatArray, moments: FeatureMoments, adjacency: BoolArray, tolerance: float
) -> tuple[FloatArray, FloatArray] | None:
    """Return the fitted covariance and precision, or None unless they are positive definite.

    ``correlation`` is of the features of ``moments``, and ``adjacency`` is of their columns.
    """
    ascent = CoordinateAscent(correlation, adjacency, moments.column_indices)
    last_change = ascent.run_relaxed_sweeps(tolerance)
    graph_mask = moments.expand_to_features(adjacency)
    is_newton_cheap = np.count_nonzero(graph_mask) <= _MAX_CHEAP_NEWTON_ENTRY_COUNT
    if tolerance <= last_change < math.inf and not is_newton_cheap:
        last_change = ascent.run_extrapolated_sweeps(tolerance)
    if math.isinf(last_change):
        return None
    covariance, precision = ascent.covariance, (ascent.precision + ascent.precision.T) / 2
    if last_change >= tolerance:
        identity = np.eye(len(covariance))
        should_try_newton = is_newton_cheap or is_positive_definite(
            covariance - _MIN_NEWTON_EIGENVALUE * identity
        )
        if should_try_newton and (
            newton_fit := maximize_likelihood(correlation, graph_mask, precision, tolerance)
        ):
            return newton_fit
        mismatch = covariance @ precision - identity
        if not abs(np.vdot(mismatch, mismatch.T)) / 4 < _MAX_DIVERGENCE:
            return None
    return (covariance, precision) if is_positive_definite(precision) else None
