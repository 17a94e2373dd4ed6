"""Detection of nonresponse codes, for "refused" or "don't know", beside an ordinal scale."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from hiddentree.data.chunks import Chunk, SystematicRowSample
from hiddentree.data.inference.adjacent_codes import (
    MAX_SCALE_VALUE,
    ColumnIndicesByCode,
    find_adjacent_codes,
    has_adjacent_code_candidates,
)
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names
from hiddentree.graph import FloatArray, IndexArray

_SCALE_VALUES = range(MAX_SCALE_VALUE + 1)
_SINGLE_DIGIT_CODES = (7, 8, 9)
# 66, 77, 88 and 95 to 99, and their forms with three and four digits.
_MULTI_DIGIT_CODES = frozenset(
    code
    for repunit in (11, 111, 1111)
    for code in (6 * repunit, 7 * repunit, 8 * repunit, *range(9 * repunit - 4, 9 * repunit + 1))
)
_NONRESPONSE_CODES = frozenset(
    [
        *range(-20, 0),
        *_SINGLE_DIGIT_CODES,
        55,
        90,
        *_MULTI_DIGIT_CODES,
        *(-code for code in _MULTI_DIGIT_CODES),
    ]
)
_SCALE_GAP_ALPHA = 1e-3  # The significance level for each code.
# The rows that must hold a scale's endpoint. Empirical choices that separate an ordinal scale from
# a count variable, whose frequencies decay before its first gap.
_MIN_ENDPOINT_COUNT = 3
_MIN_ENDPOINT_PROPORTION = 0.01
_SAMPLED_ROW_COUNT = 2048  # Holds 20 rows of codes if 1% of the respondents give them.
_MAX_SUGGESTION_COUNT = 60

type ValueCounts = Mapping[float, int]


class _ScalePartition(NamedTuple):
    """A column's distinct values, split into two ascending lists.

    Attributes
    ----------
    scale_values
        The points of the ordinal scale.
    candidate_codes
        The values outside the scale, which may be nonresponse codes.
    """

    scale_values: list[float]
    candidate_codes: list[float]


def validate_ordinal_scales(
    read_chunks: Callable[[], Iterable[Chunk]],
    extremes: FloatArray,
    sampled_rows: FloatArray,
    genuine_numbers: Collection[float],
) -> None:
    """Raise if ordinal scales hold codes for missing values, other than ``genuine_numbers``.

    ``extremes`` holds each column's minimum and maximum, with shape (2, columns). ``read_chunks``
    starts a pass over the table, and is called only if ``extremes`` and the row sample
    ``sampled_rows`` are consistent with such codes.
    """
    minima, maxima = extremes
    is_symmetric = minima == -maxima
    possible_codes = list(_NONRESPONSE_CODES - set(genuine_numbers))
    may_have_code = np.isin(extremes, possible_codes).any(axis=0) & ~is_symmetric
    if not may_have_code.any():
        return
    is_bounded = np.isin(extremes, [*_NONRESPONSE_CODES, *_SCALE_VALUES]).all(axis=0)
    adjacent_indices_by_code = _search_for_adjacent_codes(
        read_chunks, sampled_rows, np.flatnonzero(may_have_code & is_bounded), genuine_numbers
    )
    adjacent_codes = {code for code, indices in adjacent_indices_by_code.items() if indices}
    # A scale from 1 to 7, 8 or 9 has no gap.
    is_gapless = np.all(
        [(sampled_rows == code - 1).any(axis=0) | (maxima < code) for code in _SINGLE_DIGIT_CODES],
        axis=0,
    )
    may_have_gap = may_have_code & ((minima < 0) | (maxima > MAX_SCALE_VALUE) | ~is_gapless)
    if not adjacent_codes and not any(
        _has_code_candidates(np.append(sampled_rows[:, j], extremes[:, j]), genuine_numbers)
        for j in np.flatnonzero(may_have_gap)
    ):
        return
    names, value_counts = _count_scale_values(read_chunks(), extremes)
    partitions = {
        j: partition
        for j, counts in value_counts.items()
        if (partition := _partition_scale_values(counts, genuine_numbers))
    }
    codes = _find_significant_codes(partitions, value_counts) | adjacent_codes
    if not codes:
        return
    names_by_code: defaultdict[float, list[Hashable]] = defaultdict(list)
    codes_valid_elsewhere: set[float] = set()
    for j, counts in value_counts.items():
        if j in partitions:
            scale_values, candidate_codes = partitions[j]
            is_bipolar = scale_values[0] == -scale_values[-1]
        else:
            candidate_codes = []
            is_bipolar = is_symmetric[j]
        is_nonnegative = min(counts.keys() - codes, default=0) >= 0 and not is_bipolar
        for code in sorted(codes & counts.keys()):
            is_off_scale = j in adjacent_indices_by_code.get(code, ()) or code in candidate_codes
            if is_off_scale or (code < 0 and is_nonnegative):
                names_by_code[code].append(names[j])
            else:
                codes_valid_elsewhere.add(code)
    raise _make_nonresponse_error(names_by_code, codes_valid_elsewhere)


def _search_for_adjacent_codes(
    read_chunks: Callable[[], Iterable[Chunk]],
    sampled_rows: FloatArray,
    column_indices: IndexArray,
    genuine_numbers: Collection[float],
) -> ColumnIndicesByCode:
    """Map each nonresponse code that adjoins a scale to the ``column_indices`` that use it.

    The small sample ``sampled_rows`` is screened first, and ``read_chunks`` supplies a larger
    sample only if that has candidates. ``genuine_numbers`` are declared valid, and are not codes.
    """
    if not has_adjacent_code_candidates(sampled_rows[:, column_indices], genuine_numbers):
        return {}
    row_sample = SystematicRowSample(_SAMPLED_ROW_COUNT)
    for chunk in read_chunks():
        row_sample.add_chunk(chunk)
    ordinal_values = row_sample.get_values()[:, column_indices]
    return {
        code: column_indices[indices].tolist()
        for code, indices in find_adjacent_codes(ordinal_values, genuine_numbers).items()
    }


def _has_code_candidates(column: FloatArray, genuine_numbers: Collection[float]) -> bool:
    """Return whether ``column`` consists of a scale and possible codes outside it."""
    values = np.unique(column)
    partition = _partition_scale_values(values[~np.isnan(values)].tolist(), genuine_numbers)
    return partition is not None and bool(partition.candidate_codes)


def _count_scale_values(
    chunks: Iterable[Chunk], extremes: FloatArray
) -> tuple[list[Hashable], dict[int, Counter[float]]]:
    """Return the column names and, by column index, the counts of scale values and codes.

    Any other value is recorded as the infinity of its sign. Categorical columns are omitted, and
    so are those whose ``extremes`` are NaN.
    """
    tracked_values = np.array(sorted({*_NONRESPONSE_CODES, *_SCALE_VALUES}), float)
    value_counts: defaultdict[int, Counter[float]] = defaultdict(Counter)
    for chunk in chunks:
        for j, column, categories in chunk.iter_columns():
            if categories is None and not np.isnan(extremes[0, j]):
                observed_values = column[~np.isnan(column)] * 1  # Converts booleans to integers.
                values, counts = np.unique(observed_values, return_counts=True)
                nearest_indices = tracked_values[:-1].searchsorted(values)
                is_tracked = tracked_values[nearest_indices] == values
                value_count_pairs = zip(
                    values[is_tracked].tolist(), counts[is_tracked].tolist(), strict=True
                )
                value_counts[j].update(dict(value_count_pairs))
                signs = set(np.sign(values[~is_tracked]).tolist())
                value_counts[j].update(sign * math.inf for sign in signs)
    return chunk.column_names, dict(sorted(value_counts.items()))


def _partition_scale_values(
    distinct_values: Collection[float], genuine_numbers: Collection[float]
) -> _ScalePartition | None:
    """Split a column's ``distinct_values`` into an ordinal scale and possible codes outside it.

    Return None if there is no scale, or if a value is neither a scale point nor a conventional
    nonresponse code. ``genuine_numbers`` are omitted from the codes.
    """
    scale = sorted(value for value in distinct_values if value in _SCALE_VALUES)
    codes = set(distinct_values) - set(scale)
    if not scale or not codes <= _NONRESPONSE_CODES:
        return None
    gap_value = next((code - 1 for code in _SINGLE_DIGIT_CODES if code - 1 not in scale), None)
    if gap_value is not None and scale[0] < gap_value and scale[-1] in _SINGLE_DIGIT_CODES:
        codes |= {value for value in scale if value > gap_value}
        scale = [value for value in scale if value < gap_value]
    # Negative values belong to the scale if they mirror it or continue it.
    mirrored_values = [-value for value in reversed(scale) if value > 0]
    if mirrored_values and codes.issuperset(mirrored_values):
        scale = mirrored_values + scale
    while scale[0] - 1 in codes:
        scale.insert(0, scale[0] - 1)
    if scale[0] >= 0 and -scale[-1] == min(codes, default=None):
        # The scale is symmetric, with unused categories.
        scale = sorted(value for value in codes if value < 0) + scale
    return _ScalePartition(scale, sorted(codes - set(scale) - set(genuine_numbers)))


def _find_significant_codes(
    partitions: Mapping[int, _ScalePartition], value_counts: Mapping[int, ValueCounts]
) -> set[float]:
    """Return the candidate codes of every scale that has a significant gap before some code.

    ``partitions`` and ``value_counts`` are keyed by column index. Under the null hypothesis a code
    is a value in the tail of its column, so each of the ``g`` integers between it and the scale is
    at least as probable. Then ``n`` occurrences of the code with none of those integers have a
    probability of at most ``(g + 1) ** -n``. The product over columns has a Bonferroni correction
    for their choice among all ``partitions``. Since 7, 8 and 9 are also common labels and counts,
    they need a second column, unless 9 occurs with 7 or 8.
    """
    log_p_values: defaultdict[float, list[float]] = defaultdict(list)
    support_counts: Counter[float] = Counter()  # Of the columns in which a code repeats.
    code_lists = []
    for j, (scale, codes) in partitions.items():
        if len(scale) < 2:
            continue
        counts = value_counts[j]
        is_contiguous = scale[0] <= 1 and {*range(int(scale[0]), int(scale[-1]))} <= {0, *scale}
        min_endpoint_count = max(
            _MIN_ENDPOINT_COUNT, _MIN_ENDPOINT_PROPORTION * sum(counts.values())
        )
        has_code_pair = 9 in codes and not {7, 8}.isdisjoint(codes)
        code_lists.append(codes)
        for code in codes:
            endpoint = scale[0] if code < 0 else scale[-1]
            has_clear_endpoint = is_contiguous and counts[endpoint] >= min_endpoint_count
            if abs(code) in _MULTI_DIGIT_CODES or has_clear_endpoint:
                gap_start, gap_end = sorted([code, endpoint])
                intervening_count = sum(gap_start < value < gap_end for value in counts)
                gap_length = gap_end - gap_start - 1 - intervening_count
                log_p_values[code].append(-counts[code] * math.log(gap_length + 1))
                if counts[code] > 1:
                    support_counts[code] += 2 if has_code_pair else 1
    significant_codes = {
        code
        for code, column_log_p_values in log_p_values.items()
        if sum(column_log_p_values) + math.log(math.comb(len(partitions), len(column_log_p_values)))
        < math.log(_SCALE_GAP_ALPHA)
        and support_counts[code] >= (2 if code in _SINGLE_DIGIT_CODES else 1)
    }
    return {code for codes in code_lists if significant_codes & set(codes) for code in codes}


def _make_nonresponse_error(
    names_by_code: Mapping[float, list[Hashable]], codes_valid_elsewhere: Collection[float]
) -> InputError:
    """Return the error that lists the entries to add to the option ``missing``.

    Each of ``codes_valid_elsewhere`` has one entry for each of its columns in ``names_by_code``.
    """
    codes = sorted(names_by_code)
    missing_entries = []
    for code in codes:
        if code in codes_valid_elsewhere:
            missing_entries += [f"{name}={code:g}" for name in names_by_code[code]]
        else:
            missing_entries.append(f"{code:g}")
    names = dict.fromkeys(name for code in codes for name in names_by_code[code])
    code_list = ", ".join(f"{code:g}" for code in codes)
    verbs = "repeats and lies" if len(codes) == 1 else "repeat and lie"
    return InputError(
        f"{code_list} {verbs} outside the scale of {format_names(names)}, like codes for missing "
        f"values. If so, add {format_names(missing_entries, _MAX_SUGGESTION_COUNT)} to the option "
        f"missing; if not, add {code_list} to the option genuine",
        ErrorCode.AMBIGUOUS_TABLE,
    )
