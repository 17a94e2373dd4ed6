"""The inference of each column's kind (binary, ordinal, nominal or continuous) and encoding."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from hiddentree.data.chunks import Chunk, SystematicRowSample, get_natural_sort_key
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import FloatArray, NumericArray
from hiddentree.models.disclosure import is_coding_scheme
from hiddentree.models.marginals import COLUMN_KINDS
from hiddentree.statistics.categories import sort_by_user_order
from hiddentree.statistics.label_order import (
    MAX_LISTED_COLUMN_COUNT,
    describe_high_categories,
    sort_binary_categories,
    sort_numeric_range_labels,
)
from hiddentree.statistics.mixed.columns import (
    MISSING_CODE,
    ColumnEncoding,
    assign_equal_mass_groups,
)

UserKind = str | Sequence[Any]  # A value of the option kinds: a kind, or categories in order.

_QUANTILE_BIN_COUNT = 120  # They keep 99.8% of the variance of a normal variable.
_QUANTILE_SAMPLE_SIZE = 1 << 16  # Quantiles come from one to two times as many rows.
_MAX_ORDINAL_CATEGORY_COUNT = 20  # A column with more distinct numbers is continuous.
# The mean rows per distinct value of an ordinal column. Empirical: lower limits recognize scales in
# smaller tables, and mistake more measurements for scales. Integers are likelier to be a scale.
_MIN_ROWS_PER_INTEGER_CATEGORY = 1.5
_MIN_ROWS_PER_FRACTIONAL_CATEGORY = 5
_SCREEN_ROW_COUNT = 2 * MISSING_CODE  # They show most columns to be continuous without a full sort.


def infer_column_encodings(
    chunks: Iterable[Chunk], user_kinds: Mapping[int, UserKind]
) -> tuple[list[ColumnEncoding], int]:
    """Return each column's encoding and the row count, from one pass over ``chunks``.

    ``user_kinds``, by column index, overrides the inference and an ordered categorical type.
    """
    value_sample = SystematicRowSample(_QUANTILE_SAMPLE_SIZE)
    weight_sample = SystematicRowSample(_QUANTILE_SAMPLE_SIZE)
    total_frequency = 0.0
    distinct_values: dict[int, dict[Any, None]] | None = None
    for chunk in chunks:
        if distinct_values is None:
            distinct_values = {j: {} for j in range(len(chunk.column_names))}
        _collect_distinct_values(chunk, distinct_values)
        value_sample.add_chunk(chunk)
        frequencies = chunk.row_multiplicities
        total_frequency += len(chunk) if frequencies is None else frequencies.sum()
        if chunk.row_weights is not None:
            weight_sample.add_chunk(Chunk(chunk.row_weights[:, None], [0]))
    assert distinct_values is not None
    sampled_values = value_sample.get_values()
    weights = None
    if weight_sample.total_row_count:
        weights = weight_sample.get_values()[:, 0]
        weights = weights * total_frequency / (weights.sum() or 1)
    encodings = []
    for j, name in enumerate(chunk.column_names):
        declared_categories, is_ordered = chunk.get_categories(j)
        categories = None
        if j in distinct_values:
            categories = _sort_categories(distinct_values[j], declared_categories)
        kind = user_kinds.get(j, "ordinal" if is_ordered else None)
        if is_ordered and kind == "ordinal":
            kind = declared_categories
        if kind:
            encoding = _build_specified_encoding(name, categories, kind)
        else:
            encoding = _infer_encoding(name, categories, total_frequency)
            is_discrete = encoding.kind != "continuous"
            if is_discrete and _has_measurements(categories, sampled_values[:, j], weights):
                encoding = ColumnEncoding("continuous")  # Categories would be saved exactly.
        if encoding.kind == "continuous":
            _fit_quantile_bins(encoding, sampled_values[:, j], weights, categories)
        encodings.append(encoding)
    return encodings, value_sample.total_row_count


def describe_column_kinds(
    column_names: Sequence[Hashable], encodings: Sequence[ColumnEncoding]
) -> list[Note]:
    """Return notes that list the columns of each kind, and each binary text column's high label."""
    names_by_kind: dict[str, list[Hashable]] = {kind: [] for kind in (*COLUMN_KINDS, "constant")}
    for name, encoding in zip(column_names, encodings, strict=True):
        is_constant = encoding.kind != "continuous" and len(encoding.categories) == 1
        names_by_kind["constant" if is_constant else encoding.kind].append(name)
    listing = "; ".join(
        f"{kind} {format_names(names, MAX_LISTED_COLUMN_COUNT)}"
        for kind, names in names_by_kind.items()
        if names
    )
    ordered_categories = [
        None if encoding.kind == "nominal" else encoding.categories for encoding in encodings
    ]
    return [
        Note(f"The kinds of the columns: {listing}.", NoteCode.FIT_DESCRIPTION),
        *describe_high_categories(column_names, ordered_categories),
    ]


def _collect_distinct_values(chunk: Chunk, distinct_values: dict[int, dict[Any, None]]) -> None:
    """Add the values of ``chunk`` to ``distinct_values``, an ordered set for each column index.

    A numeric column is removed once it has more values than there are codes.
    """
    for j, values, labels in chunk.iter_columns():
        if labels is not None:
            label_indices = np.flatnonzero(np.bincount(values[values >= 0]))
            distinct_values[j] |= dict.fromkeys(labels[k] for k in label_indices)
        elif j in distinct_values:
            screened_values = np.sort(values[:_SCREEN_ROW_COUNT])
            if np.count_nonzero(screened_values[1:] > screened_values[:-1]) >= MISSING_CODE:
                del distinct_values[j]
                continue
            numbers, _ = _count_distinct_values(values)
            distinct_values[j] |= dict.fromkeys(numbers[: MISSING_CODE + 1].tolist())
            if len(distinct_values[j]) > MISSING_CODE:
                del distinct_values[j]


def _has_measurements(
    categories: list[Any] | None, sampled_values: FloatArray, weights: FloatArray | None
) -> bool:
    """Return whether ``categories`` are numbers that fail `is_coding_scheme`.

    That test uses their frequencies in ``sampled_values``, weighted by ``weights`` unless None.
    """
    if not categories or isinstance(categories[0], str):
        return False
    numbers = np.sort(np.array(categories, np.float64))
    count_rows = partial(_count_category_rows, numbers, sampled_values, weights)
    return not is_coding_scheme(numbers, count_rows)


def _count_category_rows(
    categories: FloatArray, values: FloatArray, weights: FloatArray | None
) -> FloatArray:
    """Return the weighted number of ``values`` that equal each of the sorted ``categories``."""
    counts = np.bincount(np.searchsorted(categories, values), weights, len(categories) + 1)
    return counts[:-1].astype(np.float64)  # NaN sorts last.


def _sort_categories(categories: Iterable[Any], declared_categories: list[Any]) -> list[Any]:
    """Sort ``categories`` in declared order if all are declared, and otherwise in natural order."""
    ranks = {category: rank for rank, category in enumerate(declared_categories)}
    is_declared = all(category in ranks for category in categories)
    return sorted(categories, key=ranks.__getitem__ if is_declared else get_natural_sort_key)


def _infer_encoding(
    column_name: Hashable, categories: list[Any] | None, row_count: float
) -> ColumnEncoding:
    """Infer a column's kind and encoding from its sorted ``categories`` and ``row_count``.

    ``categories`` is None for a numeric column with more distinct values than there are codes.
    Raise InputError, naming ``column_name``, if text labels outnumber the codes.
    """
    if categories is None:
        return ColumnEncoding("continuous")
    if len(categories) <= 2:
        return ColumnEncoding("binary", sort_binary_categories(categories) or [0])
    if isinstance(categories[0], str):
        _validate_category_count(column_name, categories)
        if sorted_ranges := sort_numeric_range_labels(categories):
            return ColumnEncoding("ordinal", sorted_ranges)
        return ColumnEncoding("nominal", categories, needs_order_inference=True)
    if all(float(category).is_integer() for category in categories):
        min_rows_per_category = _MIN_ROWS_PER_INTEGER_CATEGORY
    else:
        min_rows_per_category = _MIN_ROWS_PER_FRACTIONAL_CATEGORY
    if len(categories) <= min(_MAX_ORDINAL_CATEGORY_COUNT, row_count / min_rows_per_category):
        return ColumnEncoding("ordinal", categories)
    return ColumnEncoding("continuous")


def _build_specified_encoding(
    column_name: Hashable, categories: list[Any] | None, kind: UserKind
) -> ColumnEncoding:
    """Return the encoding that ``kind`` specifies. Raise InputError if ``categories`` conflict.

    ``categories`` is None for a numeric column with more values than there are codes. If such a
    column is specified as ordinal, it is encoded as continuous. An empty column that is specified
    as continuous is encoded as binary.
    """
    if kind == "continuous":
        if categories and isinstance(categories[0], str):
            raise InputError(
                f"column {column_name!r} cannot be continuous, as kinds specifies: it holds "
                f"{format_names(categories, 3)}",
                ErrorCode.INVALID_OPTION,
            )
        return ColumnEncoding("binary", [0]) if categories == [] else ColumnEncoding("continuous")
    if categories is None and kind == "ordinal":
        return ColumnEncoding("continuous")  # Either kind uses only the ranks.
    categories = _validate_category_count(column_name, categories)
    if not isinstance(kind, str):
        categories = sort_by_user_order(column_name, categories, kind)
        return ColumnEncoding("ordinal" if len(kind) > 2 else "binary", categories or [0])
    if kind == "binary" and len(categories) > 2:
        raise InputError(
            f"column {column_name!r} cannot be binary, as kinds specifies: it holds "
            f"{format_names(categories)}",
            ErrorCode.INVALID_OPTION,
        )
    if kind == "ordinal" and len(categories) > 2 and isinstance(categories[0], str):
        if sorted_ranges := sort_numeric_range_labels(categories):
            return ColumnEncoding(kind, sorted_ranges)
        return ColumnEncoding(kind, categories, needs_order_inference=True)
    return ColumnEncoding(kind, sort_binary_categories(categories) or [0])


def _validate_category_count(column_name: Hashable, categories: list[Any] | None) -> list[Any]:
    """Return ``categories``. Raise InputError if they are None or outnumber the codes."""
    if categories is None or len(categories) > MISSING_CODE:
        raise InputError(
            f"column {column_name!r} exceeds the limit of {MISSING_CODE} categories. List it in "
            "exclude_columns",
            ErrorCode.LIMIT_EXCEEDED,
        )
    return categories


def _fit_quantile_bins(
    encoding: ColumnEncoding,
    sampled_values: FloatArray,
    weights: FloatArray | None,
    categories: list[Any] | None,
) -> None:
    """Set the distinct values, weights and codes of a continuous ``encoding`` in place.

    If all ``sampled_values`` are missing, the column's ``categories`` are used, with equal weights.
    """
    counts: NumericArray
    if weights is None:
        distinct_values, counts = _count_distinct_values(sampled_values)
    else:
        observed_mask = ~np.isnan(sampled_values)
        distinct_values, inverse_indices = np.unique(
            sampled_values[observed_mask], return_inverse=True
        )
        counts = np.bincount(inverse_indices, weights[observed_mask])
    if not len(distinct_values):
        distinct_values = np.array(categories or [0], float)
        counts = np.ones(len(distinct_values))
    encoding.distinct_values = distinct_values
    encoding.value_weights = counts.astype(np.float64, copy=False)
    if len(counts) <= MISSING_CODE:
        encoding.value_codes = np.arange(len(counts), dtype=np.uint8)
    else:
        value_codes = assign_equal_mass_groups(encoding.value_weights, _QUANTILE_BIN_COUNT)
        encoding.value_codes = value_codes.astype(np.uint8)


def _count_distinct_values(values: NumericArray) -> tuple[NumericArray, NumericArray]:
    """Return the sorted distinct ``values`` other than NaN, and the count of each."""
    values = np.sort(values)
    if values.dtype.kind == "f":
        values = values[: values.searchsorted(np.nan)]  # NaN sorts last.
    boundary_mask = values[1:] != values[:-1]
    if boundary_mask.all():
        return values, np.broadcast_to(1.0, len(values))
    boundaries = np.concatenate([[True], boundary_mask, [True]]).nonzero()[0]
    return values[boundaries[:-1]], boundaries[1:] - boundaries[:-1]
