"""The order of a column's labels, inferred from the data where no type or option gives it."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names
from hiddentree.statistics.categorical import CategoricalStatistics, compute_g_statistic
from hiddentree.statistics.label_order import get_polarity
from hiddentree.statistics.mixed.columns import ColumnEncoding

_MAX_SCALE_CATEGORY_COUNT = 11  # The longest common rating scale runs from 0 to 10.
# Under a Gaussian copula the second axis has about ρ² of the first's inertia. Where labels only
# tend to agree, with no order among them, all axes have the same.
_MAX_SECOND_AXIS_INERTIA_RATIO = 0.75
# The first axis must exceed its null inertia by this multiple of it. Empirical: a lower ratio
# orders scales from fewer rows, and orders more nominal columns by mistake.
_MIN_FIRST_AXIS_EXCESS_RATIO = 4
_AIC_PENALTY = 2  # On the G statistic, per degree of freedom (Akaike 1974).
_COUNT_FLOOR = 1e-9  # Avoids division by zero for an empty category.


def infer_category_orders(
    encodings: Sequence[ColumnEncoding], tables: CategoricalStatistics
) -> dict[int, list[Any]]:
    """Return the inferred order of the labels of some of ``encodings``, by column index.

    A column must have ``needs_order_inference``. Unless its kind is ordinal, it must also have at
    most `_MAX_SCALE_CATEGORY_COUNT` labels, share them with another column, and have a dominant
    first axis.

    The order is from a correspondence analysis of ``tables`` (Hill 1974). Columns that share their
    labels share one order, so that the data determine the sign of their correlation. The direction
    of the order comes from the labels' polarity, or else from their original order.
    """
    category_counts = tables.category_counts
    candidate_indices = [
        j
        for j, encoding in enumerate(encodings)
        if encoding.needs_order_inference
        and encoding.code_count == category_counts[j]
        and (encoding.kind == "ordinal" or encoding.code_count <= _MAX_SCALE_CATEGORY_COUNT)
    ]
    indices_by_scale: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for j in sorted(candidate_indices, key=lambda j: -encodings[j].code_count):
        labels = encodings[j].categories
        containing_scales = (scale for scale in indices_by_scale if set(labels) <= set(scale))
        indices_by_scale[next(containing_scales, tuple(labels))].append(j)
    orders = {}
    for scale, column_indices in indices_by_scale.items():
        if len(column_indices) == 1 and encodings[column_indices[0]].kind != "ordinal":
            continue
        order, is_dominant = _order_by_principal_axis(scale, column_indices, encodings, tables)
        for j in column_indices:
            if encodings[j].kind == "ordinal" or is_dominant:
                orders[j] = [label for label in order if label in encodings[j].categories]
    return orders


def describe_inferred_orders(
    column_names: Sequence[Hashable], orders: Mapping[int, list[Any]]
) -> list[Note]:
    """Return a note for each distinct order in ``orders``, whose keys index ``column_names``."""
    names_by_scale = defaultdict(list)
    for j, order in orders.items():
        names_by_scale[tuple(order)].append(column_names[j])
    return [
        Note(
            f"Inferred the order of the categories of {format_names(names)} from the data, from "
            f"low to high: {format_names(scale, _MAX_SCALE_CATEGORY_COUNT)}. To set an order, list "
            "them in the option kinds.",
            NoteCode.FIT_DESCRIPTION,
        )
        for scale, names in names_by_scale.items()
    ]


def _order_by_principal_axis(
    scale: tuple[Any, ...],
    column_indices: list[int],
    encodings: Sequence[ColumnEncoding],
    tables: CategoricalStatistics,
) -> tuple[list[Any], bool]:
    """Order the labels of ``scale`` along the first axis of a correspondence analysis.

    Also return whether that axis dominates the others, as it does for an ordinal variable. The
    analysis pools the table of each of ``column_indices`` with its most dependent column.
    """
    inertia = np.zeros((len(scale), len(scale)))
    label_counts = np.zeros(len(scale))
    null_inertia = 0  # The expected inertia of each axis under independence.
    for j in column_indices:
        paired_index = _find_most_dependent_column(j, column_indices, tables)
        (table,) = tables.get_contingency_tables(np.array([[j, paired_index]]))
        expected_counts = np.outer(table.sum(axis=1), table.sum(axis=0)) / np.maximum(
            table.sum(), 1
        )
        residuals = (table - expected_counts) / np.sqrt(np.maximum(expected_counts, _COUNT_FLOOR))
        label_indices = [scale.index(label) for label in encodings[j].categories]
        inertia[np.ix_(label_indices, label_indices)] += residuals @ residuals.T
        label_counts[label_indices] += table.sum(axis=1)
        null_inertia += table.shape[1] - 1
    eigenvalues, eigenvectors = np.linalg.eigh(inertia)
    scores = eigenvectors[:, -1] / np.sqrt(np.maximum(label_counts, _COUNT_FLOOR))
    ranks = np.argsort(np.argsort(scores))
    centered_ranks = ranks - ranks.mean()
    labels = list(map(str, scale))
    polarities = [get_polarity(label, labels) for label in labels]
    direction = centered_ranks @ polarities or centered_ranks @ np.arange(len(scale))
    order = np.argsort(ranks if direction >= 0 else -ranks)
    second_excess, first_excess = eigenvalues[-2:] - null_inertia
    is_dominant = (
        first_excess > _MIN_FIRST_AXIS_EXCESS_RATIO * null_inertia
        and second_excess < _MAX_SECOND_AXIS_INERTIA_RATIO * first_excess
    )
    return [scale[k] for k in order], bool(is_dominant)


def _find_most_dependent_column(
    column_index: int, scale_indices: list[int], tables: CategoricalStatistics
) -> int:
    """Return the column that depends most on ``column_index``, by Akaike's criterion.

    The candidates are the other ``scale_indices``, which share its labels, or all other columns if
    there are none.
    """
    parameter_counts = tables.category_counts - 1
    degrees_of_freedom = parameter_counts[column_index] * parameter_counts
    g_statistics = compute_g_statistic(tables.information[column_index], tables.n[column_index])
    aic_gains = g_statistics - _AIC_PENALTY * degrees_of_freedom
    candidate_indices = scale_indices if len(scale_indices) > 1 else range(tables.column_count)
    return max((j for j in candidate_indices if j != column_index), key=aic_gains.__getitem__)
