"""Detection of nonresponse codes that adjoin an ordinal scale, with no gap to separate them.

Rows that have such a value in one column have it in others more often than under independence,
whether it is a code or the end of a scale. But only at the end of a scale do a row's other values
predict it.
"""

from collections.abc import Collection, Iterator

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray

MAX_SCALE_VALUE = 10
# A set precedes its subsets, so that no code is scored as a valid value.
_HIGH_CODE_SETS = ((7, 8, 9), (8, 9), (7, 8), (9,), (8,))
_NEGATIVE_CODE_SETS = ((-3, -2, -1), (-2, -1), (-1,))
_MIN_ADJACENT_CODE = min(map(min, _NEGATIVE_CODE_SETS))
# A scale's end recurs within rows at this ratio to its expected count only if the columns correlate
# so strongly that this many rows show their other values to predict it.
_MIN_COOCCURRENCE_RATIO = 3
_MIN_CODED_ROW_COUNT = 10
# The agreement, at that ratio, of a value with probability 1/9: (3 - 1) / (9 - 1). A more frequent
# value cannot reach the ratio as easily.
_MIN_AGREEMENT = 0.25
# Of the codes' agreement to that of valid values. Empirical: a lower ratio would take the end of
# a scale for a code in columns that nearly duplicate each other.
_MIN_AGREEMENT_RATIO = 2
_MIN_SCREENING_ROW_COUNT = 2
_PREDICTION_Z_THRESHOLD = 3  # One-sided p = 0.001.
_MAX_SCORED_COLUMN_COUNT = 256  # Bounds the cost, which is quadratic in the columns.

type ColumnIndicesByCode = dict[float, list[int]]


def has_adjacent_code_candidates(values: FloatArray, genuine_numbers: Collection[float]) -> bool:
    """Return whether possible nonresponse codes co-occur within the rows of ``values``.

    This is a fast screen, on a small row sample, before `find_adjacent_codes`. ``genuine_numbers``
    are values that the user has declared valid.
    """
    for codes, ordinal_values, _ in _iter_ordinal_columns(values, genuine_numbers):
        if _is_clustered_within_rows(np.isin(ordinal_values, codes), _MIN_SCREENING_ROW_COUNT):
            return True
    return False


def find_adjacent_codes(
    values: FloatArray, genuine_numbers: Collection[float]
) -> ColumnIndicesByCode:
    """Map each nonresponse code that adjoins an ordinal scale to the indices of its columns.

    ``values`` has shape (rows, columns). ``genuine_numbers`` are declared valid, and are not codes.
    """
    indices_by_code: ColumnIndicesByCode = {}
    for codes, ordinal_values, column_indices in _iter_ordinal_columns(values, genuine_numbers):
        if any(code * codes[0] > 0 for code in indices_by_code):  # One set of each sign.
            continue
        is_code = np.isin(ordinal_values, codes)
        if not _is_clustered_within_rows(is_code, _MIN_CODED_ROW_COUNT):
            continue
        if not all(
            _is_clustered_within_rows(ordinal_values == code, _MIN_SCREENING_ROW_COUNT)
            for code in codes
        ):
            continue
        if _are_nonresponse_codes(ordinal_values[:, :_MAX_SCORED_COLUMN_COUNT], codes):
            # In a column with a longer scale, the same values are independent of the codes, so its
            # ratio is 1. The threshold is the geometric mean of that and the minimum for codes.
            observed_counts, expected_counts = _count_cooccurrences(is_code)
            is_coded = observed_counts >= np.sqrt(_MIN_COOCCURRENCE_RATIO) * expected_counts
            for code in codes:
                has_code = (ordinal_values == code).any(axis=0)
                indices_by_code[code] = column_indices[is_coded & has_code].tolist()
    return indices_by_code


def _iter_ordinal_columns(
    values: FloatArray, genuine_numbers: Collection[float]
) -> Iterator[tuple[tuple[int, ...], FloatArray, IndexArray]]:
    """Yield each set of codes, the integer columns whose scale ends in it, and their indices.

    ``values`` above ``MAX_SCALE_VALUE`` become NaN, as do those below 0, or below
    ``_MIN_ADJACENT_CODE`` for negative codes. A set that has any of ``genuine_numbers`` is omitted.
    """
    is_integer = ~(values > np.floor(values)).any(axis=0)
    for min_value, code_sets in ((0, _HIGH_CODE_SETS), (_MIN_ADJACENT_CODE, _NEGATIVE_CODE_SETS)):
        is_near_scale = (values >= min_value) & (values <= MAX_SCALE_VALUE)
        ordinal_values = np.where(is_near_scale, values, np.nan)
        minima, maxima = np.fmin.reduce(ordinal_values), np.fmax.reduce(ordinal_values)
        for codes in filter(set(genuine_numbers).isdisjoint, code_sets):
            is_selected = np.isin(minima if min_value else maxima, codes) & (maxima > 1)
            indices = np.flatnonzero(is_selected & is_integer)
            yield codes, ordinal_values[:, indices], indices


def _count_cooccurrences(mask: BoolArray) -> tuple[FloatArray, FloatArray]:
    """Return the observed and expected co-occurrence counts of each column of ``mask``.

    A co-occurrence is a pair of true entries in one row: one in that column, and one in another.
    The expected counts assume that the columns are independent.
    """
    column_totals = mask.sum(axis=0)
    observed_counts = (mask.sum(axis=1) - 1.0) @ mask
    return observed_counts, column_totals * (column_totals.sum() - column_totals) / len(mask)


def _is_clustered_within_rows(mask: BoolArray, min_row_count: int) -> bool:
    """Return whether the true entries of ``mask`` co-occur in rows more than if independent.

    At least ``min_row_count`` rows must have several true entries. The ratio of observed to
    expected co-occurrences must reach ``_MIN_COOCCURRENCE_RATIO``, or the agreement
    ``_MIN_AGREEMENT``.
    """
    if np.count_nonzero(mask.sum(axis=1) > 1) < min_row_count:
        return False
    observed_counts, expected_counts = _count_cooccurrences(mask)
    has_high_ratio = observed_counts.sum() >= _MIN_COOCCURRENCE_RATIO * expected_counts.sum()
    return bool(has_high_ratio or _compute_agreement(mask) >= _MIN_AGREEMENT)


def _compute_agreement(mask: BoolArray) -> float:
    """Return the chance-corrected agreement of the columns of ``mask``: 1 if they are identical.

    The result is 0 where it is undefined, as when all entries are true or all are false.
    """
    observed_count, expected_count = (counts.sum() for counts in _count_cooccurrences(mask))
    max_count = mask.sum() * (mask.shape[1] - 1)
    if max_count <= expected_count:  # Every entry is true.
        return 0
    return float((observed_count - expected_count) / (max_count - expected_count))


def _are_nonresponse_codes(ordinal_values: FloatArray, codes: tuple[int, ...]) -> bool:
    """Return whether ``codes`` mean nonresponse in the (rows, columns) array ``ordinal_values``.

    They must co-occur within rows more than valid values do, and a row's other values must not
    predict them. The prediction of an entry sums the row's other standardized values, weighted by
    their correlations with its column, so that reverse-keyed items count. The test statistic is the
    sum of the predictions at a code, divided by the Euclidean norm of its row subtotals. It is
    asymptotically standard normal if the coded entries are missing completely at random.
    """
    is_code = np.isin(ordinal_values, codes)
    valid_values = np.ma.array(ordinal_values, mask=is_code | np.isnan(ordinal_values))
    categories = np.unique(valid_values.compressed())
    if len(categories) < 2:
        return False
    # Columns that nearly duplicate each other agree in every value, and leave no value to score.
    category_agreements = [
        _compute_agreement(ordinal_values == category) for category in categories
    ]
    if _compute_agreement(is_code) <= _MIN_AGREEMENT_RATIO * np.median(category_agreements):
        return False
    z_scores = ((valid_values - valid_values.mean(axis=0)) / valid_values.std(axis=0)).filled(0)
    weights = z_scores.T @ z_scores
    np.fill_diagonal(weights, 0)
    predictions = np.sign(codes[0]) * z_scores @ weights
    for code in codes:
        # A row is the independent unit.
        row_sums = (predictions * (ordinal_values == code)).sum(axis=1)
        if row_sums.sum() > _PREDICTION_Z_THRESHOLD * np.linalg.norm(row_sums):
            return False
    return True
