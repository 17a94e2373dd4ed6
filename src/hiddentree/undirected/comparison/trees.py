"""The trees of the groups, which are compared by the latent correlations of all pairs."""

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.noise.channels import ColumnNoise
from hiddentree.options import FitOptions
from hiddentree.result import Result
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.undirected.comparison.group_fits import (
    GroupFits,
    fix_column_kinds,
    prefix_group_errors,
)
from hiddentree.undirected.comparison.grouped_table import GroupedRows
from hiddentree.undirected.comparison.pair_scores import iter_pair_scores
from hiddentree.undirected.comparison.strengths import GroupFit, estimate_comparable_strengths
from hiddentree.undirected.comparison.variables import build_compared_pairs
from hiddentree.undirected.fit import fit_undirected_tree, read_dataset
from hiddentree.undirected.noise_estimation import resolve_user_noise
from hiddentree.undirected.search import UndirectedTreeSearch


def fit_group_trees(rows: GroupedRows, options: FitOptions, run_fit_check: bool) -> GroupFits:
    """Fit a tree to each group of ``rows``."""
    dataset = read_dataset(*rows.select_all_rows(options))
    noise = _resolve_known_noise(dataset, options)
    compared = build_compared_pairs(rows, dataset, noise)
    options = fix_column_kinds(options, dataset, noise)
    fits = [_fit_group(rows, index, options, run_fit_check) for index in range(len(rows.labels))]
    edges = np.unique(np.vstack([fit.edges for fit in fits]), axis=0)
    strengths, scales = estimate_comparable_strengths(fits, edges)
    notes = list(compared.notes)
    if any(fit.result.hidden for fit in fits):
        text = "The edges of hidden nodes are not listed, since each group has its own."
        notes.append(Note(text, NoteCode.GROUP_COMPARISON))
    return GroupFits(
        names=dataset.sorted_names,
        results=[fit.result for fit in fits],
        design=dataset.design,
        group_designs=[fit.search.dataset.design for fit in fits],
        edges=edges,
        strengths=strengths,
        scales=scales,
        column_pairs=compared.column_pairs,
        iter_scores=lambda sum_weights, weights: iter_pair_scores(
            compared.variables,
            compared.pairs,
            sum_weights,
            rows.group_indices,
            weights,
            rows.frequencies,
        ),
        test_description=(
            "The tests compare latent correlations, which a column's marginal distribution does "
            "not affect. So two strengths can differ where the dependence does not."
        ),
        notes=notes,
    )


def _resolve_known_noise(dataset: EncodedDataset, options: FitOptions) -> ColumnNoise:
    """Return the noise that ``options`` give, in the category orders of ``dataset``.

    Noise that is to be estimated counts as none.
    """
    noise = resolve_user_noise(dataset, options)
    if noise is None:
        return dataset.noise
    if not isinstance(dataset, MixedDataset):
        return noise
    corrected_dataset, _ = dataset.apply_noise_correction(noise)
    return noise._replace(confusion_matrices=corrected_dataset.noise.confusion_matrices)


def _fit_group(
    rows: GroupedRows, group_index: int, options: FitOptions, run_fit_check: bool
) -> GroupFit:
    """Fit the group at ``group_index``."""
    table, options = rows.select_rows(rows.group_indices == group_index, options)
    searches: list[UndirectedTreeSearch] = []
    with prefix_group_errors(rows.labels[group_index]):
        record = fit_undirected_tree(table, options, run_fit_check, report_search=searches.append)
    graph = record.graph
    observed_mask = graph.edges.max(axis=1, initial=0) < graph.observed_count
    strengths = np.asarray(graph.edge_attributes["strength"], np.float64)
    edges = np.sort(graph.edges[observed_mask], axis=1)
    return GroupFit(Result(record), searches[0], edges, strengths[observed_mask])
