"""The p-values and intervals of the edges of one fit."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
lazy from scipy.special import stdtr

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.column_groups import MAX_STORED_CORRELATION_COLUMNS
from hiddentree.fit_record import LazyIntervals
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.memoization import DeferredValue
from hiddentree.statistics.base import count_edge_rows
from hiddentree.undirected.intervals.families import (
    INTERVALS_CLASS_BY_FAMILY,
    BoundFunction,
    FamilyIntervals,
)
from hiddentree.undirected.intervals.hidden_nodes import estimate_hidden_edge_errors
from hiddentree.undirected.intervals.sampling_error import (
    CRITICAL_Z,
    MIN_DIVISOR,
    TAIL_PROBABILITY,
    SampledRows,
    compute_bound_offsets,
)
from hiddentree.undirected.intervals.selection import compute_critical_values
from hiddentree.undirected.latent_search import compute_noise_loadings
from hiddentree.undirected.noise_estimation import NoiseEstimate
from hiddentree.undirected.search import TreeSearchResult, UndirectedTreeSearch

# Rows times columns, for the edges at hidden nodes. Empirical: it trades time against precision.
_MAX_HIDDEN_VALUE_COUNT = 4_000_000
_MIN_PERFECT_STRENGTH = 1 - 1e-6  # Above it, a strength differs from 1 by numerical error alone.


class EdgeInference(NamedTuple):
    """The adjusted ``p_values`` of some edges, and their ``intervals``.

    ``bound_selected_edges`` returns the intervals at some indices, without computing the others.
    """

    p_values: FloatArray
    intervals: LazyIntervals
    bound_selected_edges: Callable[[IndexArray], FloatArray]


def infer_edge_strengths(
    search_result: TreeSearchResult,
    edge_indices: IndexArray,
    strengths: FloatArray,
    noise_estimate: NoiseEstimate,
) -> EdgeInference:
    """Return the adjusted p-value of each edge, and the intervals of the edges' ``strengths``.

    ``edge_indices`` selects the edges from ``search_result``. Intervals that need rows are computed
    at once, unless the dataset `is_retainable`.
    """
    search = search_result.search
    edges = search_result.edges[edge_indices]
    statistics = search.statistics
    column_count = statistics.column_count
    family = INTERVALS_CLASS_BY_FAMILY[statistics.model](
        search.dataset, statistics, noise_estimate.noise_rates
    )
    if search_result.p_values is None:
        p_values = search.compute_adjusted_p_values(edges)
    else:
        p_values = search_result.p_values[edge_indices]
    has_hidden_nodes = edges.max(initial=0) >= column_count
    hidden_mask = edges.max(axis=1) >= column_count if has_hidden_nodes else None
    observed = slice(None) if hidden_mask is None else ~hidden_mask
    observed_edges = edges[observed]
    inflation = search.dataset.design.compute_design_effects(observed_edges)
    sample_sizes = count_edge_rows(statistics, observed_edges) / inflation
    detached_function = family.detach_from_rows()
    compute_bounds = partial(
        _bound_observed_edges,
        detached_function or family.bound_edges,
        partial(
            compute_critical_values,
            statistics,
            observed_edges,
            p_values[observed],
            search.level,
            inflation,
        ),
        observed_edges,
        strengths[observed],
        p_values[observed],
        None if statistics.model == "categorical" else sample_sizes,
    )
    if (
        (detached_function is not None or search.dataset.is_retainable)
        and hidden_mask is None
        and noise_estimate.confidence_interval is None
        and column_count <= MAX_STORED_CORRELATION_COLUMNS  # A result keeps those statistics.
    ):
        get_bounds = partial(_get_cached_bounds, compute_bounds, np.full((len(edges), 2), np.nan))
        return EdgeInference(p_values, DeferredValue(get_bounds), get_bounds)
    bounds = np.empty((len(edges), 2))
    bounds[observed] = compute_bounds()
    if hidden_mask is not None:
        p_values[hidden_mask], bounds[hidden_mask] = _infer_hidden_edges(
            family, edges[hidden_mask], strengths[hidden_mask]
        )
    elif noise_estimate.confidence_interval is not None:
        bounds = _add_noise_error(search, edges, strengths, bounds, noise_estimate)
    return EdgeInference(p_values, DeferredValue(bounds.copy), bounds.__getitem__)


def _get_cached_bounds(
    compute_bounds: Callable[[IndexArray], FloatArray],
    cache: FloatArray,
    indices: IndexArray | slice = slice(None),
) -> FloatArray:
    """Return the intervals at ``indices``, after computing those that are NaN in ``cache``."""
    indices = np.arange(len(cache))[indices]
    if len(new_indices := indices[np.isnan(cache[indices, 0])]):
        cache[new_indices] = compute_bounds(new_indices)
    return cache[indices]


def _bound_observed_edges(
    bound_edges: BoundFunction,
    evaluate_critical_values: Callable[[], FloatArray],
    edges: IndexArray,
    strengths: FloatArray,
    p_values: FloatArray,
    sample_sizes: FloatArray | None,
    indices: IndexArray | slice = slice(None),
) -> FloatArray:
    """Return `extend_bounds` of the intervals from ``bound_edges``, at ``indices``."""
    critical_values = evaluate_critical_values()[indices]
    with limit_blas_to_one_thread():  # On a busy machine, threads make each short product wait.
        bounds = bound_edges(edges[indices], strengths[indices], critical_values)
    sample_sizes = None if sample_sizes is None else sample_sizes[indices]
    return extend_bounds(bounds, strengths[indices], p_values[indices], sample_sizes)


def extend_bounds(
    bounds: FloatArray, strengths: FloatArray, p_values: FloatArray, sample_sizes: FloatArray | None
) -> FloatArray:
    """Return the intervals ``bounds``, extended to the values that they must contain.

    One is the strength, since an interval is centered on a statistic without its bias or continuity
    correction. Another is 0, unless the edge's adjusted entry of ``p_values`` is significant at 5%.

    A strength of ±1 has no sample variance. Its interval allows for the largest proportion of
    independent rows that its effective entry of ``sample_sizes`` could have missed, which is the
    exact binomial bound for no events. ``sample_sizes`` is None if ``strengths`` are in nats.
    """
    factors = np.ones(len(bounds))
    if sample_sizes is not None:
        perfect_mask = abs(strengths) > _MIN_PERFECT_STRENGTH
        factors[perfect_mask] = TAIL_PROBABILITY ** (1 / sample_sizes[perfect_mask].clip(1))
    factors[p_values > 2 * TAIL_PROBABILITY] = 0
    values = np.column_stack([bounds, strengths, factors * strengths + 0.0])  # 0.0 replaces -0.0.
    return np.column_stack([values.min(axis=1), values.max(axis=1)])


def _infer_hidden_edges(
    family: FamilyIntervals, edges: IndexArray, strengths: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the adjusted p-values and the intervals of the ``edges`` at hidden nodes.

    Both are Wald's, on the scale of the strength: unlike a sample correlation, such an estimate
    does not become more precise near 1.
    """
    column_count = family.pairs.column_count
    nodes, compact_edges = np.unique(edges, return_inverse=True)
    columns = nodes[nodes < column_count]
    design = family.dataset.design
    row_indices = np.arange(design.row_count)[family.row_selection]
    stride = math.ceil(len(row_indices) * len(columns) / _MAX_HIDDEN_VALUE_COUNT)
    rows = SampledRows.from_design(design, row_indices[::stride])
    error = estimate_hidden_edge_errors(
        compact_edges,
        strengths,
        np.array([family.read_values(j)[::stride].copy() for j in columns]),
        family.score_attenuation[columns],
        compute_noise_loadings(family.dataset, family.pairs, family.noise_rates)[columns],
        rows,
        float(np.median(design.inflation_matrix)),
    )
    t_statistics = abs(strengths) / np.maximum(error.standard_error, MIN_DIVISOR)
    p_values = 2 * stdtr(np.maximum(error.degrees_of_freedom, 1), -t_statistics)
    offsets = compute_bound_offsets(strengths, error.degrees_of_freedom, np.full(2, CRITICAL_Z))
    bounds = strengths[:, None] + offsets * error.standard_error[:, None]
    return np.minimum(p_values * math.comb(column_count, 2), 1), bounds.clip(-1, 1)


def _add_noise_error(
    search: UndirectedTreeSearch,
    edges: IndexArray,
    strengths: FloatArray,
    bounds: FloatArray,
    noise_estimate: NoiseEstimate,
) -> FloatArray:
    """Widen the ``bounds`` of the ``strengths`` of ``edges`` by the error of ``noise_estimate``.

    On each side, the change in the strength at a bound of the noise is added in quadrature to the
    distance of the strength's own bound (Zou and Donner 2008).
    """
    assert noise_estimate.confidence_interval is not None
    estimate, *limits = (
        search.dataset.estimate_edge_strengths(
            search.statistics, edges, np.full_like(noise_estimate.noise_rates, rate), None
        )
        for rate in (noise_estimate.noise_rates[0], *noise_estimate.confidence_interval)
    )
    changes = np.column_stack([np.minimum(*limits), np.maximum(*limits)]) - estimate[:, None]
    distances = np.hypot(bounds - strengths[:, None], changes)
    return np.asarray((strengths[:, None] + distances * [-1, 1]).clip(-1, 1))
