"""The stages of an undirected fit: encode, search, prune, estimate, resample and test."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from hiddentree.column_groups import (
    MAX_STORED_CORRELATION_COLUMNS,
    LazyEmbedding,
    SpectralEmbedding,
)
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.fit_check import FitCheck
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray, Graph
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.options import FitOptions
from hiddentree.pilot_summary import MAX_SUMMARY_COLUMN_COUNT
from hiddentree.provenance import record_provenance
from hiddentree.statistics.base import PairwiseStatistics, count_edge_rows, to_gaussian_correlation
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.families import encode_table
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.undirected.constant_sum_notes import describe_constant_sums
from hiddentree.undirected.explained.fraction import MAX_FEATURE_COUNT
from hiddentree.undirected.explained.hidden_states import HiddenStateMoments, count_state_features
from hiddentree.undirected.explained.trees import prepare_tree_fraction
from hiddentree.undirected.goodness_of_fit import (
    check_goodness_of_fit,
    check_hidden_states,
    describe_fit_check,
)
from hiddentree.undirected.intervals.estimator import infer_edge_strengths
from hiddentree.undirected.notes import (
    describe_epsilon_scope,
    describe_hidden_nodes,
    describe_sample,
    iter_fit_notes,
    iter_interval_notes,
)
from hiddentree.undirected.parameters import TreeParameterEstimator
from hiddentree.undirected.pilot_statistics import prepare_pilot_summary
from hiddentree.undirected.reading import EncodedTableWithRows, read_and_encode_table
from hiddentree.undirected.search import TreeSearchResult, UndirectedTreeSearch, search_tree
from hiddentree.undirected.shrinkage import prepare_sample_covariance
from hiddentree.undirected.support import describe_edge_support, estimate_edge_support

# The sizes of the row buffers. All are empirical, and trade memory and time against precision.
_MAX_EM_VALUE_COUNT = 30_000_000  # Rows times columns, for EM.
_MAX_FIT_CHECK_VALUE_COUNT = 400_000  # Rows times columns, for the stages of the fit check.


def fit_undirected_tree(
    table: PreprocessedTable,
    options: FitOptions,
    run_fit_check: bool,
    with_intervals: bool = True,
    weight_factors: FloatArray | None = None,
    report_search: Callable[[UndirectedTreeSearch], None] = lambda search: None,
) -> FitRecord:
    """Read ``table``, learn its tree and parameters, and return the record of the fit.

    If ``run_fit_check``, the goodness of fit of the tree is tested too. If
    ``with_intervals``, the edges get the attributes ``p_value``, ``lower`` and ``upper``.
    ``weight_factors``, one for each row of the dataset, multiply the rows' weights.
    ``report_search`` is called with the search, which holds the dataset and its statistics.
    """
    _validate_hidden_state_options(options)
    encoded_table = _read_and_encode_table(
        table, options, run_fit_check, bool(options.bootstrap), weight_factors
    )
    search_result = search_tree(encoded_table.dataset, options)
    search = search_result.search
    report_search(search)
    dataset = search.dataset
    statistics = search.statistics
    names = dataset.sorted_names
    retained_mask = search_result.retained_mask
    edges = search_result.edges[retained_mask]
    pruned_edges = search_result.edges[search_result.pruned_mask]

    estimator = TreeParameterEstimator(search_result, encoded_table.row_subsample, options.seed)
    model, strengths = estimator.fit_model(retained_mask)
    notes = [*table.notes, *iter_fit_notes(search, pruned_edges), *estimator.noise_estimate.notes]
    notes += describe_epsilon_scope(dataset, options)
    notes += describe_constant_sums(
        encoded_table.constant_sum_rows,
        dataset.column_names,
        statistics,
        is_exhaustive=run_fit_check or dataset.weights is not None,
        named_edges=((names[u], names[v]) for u, v in edges if max(u, v) < len(names)),
    )
    if options.states is not None:
        model, states_note = estimator.add_hidden_states(
            model, retained_mask, search_result.allowed_mask, options.states
        )
        notes.append(states_note)

    # Each attribute lists the retained edges, and then the pruned edges.
    edge_indices = np.concatenate(retained_mask.nonzero() + search_result.pruned_mask.nonzero())
    listed_edges = search_result.edges[edge_indices]
    if len(pruned_edges):
        strengths = np.append(strengths, estimator.estimate_strengths(search_result.pruned_mask))
    attributes = {
        "strength": strengths,
        "n": count_edge_rows(statistics, listed_edges),
        **dataset.compute_edge_attributes(statistics, listed_edges, strengths),
    }
    if options.bootstrap:
        support_attributes = estimate_edge_support(search_result, options.bootstrap, options.seed)
        attributes |= {name: values[edge_indices] for name, values in support_attributes.items()}
        notes += describe_edge_support(options.bootstrap, dataset.design)
    lazy_intervals = None
    if with_intervals:
        inference = infer_edge_strengths(
            search_result, edge_indices, strengths, estimator.noise_estimate
        )
        attributes["p_value"] = inference.p_values
        lazy_intervals = inference.intervals
        notes += iter_interval_notes(search, edges, inference)
    edge_attributes = {name: values[: len(edges)] for name, values in attributes.items()}
    pruned_attributes = {name: values[len(edges) :] for name, values in attributes.items()}
    pruned_strengths = pruned_attributes.pop("strength")

    fit_check = None
    lazy_fraction = None
    if isinstance(model, HiddenStateModel) and model.hidden_state_count is not None:
        if count_state_features(model) <= MAX_FEATURE_COUNT:
            state_moments = HiddenStateMoments(model, dataset, encoded_table.row_subsample)
            lazy_fraction = state_moments.prepare_fraction()
            if run_fit_check:
                fit_check = check_hidden_states(search, model, state_moments)
    else:
        lazy_fraction = prepare_tree_fraction(
            dataset,
            statistics,
            edges,
            strengths,
            estimator.noise_estimate.noise_rates,
            model.base_model,
        )
        if run_fit_check:
            fit_check = _check_tree(search_result, estimator, encoded_table.row_subsample)
    if run_fit_check:
        notes.append(describe_fit_check(fit_check))

    tree = Graph.from_edges(names, edges, notes, is_directed=False, **edge_attributes)
    if tree.hidden_nodes:
        tree = replace(tree, notes=(*notes, describe_hidden_nodes(tree)))
    lazy_embedding = None
    if statistics.column_count <= MAX_STORED_CORRELATION_COLUMNS:
        inflation = float(dataset.design.inflation_matrix.mean())  # The design itself holds rows.
        lazy_embedding = LazyEmbedding(
            partial(_compute_spectral_embedding, tree, statistics, inflation)
        )
    lazy_summary = None
    if statistics.column_count <= MAX_SUMMARY_COLUMN_COUNT and not tree.hidden_nodes:
        lazy_summary = prepare_pilot_summary(dataset, statistics, model.base_model, options.level)
    return FitRecord(
        graph=tree,
        model=model,
        column_names=tuple(dataset.column_names),
        method=search.method_name,
        noise_interval=estimator.noise_estimate.confidence_interval,
        pruned_edges=tuple((names[u], names[v]) for u, v in pruned_edges.tolist()),
        fit_check=fit_check,
        pruned_strength=tuple(pruned_strengths.tolist()),
        pruned_attributes=pruned_attributes,
        lazy_intervals=lazy_intervals,
        preprocessing=table.preprocessing,
        lazy_embedding=lazy_embedding,
        sample=describe_sample(dataset, statistics),
        summarize_pilot=lazy_summary,
        lazy_fraction=lazy_fraction,
        sample_covariance=prepare_sample_covariance(
            dataset,
            statistics,
            model,
            names,
            options,
            partial(fit_undirected_tree, run_fit_check=False, with_intervals=False),
        ),
        empty_columns=tuple(
            names[v] for v in dataset.find_constant_columns(statistics) if not statistics.n[v, v]
        ),
        provenance=record_provenance(
            table.preprocessing.options | vars(options) | {"check": run_fit_check}
        ),
    )


def _validate_hidden_state_options(options: FitOptions) -> None:
    """Raise `InputError` if ``options`` combine ``states`` with an incompatible setting.

    Hidden states already define the hidden nodes and each column's noise channel.
    """
    if options.states is None:
        return
    if isinstance(options.noise, str):
        conflicting_setting = f"noise={options.noise!r}"
    elif options.method == "latent":
        conflicting_setting = "method='latent'"
    elif options.model == "gaussian":
        conflicting_setting = "model='gaussian'"
    else:
        return
    raise InputError(
        f"states={options.states!r} cannot be combined with {conflicting_setting}: "
        "omit one of them",
        ErrorCode.CONFLICTING_OPTIONS,
    )


def read_dataset(
    table: PreprocessedTable, options: FitOptions, weight_factors: FloatArray | None = None
) -> EncodedDataset:
    """Return ``table`` encoded for resampling, with its design and any ``weight_factors``."""
    return _read_and_encode_table(
        table, options, run_fit_check=False, is_resampled=True, weight_factors=weight_factors
    ).dataset


def _read_and_encode_table(
    table: PreprocessedTable,
    options: FitOptions,
    run_fit_check: bool,
    is_resampled: bool,
    weight_factors: FloatArray | None = None,
) -> EncodedTableWithRows:
    """Encode ``table`` in one pass, infer its sampling design, and buffer rows for later stages.

    ``row_subsample`` is filled only for EM or if ``run_fit_check``. The dataset supports resampling
    if ``is_resampled``, or if there is noise. ``weight_factors`` is as in `fit_undirected_tree`.
    """
    # The tests of a tree with noise use half-samples too.
    needs_resampling = is_resampled or not np.isscalar(options.noise) or bool(options.noise)
    needs_em = (
        options.states is not None or isinstance(options.noise, str) or options.method == "latent"
    )
    max_value_count = _MAX_FIT_CHECK_VALUE_COUNT if run_fit_check else 0
    return read_and_encode_table(
        table,
        options,
        lambda chunks: encode_table(
            chunks, options.model, needs_resampling, options.kinds, table.category_columns
        ),
        _MAX_EM_VALUE_COUNT if needs_em else max_value_count,
        weight_factors,
    )


def _check_tree(
    search_result: TreeSearchResult,
    estimator: TreeParameterEstimator,
    row_subsample: StridedRowSubsample,
) -> FitCheck | None:
    """Test the goodness of fit of the unpruned tree; None past `MAX_RESIDUAL_DIMENSION`."""
    # The null hypothesis is that some tree fits, so the pruned edges are included.
    unpruned_model, strengths = estimator.fit_pairwise_model(search_result.allowed_mask)
    noise_rates = estimator.noise_estimate.noise_rates
    return check_goodness_of_fit(
        search_result.search, unpruned_model, strengths, noise_rates, row_subsample
    )


def _compute_spectral_embedding(
    tree: Graph, statistics: PairwiseStatistics, inflation: float
) -> SpectralEmbedding:
    """Compute the embedding from which `Result.groups` clusters the columns of ``tree``.

    ``inflation`` is the mean variance inflation of the correlations in ``statistics``.
    """
    # Columns with few categories have noisier correlations, which the statistics of the ordered
    # columns express as a smaller effective sample size.
    _, ordered_statistics = statistics.select_ordered_columns()
    row_counts = ordered_statistics.n if ordered_statistics.n.size > 1 else statistics.n
    absolute_correlation = (
        abs(statistics.correlation)
        if statistics.has_correlations
        else to_gaussian_correlation(statistics.information)
    )
    return SpectralEmbedding.from_graph(
        tree,
        absolute_correlation,
        is_in_nats=not statistics.has_correlations,
        row_count=float(np.median(row_counts) / inflation),
    )
