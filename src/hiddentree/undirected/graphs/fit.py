"""The stages of a fit with further edges, covariates or factors, and its record."""

from dataclasses import replace
from functools import partial

import numpy as np

from hiddentree.column_groups import (
    MAX_STORED_CORRELATION_COLUMNS,
    LazyEmbedding,
    SpectralEmbedding,
)
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.fit_record import FitRecord, name_model
from hiddentree.graph import BoolArray, FloatArray, Graph, NumericArray
from hiddentree.learners.spanning import span
from hiddentree.learners.sparse_graph.selection import compute_pair_information
from hiddentree.models.graph.model import GraphModel
from hiddentree.options import FitOptions
from hiddentree.provenance import record_provenance
from hiddentree.statistics.base import count_edge_rows, to_gaussian_correlation
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.constant_sum_notes import describe_constant_sums
from hiddentree.undirected.explained.graphs import prepare_graph_fraction
from hiddentree.undirected.goodness_of_fit import describe_fit_check
from hiddentree.undirected.graphs.inference.fit_check import check_graph_fit
from hiddentree.undirected.graphs.inference.intervals import prepare_graph_intervals
from hiddentree.undirected.graphs.inference.noise_check import check_graph_noise
from hiddentree.undirected.graphs.inference.support import estimate_graph_support
from hiddentree.undirected.graphs.notes import iter_graph_notes
from hiddentree.undirected.graphs.search import GraphSearch, search_graph
from hiddentree.undirected.graphs.strengths import EdgeStrengths, compute_edge_strengths
from hiddentree.undirected.notes import describe_epsilon_scope, describe_sample
from hiddentree.undirected.shrinkage import prepare_sample_covariance
from hiddentree.undirected.support import describe_edge_support


def fit_graph(
    table: PreprocessedTable,
    options: FitOptions,
    run_fit_check: bool,
    with_intervals: bool = True,
    weight_factors: FloatArray | None = None,
) -> FitRecord:
    """Read ``table``, learn its graphical model, and return the record of the fit.

    The arguments are those of `hiddentree.undirected.fit.fit_undirected_tree`.
    """
    search = search_graph(table, options, weight_factors)
    return record_graph_fit(search, table, options, run_fit_check, with_intervals)


def record_graph_fit(
    search: GraphSearch,
    table: PreprocessedTable,
    options: FitOptions,
    run_fit_check: bool,
    with_intervals: bool,
) -> FitRecord:
    """Return the record of ``search``, which read ``table``. The rest is as in `fit_graph`."""
    source, estimate = search.source, search.estimate
    dataset, statistics, names = source.dataset, source.statistics, source.names
    notes = [*table.notes, *iter_graph_notes(search)]
    notes += describe_epsilon_scope(dataset, options)
    notes += describe_constant_sums(
        source.constant_sum_rows,
        dataset.column_names,
        statistics,
        is_exhaustive=run_fit_check or dataset.weights is not None,
        named_edges=((names[u], names[v]) for u, v in estimate.edges),
    )
    # Each attribute has an entry for every pair of `estimate.selection`, pruned or not.
    is_graph = search.settings.structure == "graph"
    strengths = compute_edge_strengths(estimate, estimate.selection.pairs, is_partial=is_graph)
    attributes = _compute_pair_attributes(search, strengths)
    retained_mask = estimate.selection.significant_mask
    if options.bootstrap:
        attributes |= estimate_graph_support(search, options.bootstrap, options.seed)
        notes += describe_edge_support(options.bootstrap, dataset.design)
    lazy_intervals = prepare_graph_intervals(search, strengths) if with_intervals else None
    notes += check_graph_noise(search)
    fit_check = None
    if run_fit_check:
        fit_check = check_graph_fit(search)
        model_name = name_model(search.settings.structure, estimate.factor_count)
        notes.append(describe_fit_check(fit_check, model_name))
    edge_attributes = {name: values[retained_mask] for name, values in attributes.items()}
    pruned_attributes = {name: values[~retained_mask] for name, values in attributes.items()}
    pruned_strengths = pruned_attributes.pop("strength")
    graph = Graph.from_edges(names, estimate.edges, notes, is_directed=False, **edge_attributes)
    lazy_embedding = None
    if len(names) <= MAX_STORED_CORRELATION_COLUMNS:
        moments = search.moments.drop_rows()  # The embedding needs none, and is pickled.
        lazy_embedding = LazyEmbedding(
            partial(_compute_spectral_embedding, graph, moments, source.covariate_count)
        )
    covariate_names = set(source.covariate_names)
    model = _build_model(search)
    return FitRecord(
        graph=graph,
        model=model,
        column_names=tuple(name for name in dataset.column_names if name not in covariate_names),
        covariate_names=tuple(source.covariate_names),
        method=search.settings.method_name,
        pruned_edges=tuple((names[u], names[v]) for u, v in estimate.pruned_edges.tolist()),
        pruned_strength=tuple(pruned_strengths.tolist()),
        pruned_attributes=pruned_attributes,
        preprocessing=table.preprocessing,
        fit_check=fit_check,
        lazy_intervals=lazy_intervals,
        lazy_embedding=lazy_embedding,
        sample=describe_sample(dataset, statistics, search.features.em_step_count > 0),
        structure=search.settings.structure,
        lazy_fraction=prepare_graph_fraction(search.moments, source.covariate_count, estimate),
        sample_covariance=prepare_sample_covariance(
            dataset,
            statistics,
            model,
            names,
            replace(
                options, structure=search.settings.structure, factor_count=estimate.factor_count
            ),
            partial(fit_graph, run_fit_check=False, with_intervals=False),
        ),
        empty_columns=tuple(
            dataset.sorted_names[v]
            for v in dataset.find_constant_columns(statistics)
            if not statistics.n[v, v] and v in source.variable_indices
        ),
        provenance=record_provenance(
            table.preprocessing.options | vars(options) | {"check": run_fit_check}
        ),
    )


def _build_model(search: GraphSearch) -> GraphModel:
    """Return the distribution that ``search`` fitted."""
    estimate = search.estimate
    noise = search.source.noise
    return GraphModel(
        edges=estimate.edges,
        noise_rates=noise.noise_rates,
        confusion_matrices=noise.confusion_matrices,
        columns=search.features.columns,
        covariate_count=search.source.covariate_count,
        precision=estimate.precision,
        loadings=estimate.loadings,
        covariate_covariance=estimate.covariate_covariance,
        column_family=search.source.family,
    )


def _compute_pair_attributes(
    search: GraphSearch, strengths: EdgeStrengths
) -> dict[str, NumericArray]:
    """Return the columns of the edge table, for every pair of the selection of ``search``."""
    source, estimate = search.source, search.estimate
    pairs = estimate.selection.pairs
    attributes: dict[str, NumericArray] = {
        "strength": strengths.strengths,
        "n": count_edge_rows(source.statistics, source.variable_indices[pairs]),
    }
    if source.family in ("mixed", "categorical"):
        scales = np.where(strengths.signed_mask, "correlation", "association").astype(object)
        attributes |= {"scale": scales, "trend": strengths.trends}
    attributes["p_value"] = estimate.selection.p_values
    if search.settings.structure == "graph":
        attributes["in_tree"] = _find_spanning_forest(search)
    return attributes


def _find_spanning_forest(search: GraphSearch) -> BoolArray:
    """Return the mask of the edges of ``search`` that form the Chow-Liu forest within its graph."""
    edges = search.estimate.edges
    information = compute_pair_information(search.estimate.residual_moments)
    weights = np.full(information.shape, -np.inf)
    weights[*edges.T] = weights[*edges.T[::-1]] = information[*edges.T]
    return get_edge_membership_mask(edges, span(weights))


def _compute_spectral_embedding(
    graph: Graph, all_moments: FeatureMoments, covariate_count: int
) -> SpectralEmbedding:
    """Compute the embedding from which `Result.groups` clusters the columns of ``graph``.

    It is of the dependence given the covariates, with the factors left in.
    """
    moments, _ = all_moments.condition_on_covariates(covariate_count)
    return SpectralEmbedding.from_graph(
        graph,
        to_gaussian_correlation(compute_pair_information(moments).clip(0)),
        is_in_nats=False,
        row_count=moments.independent_row_count,
    )
