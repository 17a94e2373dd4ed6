"""The notes that describe an undirected fit."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import compress

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names
from hiddentree.fit_record import SampleDescription
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.options import FitOptions
from hiddentree.statistics.base import PairwiseStatistics, compute_per_pair_alpha
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.undirected.intervals.estimator import EdgeInference
from hiddentree.undirected.intervals.sampling_error import TAIL_PROBABILITY
from hiddentree.undirected.search import UndirectedTreeSearch

_MAX_LISTED_COUNT = 10  # Of constant columns, pruned edges or hidden nodes.
_MAX_LISTED_AUTOCORRELATED_COUNT = 8
_MAX_LISTED_CATEGORY_COUNT = 12


def iter_fit_notes(search: UndirectedTreeSearch, pruned_edges: IndexArray) -> Iterator[Note]:
    """Yield the notes on the model, the noise and the columns of ``search``, and on pruning."""
    dataset = search.dataset
    statistics = search.statistics
    yield Note(
        f"Fitted {dataset.row_count:,} rows of {statistics.column_count:,} columns: "
        f"model {statistics.model}, method {search.method_name}.",
        NoteCode.FIT_DESCRIPTION,
    )
    yield from iter_dataset_notes(dataset, statistics, search.noise_rates)
    if search.uses_pairwise_fallback:
        yield Note(
            "No tree with such noise fits the data, so edges were not refined by likelihood: they "
            "were selected from the pairwise statistics, corrected for any noise given.",
            NoteCode.MODEL_SELECTION,
        )
    yield from _iter_pruning_notes(search, pruned_edges)


def iter_dataset_notes(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    noise_rates: FloatArray | None,
    uses_em: bool = False,
) -> Iterator[Note]:
    """Yield the notes on the weights, columns, noise and rows of ``dataset``.

    ``noise_rates`` is the noise that ``dataset`` does not deconvolve, or None if it is estimated.
    ``uses_em`` says that missing values are handled by EM, and not pair by pair.
    """
    if dataset.weights is not None:
        yield Note(
            f"The weighted rows have an effective sample size of "
            f"{dataset.effective_sample_size:,.0f}.",
            NoteCode.FIT_DESCRIPTION,
        )
    yield from dataset.describe_columns()
    yield from dataset.describe_dependence(statistics)
    if noise_rates is not None:
        yield from _iter_noise_correction_notes(dataset, noise_rates)
    yield from _iter_noise_category_notes(dataset)
    yield from _iter_data_quality_notes(dataset, statistics, uses_em)


def describe_sample(
    dataset: EncodedDataset, statistics: PairwiseStatistics, uses_em: bool = False
) -> SampleDescription:
    """Return the size and the design of ``dataset``. The arguments are as for its notes."""
    design = dataset.design
    dependence = design.row_dependence
    return SampleDescription(
        row_count=int(dataset.row_count),
        cluster_count=design.cluster_count,
        effective_size=float(dataset.effective_sample_size),
        block_length=int(design.block_length),
        is_autocorrelated=dependence is not None and bool(dependence.serial_mask.any()),
        missing_value_method=None if statistics.is_complete else "em" if uses_em else "pairwise",
    )


def iter_interval_notes(
    search: UndirectedTreeSearch, edges: IndexArray, inference: EdgeInference
) -> Iterator[Note]:
    """Yield notes that name the significant ``edges`` whose intervals include 0, by the cause.

    The first entries of ``inference`` are those of ``edges``. Only the intervals to which a cause
    may apply are computed.
    """
    design = search.dataset.design
    names = search.dataset.sorted_names
    if design.has_dependent_rows:
        indices = np.arange(len(edges))
        lower, upper = inference.intervals()[indices].T
    elif len(indices := _find_nonmonotone_edges(search.statistics, edges)):
        lower, upper = inference.bound_selected_edges(indices).T
    else:
        return
    edges = edges[indices]
    edge_mask = (lower <= 0) & (upper >= 0) & (edges.max(axis=1, initial=0) < len(names))
    edge_mask &= inference.p_values[indices] <= min(search.level, 2 * TAIL_PROBABILITY)
    uncertain_sign_mask = (lower < 0) & (upper > 0) & ~search.statistics.get_signed_edge_mask(edges)
    scope = "in changes from row to row" if design.cluster_indices is None else "within clusters"
    mask_by_explanation = {
        f"The test also detects dependence {scope}, whereas the interval is for the strength of "
        "the whole columns, which dependent rows determine less precisely": (
            edge_mask & ~uncertain_sign_mask & design.has_dependent_rows
        ),
        "The dependence is not monotone, and only its sign is uncertain: more rows may confirm a "
        "negative trend, which makes the strength negative": edge_mask & uncertain_sign_mask,
    }
    for explanation, mask in mask_by_explanation.items():
        if mask.any():
            edge_labels = (f"{names[u]} -- {names[v]}" for u, v in edges[mask])
            yield Note(
                "Significant, although the interval includes 0: "
                f"{format_names(edge_labels, _MAX_LISTED_COUNT)}. {explanation}.",
                NoteCode.EDGE_INTERVALS,
            )


def _find_nonmonotone_edges(statistics: PairwiseStatistics, edges: IndexArray) -> IndexArray:
    """Return the indices of the ``edges`` that join ordered columns, but are not signed pairs."""
    if not isinstance(statistics, MixedStatistics):
        return np.empty(0, np.int64)
    indices = np.flatnonzero(~statistics.get_signed_edge_mask(edges))
    return indices[~statistics.marginal_moments.nominal_mask[edges[indices]].any(axis=1)]


def describe_epsilon_scope(dataset: EncodedDataset, options: FitOptions) -> list[Note]:
    """Return a note on the continuous columns that one ``epsilon`` does not apply to, if any."""
    if not np.isscalar(options.epsilon):
        return []
    continuous_mask = (categories is None for categories in dataset.noise_matrix_categories)
    names = list(compress(dataset.sorted_names, continuous_mask))
    if not names:
        return []
    text = (
        "The option epsilon applies to the discrete columns, and not to the continuous "
        f"{format_names(names, _MAX_LISTED_COUNT)}. If their numbers are randomized categories, "
        "declare that in kinds; if noise was added to them, give it by column in noise."
    )
    return [Note(text, NoteCode.NOISE)]


def describe_hidden_nodes(tree: Graph) -> Note:
    """Return the note that lists the leaves from which each hidden node is indistinguishable.

    It lists at most `_MAX_LISTED_COUNT` hidden nodes of ``tree``.
    """
    leaf_lists = [
        f"{hidden_node}: {format_names(leaves)}"
        for hidden_node, leaves in tree.find_leaves_by_hidden_node().items()
    ]
    return Note(
        "A hidden node may be an unobserved cause, or the noise-free value of one of its leaves. "
        "The data cannot distinguish these cases, so these leaves could swap with it: "
        f"{'; '.join(leaf_lists[:_MAX_LISTED_COUNT])}.",
        NoteCode.HIDDEN_NODES,
    )


def _iter_noise_correction_notes(
    dataset: EncodedDataset, noise_rates: FloatArray
) -> Iterator[Note]:
    """Yield a note on the range of the user's ``noise_rates``, unless they are all 0."""
    symmetric_rates = [
        noise_rates[column_index]
        for column_index in noise_rates.nonzero()[0].tolist()
        if column_index not in dataset.noise.confusion_matrices
    ]
    if symmetric_rates:
        min_rate_text = f"{min(symmetric_rates):.3g}"
        max_rate_text = f"{max(symmetric_rates):.3g}"
        rate_range = (
            min_rate_text
            if min_rate_text == max_rate_text
            else f"{min_rate_text} to {max_rate_text}"
        )
        column_scope_text = f"{len(symmetric_rates):,} of the columns"
        if len(symmetric_rates) == len(noise_rates):
            column_scope_text = "every column"
        yield Note(
            f"Strengths are corrected for noise of {rate_range} in {column_scope_text}.",
            NoteCode.NOISE,
        )


def _iter_noise_category_notes(dataset: EncodedDataset) -> Iterator[Note]:
    """Yield notes on the categories to which noise rates and confusion matrices were applied."""
    confusion_matrices = dataset.noise.confusion_matrices
    names_by_category_count = defaultdict(list)
    for column_index in dataset.noise.noise_rates.nonzero()[0].tolist():
        category_count = len(dataset.noise_matrix_categories[column_index] or ())
        if category_count > 2 and column_index not in confusion_matrices:
            names_by_category_count[category_count].append(dataset.sorted_names[column_index])
    for category_count, names in names_by_category_count.items():
        yield Note(
            f"The noise of {format_names(names)} is uniform over the {category_count} observed "
            "categories of each.",
            NoteCode.NOISE,
        )
    names_by_categories = defaultdict(list)
    for column_index in confusion_matrices:
        categories = tuple(dataset.noise_matrix_categories[column_index] or ())
        names_by_categories[categories].append(dataset.sorted_names[column_index])
    for categories, names in names_by_categories.items():
        yield Note(
            f"The noise matrix of {format_names(names)} has the categories "
            f"{format_names(categories, _MAX_LISTED_CATEGORY_COUNT)}, in order.",
            NoteCode.NOISE,
        )


def _iter_data_quality_notes(
    dataset: EncodedDataset, statistics: PairwiseStatistics, uses_em: bool
) -> Iterator[Note]:
    """Yield the notes on autocorrelation, missing values and constant columns."""
    names = dataset.sorted_names
    row_dependence = dataset.design.row_dependence
    if row_dependence is not None and row_dependence.serial_mask.any():
        autocorrelated_names = compress(names, row_dependence.serial_mask)
        yield Note(
            "The rows are autocorrelated in "
            f"{format_names(autocorrelated_names, _MAX_LISTED_AUTOCORRELATED_COUNT)}. The "
            "significance tests of edges are corrected for that.",
            NoteCode.AUTOCORRELATION,
        )
    if not statistics.is_complete:
        mean_observed_count = statistics.row_counts.diagonal().mean()
        missing_proportion = 1 - mean_observed_count / dataset.effective_sample_size
        treatment = (
            "the correlations are estimated from all observed values, by EM"
            if uses_em
            else "each pair of columns uses the rows in which both are observed"
        )
        yield Note(
            f"{missing_proportion:.1%} of the values are missing; {treatment}.",
            NoteCode.MISSING_VALUES,
        )
    if constant_indices := dataset.find_constant_columns(statistics):
        constant_names = (names[index] for index in constant_indices)
        yield Note(
            "Constant or empty, and so independent of all other columns: "
            f"{format_names(constant_names, _MAX_LISTED_COUNT)}.",
            NoteCode.INPUT_SUSPECT,
        )


def _iter_pruning_notes(search: UndirectedTreeSearch, pruned_edges: IndexArray) -> Iterator[Note]:
    """Yield notes that list ``pruned_edges``, by the null hypothesis that was not rejected."""
    names = search.dataset.sorted_names
    edges_by_hypothesis = {"independence": pruned_edges}
    design = search.dataset.design
    if design.has_dependent_rows:
        alpha = compute_per_pair_alpha(len(names), search.level)
        nonsignificant_mask = search.statistics.compute_p_values(pruned_edges) > alpha
        cause = "autocorrelation" if design.cluster_indices is None else "clustering"
        edges_by_hypothesis = {
            "independence": pruned_edges[nonsignificant_mask],
            cause: pruned_edges[~nonsignificant_mask],
        }
    for hypothesis, edges in edges_by_hypothesis.items():
        if len(edges):
            edge_labels = (f"{names[u]} -- {names[v]}" for u, v in edges)
            yield Note(
                f"Pruned, since {hypothesis} would explain them: "
                f"{format_names(edge_labels, _MAX_LISTED_COUNT)}.",
                NoteCode.PRUNED_EDGES,
            )
