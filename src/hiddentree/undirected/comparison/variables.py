"""The ordered variables that stand for the columns, and the pairs of them that are compared.

No variable depends on a group's marginal distribution, except through its thresholds.
"""

from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names, require_count
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.categories import encode_categories
from hiddentree.noise.channels import ColumnNoise
from hiddentree.statistics.categorical_dataset import CategoricalDataset
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.mixed.columns import assign_equal_mass_groups
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.undirected.comparison.grouped_table import GroupedRows

MAX_PAIR_COUNT = 125_000  # Those of 500 ordered columns. It bounds the time to minutes.
_QUANTILE_BIN_COUNT = 20  # They keep 98% of the variance of a normal variable.
_MAX_NOMINAL_CATEGORY_COUNT = 12  # Empirical: rarer categories add more tests than evidence.


class OrderedVariable(NamedTuple):
    """A column as ordered states, or one contrast of a nominal column.

    Attributes
    ----------
    column_index
        The index of the column.
    codes
        Each row's category or quantile bin, or -1 if it is missing.
    state_weights
        Of shape (codes, states): the weight with which a row of each code counts in each state.
        Under noise it includes the inverse of the confusion matrix, which makes counts unbiased.
    """

    column_index: int
    codes: IndexArray
    state_weights: FloatArray


class ComparedPairs(NamedTuple):
    """The ``variables``, the ``pairs`` of their indices to compare, and ``notes`` on omissions."""

    variables: list[OrderedVariable]
    pairs: IndexArray
    notes: list[Note]

    @property
    def column_pairs(self) -> IndexArray:
        """The indices of the two columns of each of ``pairs``, the smaller first."""
        column_indices = np.array([variable.column_index for variable in self.variables])
        return np.sort(column_indices[self.pairs], axis=1)


def build_compared_pairs(
    rows: GroupedRows, dataset: EncodedDataset, noise: ColumnNoise
) -> ComparedPairs:
    """Return the pairs to compare in ``rows``, which ``dataset`` encodes without their groups.

    ``noise`` is deconvolved in discrete columns. In a continuous column it attenuates every group's
    correlations alike. Raise `InputError` if there are over `MAX_PAIR_COUNT` pairs.
    """
    weights = rows.weights * rows.frequencies
    variables = []
    truncated_names = []
    columns = _read_columns(rows, dataset)
    for j, (values, (kind, categories)) in enumerate(
        zip(columns, _list_column_kinds(dataset), strict=True)
    ):
        if kind != "nominal" and not (categories and noise.noise_rates[j]):
            bins = _bin_within_groups(values, rows.group_indices, weights)
            variables.append(OrderedVariable(j, bins, np.eye(bins.max(initial=0) + 1)))
            continue
        codes = np.nan_to_num(values, nan=-1).astype(np.int64)
        state_weights = np.linalg.inv(noise.get_confusion_matrix(j, len(categories)))
        if kind != "nominal":
            variables.append(OrderedVariable(j, codes, state_weights))
            continue
        variables += _build_contrasts(j, codes, state_weights, weights)
        if len(categories) > _MAX_NOMINAL_CATEGORY_COUNT:
            truncated_names.append(dataset.sorted_names[j])

    column_indices = np.array([variable.column_index for variable in variables])
    pair_count = (len(variables) ** 2 - int((np.bincount(column_indices) ** 2).sum())) // 2
    require_count("the number of pairs to compare", pair_count, 0, MAX_PAIR_COUNT)
    pairs = np.argwhere(column_indices[:, None] < column_indices)
    folded_variables, folded_pairs = _fold_nonmonotone_pairs(variables, dataset, rows.group_indices)
    notes = []
    if truncated_names:
        text = (
            f"The tests use only the {_MAX_NOMINAL_CATEGORY_COUNT} commonest categories of "
            f"{format_names(truncated_names)}."
        )
        notes.append(Note(text, NoteCode.GROUP_COMPARISON))
    return ComparedPairs(variables + folded_variables, np.vstack([pairs, folded_pairs]), notes)


def _list_column_kinds(dataset: EncodedDataset) -> list[tuple[str, list[Any]]]:
    """Return the kind and the ordered categories of each of ``dataset.sorted_names``."""
    if isinstance(dataset, MixedDataset):
        return [(encoding.kind, encoding.categories) for encoding in dataset.column_encodings]
    kind = "nominal" if isinstance(dataset, CategoricalDataset) else "binary"
    return [
        ("continuous", []) if categories is None else (kind, list(categories))
        for categories in dataset.noise_matrix_categories
    ]


def _read_columns(rows: GroupedRows, dataset: EncodedDataset) -> FloatArray:
    """Return the values or category indices of ``rows``, of shape (sorted columns, rows)."""
    kinds = _list_column_kinds(dataset)
    sorted_indices = np.argsort(dataset.column_order)
    blocks = [np.empty((len(kinds), len(chunk))) for chunk in rows.chunks]
    for block, chunk in zip(blocks, rows.chunks, strict=True):
        for input_index, values, labels in chunk.iter_columns():
            j = sorted_indices[input_index]
            if categories := kinds[j][1]:
                codes = encode_categories(values, labels, categories, dataset.sorted_names[j])
                block[j] = np.where(codes < 0, np.nan, codes)
            else:
                block[j] = values if labels is None else np.nan
    return np.hstack(blocks)


def _fold_nonmonotone_pairs(
    variables: list[OrderedVariable], dataset: EncodedDataset, group_indices: IndexArray
) -> tuple[list[OrderedVariable], IndexArray]:
    """Return further variables and pairs, for the dependence that a correlation does not measure.

    A *folded* variable is a column's distance from its median, in quantile bins. It is compared
    for the ordered pairs that ``dataset`` finds not to be monotone, whatever their groups. A column
    with many ties is not folded, since the result would depend on its thresholds.
    """
    is_foldable = [_fills_all_bins(variable, group_indices) for variable in variables]
    if not (isinstance(dataset, MixedDataset) and any(is_foldable)):
        return [], np.empty((0, 2), np.int64)
    statistics = dataset.compute_pairwise_statistics()
    ordered_mask = ~statistics.marginal_moments.nominal_mask
    unsigned_mask = ~statistics.signed_pair_mask & np.outer(ordered_mask, ordered_mask)
    bins = np.arange(_QUANTILE_BIN_COUNT)
    folding_weights = np.eye(_QUANTILE_BIN_COUNT // 2)[np.minimum(bins, bins[::-1])]
    folded_variables: list[OrderedVariable] = []
    indices_by_column = {}
    for index, variable in enumerate(variables):
        indices_by_column[variable.column_index] = [index]
        if unsigned_mask[variable.column_index].any() and is_foldable[index]:
            indices_by_column[variable.column_index].append(len(variables) + len(folded_variables))
            folded_variables.append(variable._replace(state_weights=folding_weights))
    pairs = [
        pair
        for u, v in np.argwhere(np.triu(unsigned_mask, 1)).tolist()
        for pair in product(indices_by_column[u], indices_by_column[v])
        if max(pair) >= len(variables)
    ]
    return folded_variables, np.array(pairs, np.int64).reshape(-1, 2)


def _fills_all_bins(variable: OrderedVariable, group_indices: IndexArray) -> bool:
    """Return whether ``variable`` has exactly `_QUANTILE_BIN_COUNT` bins in every group."""
    max_bins = np.full(group_indices.max() + 1, -1)
    np.maximum.at(max_bins, group_indices, variable.codes)
    return bool((max_bins == _QUANTILE_BIN_COUNT - 1).all())


def _bin_within_groups(
    values: FloatArray, group_indices: IndexArray, weights: FloatArray
) -> IndexArray:
    """Return the quantile bin of each of ``values`` within its own group, or -1 for NaN.

    Ties share a bin. An increasing transformation of one group's values changes no bin.
    """
    bins = np.full(len(values), -1)
    for group in range(group_indices.max() + 1):
        rows = np.flatnonzero((group_indices == group) & ~np.isnan(values))
        ranks = np.unique(values[rows], return_inverse=True)[1]
        rank_weights = np.asarray(np.bincount(ranks, weights[rows]), np.float64)
        bins[rows] = assign_equal_mass_groups(rank_weights, _QUANTILE_BIN_COUNT)[ranks]
    return bins


def _build_contrasts(
    column_index: int, codes: IndexArray, state_weights: FloatArray, weights: FloatArray
) -> list[OrderedVariable]:
    """Return a binary variable for each category of a nominal column, against the commonest.

    A contrast ignores the rows of all other categories, so their proportions do not affect it. Only
    the `_MAX_NOMINAL_CATEGORY_COUNT` commonest categories are used.
    """
    totals = np.bincount(codes + 1, weights, len(state_weights) + 1)[1:]
    reference, *others = np.argsort(-totals, kind="stable")[:_MAX_NOMINAL_CATEGORY_COUNT]
    return [
        OrderedVariable(column_index, codes, state_weights[:, [reference, category]])
        for category in others
    ]
