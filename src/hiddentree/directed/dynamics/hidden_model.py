"""The state-space model of a tree's hidden processes, and whether they carry trends and cycles."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from hiddentree.directed.dynamics.fitted_series import FittedSeries
from hiddentree.directed.dynamics.spectral_em import fit_state_space
from hiddentree.directed.statistics.smoothing import compute_innovations, smooth_processes
from hiddentree.graph import BoolArray, FloatArray, Graph, IndexArray
from hiddentree.process_dynamics import HiddenProcessModel, StateSpaceModel

_AUTOREGRESSION_ORDER = 3  # The least that allows for both a damped oscillation and a decay.
# An edge into a hidden process may be reversed, and is then a filter with several lags.
_UNORIENTED_LAG_COUNT = 3
_INITIAL_SHARED_VARIANCE = 0.5  # EM starts with a parent that explains half of each variance.
_DIFFUSE_VARIANCE = 1e4  # Far above the variance of any standardized process.
# Empirical: the sampling error of the removed components, and that of the coefficients, each count
# as at most this many degrees of freedom.
_MISFIT_DEGREES_OF_FREEDOM = 50


def fit_hidden_model(
    graph: Graph, series: FittedSeries, column_labels: Sequence[str]
) -> HiddenProcessModel:
    """Fit the hidden processes of ``graph``, and the observed ones in their Markov blankets.

    The form of the model is selected first. If the hidden processes explain the trends and cycles
    that were detected in their children, the final fit retains those, and so do the trajectories.
    """
    indices, blankets = _extract_markov_blankets(graph, np.isfinite(series.scales))
    # If all children are equally persistent, only the hidden order distinguishes the two forms.
    initial_models = [
        _build_initial_model(blankets, hidden_order, has_additive_noise)
        for has_additive_noise in (False, True)
        for hidden_order in (_AUTOREGRESSION_ORDER, 1)
    ]
    step_indices = series.raw.step_indices
    values = series.aligned.values[indices]
    model = fit_state_space(initial_models, values, step_indices)
    if series.season == "auto":
        unadjusted = FittedSeries.from_raw_series(
            series.raw, series.covariate_names, "none", series.max_lag, series.level
        )
        scale_ratios = (unadjusted.scales / series.scales)[indices, None]
        components = unadjusted.aligned.values[indices] * scale_ratios - values
        if np.allclose(scale_ratios, 1) or (
            np.isfinite(scale_ratios).all()
            and _explains_components(model, components, step_indices)
        ):
            series = unadjusted
    model = fit_state_space([model], series.aligned.values[indices], step_indices)
    return HiddenProcessModel(
        state_space=model,
        observed_indices=indices,
        means=series.means[indices],
        has_fixed_means=series.is_only_centred,
        scales=series.scales[indices],
        column_labels=list(column_labels or map(str, series.raw.names)),
        covariate_indices=np.array(graph.get_node_indices(series.covariate_names), np.int64),
        season=series.season,
        max_lag=series.max_lag,
        level=series.level,
    )


def _extract_markov_blankets(graph: Graph, usable_mask: BoolArray) -> tuple[IndexArray, Graph]:
    """Return the observed nodes in the hidden nodes' Markov blankets, and the graph of all those.

    Only the observed nodes in ``usable_mask`` count.
    """
    sources, targets = graph.edges.T
    hidden_nodes = np.arange(graph.observed_count, len(graph.nodes))
    dependent_nodes = np.union1d(hidden_nodes, targets[sources >= graph.observed_count])
    blanket_nodes = np.union1d(dependent_nodes, sources[np.isin(targets, dependent_nodes)])
    observed_nodes = np.intersect1d(blanket_nodes, np.flatnonzero(usable_mask))
    nodes = np.append(observed_nodes, hidden_nodes)
    blanket = graph.select_edges(np.isin(graph.edges, nodes).all(axis=1))
    return observed_nodes, replace(
        blanket,
        nodes=tuple(graph.nodes[node] for node in nodes),
        edges=np.searchsorted(nodes, blanket.edges),
        observed_count=len(observed_nodes),
    )


def _build_initial_model(
    graph: Graph, hidden_order: int, has_additive_noise: bool
) -> StateSpaceModel:
    """Return a start for EM, in which each hidden process has ``hidden_order`` own lags.

    An edge has one coefficient, with the edge's lag and sign, which identifies the timing and the
    sign of a hidden process. The parents are inputs to a process's autoregression or, if it is
    observed and ``has_additive_noise``, are added to autoregressive noise.
    """
    coefficient_by_term: dict[tuple[int, int, int], float] = {}
    for node in range(len(graph.nodes)):
        order = _AUTOREGRESSION_ORDER if node < graph.observed_count else hidden_order
        coefficient_by_term |= {(node, node, lag + 1): 0.0 for lag in range(order)}
    attributes = _compute_positive_lags(graph), graph.edge_attributes["sign"], graph.oriented_mask
    for (source, target), lag, sign, is_oriented in zip(
        graph.edges.tolist(), *attributes, strict=True
    ):
        if target < graph.observed_count:
            lag_count = 1 + has_additive_noise * _AUTOREGRESSION_ORDER
        else:
            lag_count = 1 if is_oriented else _UNORIENTED_LAG_COUNT
        coefficient_by_term |= {(source, target, lag + offset): 0.0 for offset in range(lag_count)}
        coefficient_by_term[source, target, lag] = sign * np.sqrt(_INITIAL_SHARED_VARIANCE)
    has_parent = np.isin(np.arange(len(graph.nodes)), graph.edges[:, 1])
    return StateSpaceModel(
        terms=np.array(list(coefficient_by_term)),
        coefficients=np.array(list(coefficient_by_term.values())),
        innovation_variances=1 - _INITIAL_SHARED_VARIANCE * has_parent,
    )


def _compute_positive_lags(graph: Graph) -> IndexArray:
    """Return the edges' lags once each hidden process is advanced to lead all its children."""
    sources, targets = graph.edges.T
    lags = graph.edge_attributes["lag"]
    while len(nodes := sources[(lags < 1) & (sources >= graph.observed_count)]):
        lags = lags + np.isin(sources, nodes) - np.isin(targets, nodes)
    return np.asarray(np.maximum(lags, 1))


def _explains_components(
    model: StateSpaceModel, components: FloatArray, step_indices: IndexArray
) -> bool:
    """Return whether inputs to the hidden processes alone can cause the removed ``components``.

    With unrestricted hidden processes, the innovations that ``components`` imply in their observed
    children must be no larger than sampling error. That has a part for each child, and a part in
    proportion to the components, from the error of the coefficients.
    """
    observed_count = len(components)
    sources, targets, _ = model.terms.T
    children = np.unique(targets[(sources >= observed_count) & (targets < observed_count)])
    variances = model.innovation_variances.copy()
    variances[observed_count:] = _DIFFUSE_VARIANCE
    diffuse_model = model._replace(innovation_variances=variances)
    processes = smooth_processes(diffuse_model.whitening_matrices, components, step_indices)
    matrices = model.whitening_matrices
    step_mask = step_indices >= model.terms[:, 2].max()
    residuals = compute_innovations(matrices, processes)[children][:, step_mask]
    processes[observed_count:] = 0
    totals = compute_innovations(matrices, processes)[children][:, step_mask]
    total_variance = (totals**2).sum() / len(step_indices)
    return bool(
        (residuals**2).sum() <= _MISFIT_DEGREES_OF_FREEDOM * (len(children) + total_variance)
    )
