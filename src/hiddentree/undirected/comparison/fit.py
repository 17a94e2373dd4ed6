"""The stages of a comparison of groups: fit each group, test every pair, and list the edges."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import require_count
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.options import ComparisonOptions, FitOptions
from hiddentree.resampling.permutation import (
    GroupPermutations,
    PermutationOutcome,
    run_permutation_test,
)
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.undirected.comparison.group_fits import GroupFits
from hiddentree.undirected.comparison.grouped_table import GroupedRows
from hiddentree.undirected.comparison.result import GroupComparison
from hiddentree.undirected.comparison.trees import fit_group_trees
lazy from hiddentree.undirected.comparison.graphs import fit_group_graphs
lazy from hiddentree.undirected.selection.automatic import select_model

_MAX_OBSERVATION_COUNT = 20_000_000  # Each one is assigned to a unit. It bounds memory.
_NOTE_LEVEL = 0.05  # The conventional level, at which the notes call a difference significant.


def fit_group_comparison(
    rows: GroupedRows, comparison: ComparisonOptions, options: FitOptions, run_fit_check: bool
) -> GroupComparison:
    """Fit a model to each group of ``rows``, and test whether their dependence differs."""
    observation_count = int(rows.frequencies.sum())
    require_count("the number of rows to compare", observation_count, 0, _MAX_OBSERVATION_COUNT)
    notes = list(rows.notes)
    if options.structure == "auto":
        selected, _, note = select_model(*rows.select_all_rows(options), weight_factors=None)
        options = replace(selected, weights=options.weights, counts=options.counts)
        notes.append(note)
    fit_groups = fit_group_trees if options.is_plain_tree else fit_group_graphs
    fits = fit_groups(rows, options, run_fit_check)
    names = fits.names
    unit_indices, unit_name = _choose_units(fits.design, fits.group_designs)
    row_indices = np.arange(fits.design.row_count).repeat(rows.frequencies.astype(np.int64))
    permutations = GroupPermutations(
        row_indices,
        np.arange(observation_count) if unit_indices is None else unit_indices[row_indices],
        rows.group_indices[row_indices],
        comparison.permutation_count,
        options.seed,
    )
    outcome = _test_pairs(rows, fits, permutations)

    p_values = np.ones((len(names), len(names)))
    statistics = np.zeros_like(p_values)
    np.minimum.at(p_values, tuple(fits.column_pairs.T), outcome.adjusted_p_values)
    np.maximum.at(statistics, tuple(fits.column_pairs.T), outcome.statistics)
    order = np.argsort(-statistics[*fits.edges.T], kind="stable")
    edges = fits.edges[order]
    edge_table = pd.DataFrame(
        {
            "source": [names[u] for u in edges[:, 0]],
            "target": [names[v] for v in edges[:, 1]],
            **{
                f"strength_{label}": values
                for label, values in zip(rows.labels, fits.strengths[:, order], strict=True)
            },
            "scale": [fits.scales[index] for index in order],
            "p_value": p_values[*edges.T],
        }
    )
    texts = [
        _describe_groups(rows, comparison.group_column),
        f"Permuted {permutations.unit_count:,} {unit_name} {comparison.permutation_count:,} times. "
        + fits.test_description,
        *_describe_outcome(
            outcome, p_values, statistics, edges, names, fits.results[0].fit_record.structure
        ),
    ]
    notes += fits.notes
    notes += [Note(text, NoteCode.GROUP_COMPARISON) for text in texts]
    results = dict(zip(rows.labels, fits.results, strict=True))
    return GroupComparison(outcome.p_value, edge_table, results, tuple(notes))


def _choose_units(
    design: SamplingDesign, group_designs: list[SamplingDesign]
) -> tuple[IndexArray | None, str]:
    """Return each row's unit under ``design``, or None for independent rows, and the units' name.

    A table that is sorted by groups with different means appears to be autocorrelated. So blocks
    are no longer than ``group_designs`` require, if the groups' rows alternate.
    """
    if design.block_length == 1 and design.cluster_indices is not None:
        return design.unit_indices, "clusters"
    group_block_length = max(group_design.block_length for group_design in group_designs)
    if min(design.block_length, group_block_length) == 1:
        return None, "rows"
    block_length = min(design.block_length, group_block_length * len(group_designs))
    unit_indices = replace(design, block_length=block_length).unit_indices
    return unit_indices, f"blocks of {block_length:,} rows"


def _test_pairs(
    rows: GroupedRows, fits: GroupFits, permutations: GroupPermutations
) -> PermutationOutcome:
    """Test the statistics of ``fits``. Each pair of columns has a weight of 1 in their sum."""
    column_count = len(fits.names)
    keys = np.ravel_multi_index(tuple(fits.column_pairs.T), (column_count, column_count))
    sum_weights = 1 / np.bincount(keys)[keys]
    # With a mean weight of 1 in every group, units of different groups are comparable.
    mean_weights = np.bincount(rows.group_indices, rows.weights * rows.frequencies) / np.bincount(
        rows.group_indices, rows.frequencies
    )
    batches = fits.iter_scores(sum_weights, rows.weights / mean_weights[rows.group_indices])
    return run_permutation_test(permutations, batches)


def _describe_groups(rows: GroupedRows, group_column: Hashable) -> str:
    """Return a sentence that lists the groups of ``rows`` with their sizes."""
    sizes = np.bincount(rows.group_indices, rows.frequencies)
    listing = ", ".join(
        f"{label!r} ({size:,.0f} rows)" for label, size in zip(rows.labels, sizes, strict=True)
    )
    return f"The groups of {group_column!r}: {listing}."


def _describe_outcome(
    outcome: PermutationOutcome,
    p_values: FloatArray,
    statistics: FloatArray,
    edges: IndexArray,
    names: list[Hashable],
    structure: str,
) -> list[str]:
    """Return sentences on ``outcome``, given the matrices of all pairs and the listed ``edges``."""
    if outcome.min_p_value > _NOTE_LEVEL:
        return [
            f"There are too few units or permutations to show a difference: p = "
            f"{outcome.p_value:.3g}, and no outcome could give under {outcome.min_p_value:.3g}."
        ]
    if outcome.p_value > _NOTE_LEVEL:
        return [
            f"No difference in dependence was found (p = {outcome.p_value:.3g}). That does not "
            "show that there is none."
        ]
    significant_count = int((p_values[*edges.T] <= _NOTE_LEVEL).sum())
    texts = [
        f"The dependence differs between the groups (p = {outcome.p_value:.3g}). At the "
        f"{_NOTE_LEVEL:.0%} level, it differs in {significant_count:,} of the {len(edges):,} edges."
    ]
    unlisted_mask = p_values <= _NOTE_LEVEL
    unlisted_mask[*edges.T] = False
    if unlisted_mask.any():
        u, v = np.unravel_index((statistics * unlisted_mask).argmax(), statistics.shape)
        texts.append(
            f"Pairs that differ and are in no {structure}: {int(unlisted_mask.sum()):,}, most "
            f"clearly {names[u]!r} and {names[v]!r}."
        )
    return texts
