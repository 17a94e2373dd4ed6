"""The support of a table's edges: the proportion of subsamples that select and retain each one.

A subsample with the proportion f of the sampling units varies about the whole table with 1/f - 1
times the variance of the whole table. Its z-scores of independence are about √f times the whole
table's, so it is tested at √f times the critical value: an edge that only just survived pruning
then survives in half of the subsamples, and a rival is excluded only if the whole table could have
excluded it.
"""

import math
from dataclasses import replace

import numpy as np
lazy from scipy.special import ndtr

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.resampling.edge_support import compute_edge_support
from hiddentree.resampling.schemes import evaluate_on_subsamples
from hiddentree.statistics.base import PairwiseStatistics, to_absolute_z_scores
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.undirected.search import TreeSearchResult

# An edge that leads its rival by z standard errors has the support Φ(z / √(1/f - 1)). At f = 3/8,
# a support of 0.9 needs z = 1.65, which is a one-sided test at 5%; half-samples would give 10%.
SUBSAMPLE_PROPORTION = 3 / 8
# With fewer, resamples understate the variance; Cameron and Miller (2015) give 20 to 50.
_MIN_CLUSTER_COUNT = 20
_MAX_P_VALUE = 1 - 1e-9  # Keeps a z-score positive.


def estimate_edge_support(
    search_result: TreeSearchResult, resample_count: int, seed: int
) -> dict[str, NumericArray]:
    """Return the attributes of `compute_edge_support` for the unpruned tree of ``search_result``.

    ``resample_count`` subsamples are drawn from ``seed``, following the sampling design.
    """
    search = search_result.search
    statistics = search.statistics
    edges = search_result.edges
    pair_count = math.comb(statistics.column_count, 2)
    subsample_critical_z = (
        _to_positive_z_scores(search.level / pair_count) * SUBSAMPLE_PROPORTION**0.5
    )
    subsample_search = replace(search, level=float(2 * ndtr(-subsample_critical_z)) * pair_count)
    tested_mask = (
        search.should_prune
        & (edges.max(axis=1, initial=0) < statistics.column_count)
        & ~get_edge_membership_mask(edges, search.constraints.required_edges)
    )
    tested_edges = edges[tested_mask]
    # A subsample's tests assume independent rows, which overstates z-scores as in the whole table.
    critical_z_scores = subsample_critical_z * (
        _to_positive_z_scores(statistics.compute_p_values(tested_edges))
        / _to_positive_z_scores(search.dataset.design.compute_p_values(statistics, tested_edges))
    )

    def search_subsample(subsample: PairwiseStatistics) -> tuple[IndexArray, BoolArray]:
        """Return the unpruned tree of ``subsample``, and which of ``edges`` it would not prune."""
        significant_mask = np.ones(len(edges), bool)
        z_scores = _to_positive_z_scores(subsample.compute_p_values(tested_edges))
        significant_mask[tested_mask] = z_scores >= critical_z_scores
        return subsample_search.learn_edges(subsample)[0], significant_mask

    trees, significant_masks = zip(
        *evaluate_on_subsamples(
            search.dataset,
            search_subsample,
            resample_count,
            seed,
            is_thread_safe=search.uses_builtin_method,
            proportion=SUBSAMPLE_PROPORTION,
        ),
        strict=True,
    )
    return compute_edge_support(
        edges, list(trees), np.array(significant_masks), search.dataset.sorted_names
    )


def _to_positive_z_scores(p_values: FloatArray | float) -> FloatArray:
    """Return `to_absolute_z_scores` of ``p_values``, bounded away from 0 for use as a divisor."""
    return to_absolute_z_scores(np.minimum(p_values, _MAX_P_VALUE))


def describe_edge_support(resample_count: int, design: SamplingDesign) -> list[Note]:
    """Return the note that defines support from ``resample_count`` subsamples, and any caveat."""
    unit = "rows" if design.cluster_indices is None else "whole clusters"
    if design.block_length > 1:
        unit = f"blocks of {design.block_length} consecutive rows"
    text = (
        f"Support is the proportion of {resample_count} resamples of {unit} whose fit has the "
        f"edge. Each holds a random {SUBSAMPLE_PROPORTION:.1%} of them, without replacement."
    )
    notes = [Note(text, NoteCode.EDGE_SUPPORT)]
    if design.cluster_count is not None and design.cluster_count < _MIN_CLUSTER_COUNT:
        text = (
            f"The rows come from only {design.cluster_count} clusters, and support needs "
            f"{_MIN_CLUSTER_COUNT} or more to be reliable."
        )
        notes.append(Note(text, NoteCode.FEW_CLUSTERS))
    return notes
