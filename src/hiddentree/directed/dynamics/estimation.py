"""The dynamics on a learned graph, from the series that it was learned from."""

from collections.abc import Sequence

import numpy as np

from hiddentree.directed.dynamics.coefficients import estimate_edge_coefficients
from hiddentree.directed.dynamics.fitted_series import FittedSeries
from hiddentree.directed.dynamics.hidden_model import fit_hidden_model
from hiddentree.directed.events import BinnedEvents
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.process_dynamics import HiddenProcessModel, ProcessDynamics
from hiddentree.progress import report_progress

type _Estimates = dict[tuple[int, int, int], FloatArray]  # By source, target and lag.


@report_progress("Estimating coefficients")
def estimate_dynamics(
    graph: Graph, series: FittedSeries | BinnedEvents, column_labels: Sequence[str]
) -> ProcessDynamics:
    """Estimate the coefficients of ``graph``'s edges, and the model of its hidden processes.

    The coefficients are in the units of the raw ``series``, whose input had ``column_labels``.
    """
    edges = np.column_stack([graph.edges, graph.edge_attributes["lag"]])
    hidden_model = None
    if isinstance(series, BinnedEvents):
        estimates = dict(estimate_edge_coefficients(series, edges, edges[:, 2].max(initial=1)))
    else:
        observed_mask = graph.edges.max(axis=1, initial=0) < graph.observed_count
        estimates = _estimate_observed_edges(series, edges[observed_mask])
        if graph.hidden_nodes:
            hidden_model = fit_hidden_model(graph, series, column_labels)
            estimates |= _extract_hidden_edges(hidden_model, graph)
    terms = sorted(estimates)
    return ProcessDynamics(
        np.array(terms, np.int64).reshape(-1, 3),
        np.array([estimates[term] for term in terms]).reshape(-1, 3),
        hidden_model,
    )


def _estimate_observed_edges(series: FittedSeries, edges: IndexArray) -> _Estimates:
    """Return the coefficients and bounds of ``edges``, which are rows of (source, target, lag).

    An edge at an excluded process joins a copy to its original, so its slope is exact.
    """
    scales = series.scales
    usable_mask = np.isfinite(scales[edges[:, :2]]).all(axis=1)
    estimates = {
        (source, target, lag): estimate * scales[target] / scales[source]
        for (source, target, lag), estimate in estimate_edge_coefficients(
            series.aligned, edges[usable_mask], series.max_lag
        )
    }
    for source, target, lag in edges[~usable_mask].tolist():
        steps = np.flatnonzero(series.raw.step_indices >= lag)
        pair = np.array([series.raw.values[source, steps - lag], series.raw.values[target, steps]])
        pair = pair[:, np.isfinite(pair).all(axis=0)]
        source_change, target_change = pair[:, pair[0].argmax()] - pair[:, pair[0].argmin()]
        estimates[source, target, lag] = np.full(3, target_change / source_change)
    return estimates


def _extract_hidden_edges(model: HiddenProcessModel, graph: Graph) -> _Estimates:
    """Return the coefficients of the edges at the hidden processes of ``model``, with no bounds."""
    nodes = [*model.observed_indices, *range(graph.observed_count, len(graph.nodes))]
    scales = np.append(model.scales, np.ones(len(graph.hidden_nodes)))
    terms, coefficients, _ = model.state_space
    return {
        (nodes[u], nodes[v], lag): np.array([coefficient * scales[v] / scales[u], np.nan, np.nan])
        for (u, v, lag), coefficient in zip(terms.tolist(), coefficients, strict=True)
        if u != v and max(u, v) >= len(model.observed_indices)
    }
