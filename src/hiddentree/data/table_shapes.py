"""Rejection of tables whose rows are not samples: matrices, transposed tables and long tables."""

import re
from collections.abc import Collection, Hashable, Iterable
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.inference import numerals
from hiddentree.data.inference.column_names import normalize_column_name
from hiddentree.data.inference.identifiers import is_trial_or_time_name
from hiddentree.data.inference.orientation import (
    MIN_WIDE_COLUMN_COUNT,
    has_row_specific_scales,
    has_time_on_last_axis,
    is_symmetric_matrix,
)
from hiddentree.data.row_codes import combine_codes
from hiddentree.data.time_index.dates import DATETIME_PATTERN, to_string_series
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray

_VARIABLE_NAME_PATTERN = re.compile(
    r"(?:variable|var|feature|gene|probe|transcript|protein|metabolite|analyte|otu|taxon|item"
    r"|question|indicator|measure|metric|parameter|param|series|sensor|channel|attribute|ticker"
    r"|symbol|test)s?(?:[ _.]?(?:id|name|code|symbol))?|id_ref"
)
_SAMPLE_NOUN_REGEX = (
    r"sample|subject|subj|patient|participant|respondent|person|donor|case|cell|obs|observation"
    r"|row|gsm|srr"
)
_SAMPLE_NAME_PATTERN = re.compile(
    rf"(?:{_SAMPLE_NOUN_REGEX})s?(?:[ _.]?(?:id|name|no))?|name|rownames?"
)
_SAMPLE_LABEL_PATTERN = re.compile(rf"(?:{_SAMPLE_NOUN_REGEX})[ _.-]?\d+")
_SHORT_SAMPLE_LABEL_PATTERN = re.compile(r"(?:s|p|r|t|id)[ _.-]?\d+")
_PERIOD_NAME_PATTERN = re.compile(
    rf"(?:x|yr?|year)?[ _]?(?:1[89]|20)\d\d(?: \[yr\d+\])?|{DATETIME_PATTERN.pattern}"
)
_VALUE_NAME_PATTERN = re.compile(r"(?:obs[ _.]?)?val(?:ue|eur|or)?s?|wert|measurement|reading")
_RESPONSE_NAME_PATTERN = re.compile(r"response|resp|answer|score|rating|result|expression|count")
# An empirical choice: a few columns named after years may well be variables.
_MIN_PERIOD_COUNT = 8
# With fewer rows and five times as many columns, only |r| above 0.97 survives pruning.
_MIN_WIDE_ROW_COUNT = 10
_WIDE_COLUMN_TO_ROW_RATIO = 5
# These bound the searches for the label columns of a wide table, and for the keys of a long one.
_MAX_LABEL_COLUMN_COUNT = 8
_MAX_LONG_FORMAT_COLUMN_COUNT = 32
_MAX_CORRELATION = 1 + 1e-6  # Allows for round-off in single precision.
_OVERRIDE_ADVICE = "If each row is one sample, list the variables in the option columns"


def validate_table_shape(
    frame: pd.DataFrame,
    times: pd.Series | None,
    *,
    index_names: Iterable[Hashable],
    row_labels: pd.Index | None,
    is_transposed: bool,
    is_time_series: bool,
) -> None:
    """Raise if the rows of ``frame`` are not samples or, with ``is_time_series``, time steps.

    ``times`` holds each row's time, if it has one. ``index_names`` are the columns that came from
    the input's index, and ``row_labels`` is an index that did not become a column.
    ``is_transposed`` says that the option ``transpose`` has been applied.
    """
    index_names = [name for name in index_names if name in frame]
    is_orientation_known = (
        is_transposed or times is not None or any(map(is_trial_or_time_name, index_names))
    )
    _validate_wide_table(
        frame.drop(columns=index_names) if index_names else frame,
        pd.Index(frame[index_names[0]]) if index_names else row_labels,
        is_orientation_known=is_orientation_known,
        is_time_series=is_time_series,
    )
    _raise_if_long_format(frame, times)


def _validate_wide_table(
    frame: pd.DataFrame,
    row_labels: pd.Index | None,
    *,
    is_orientation_known: bool,
    is_time_series: bool,
) -> None:
    """Raise if ``frame`` is a matrix of pairwise statistics, or has its variables in rows.

    A table with fewer columns than rows is not checked. ``row_labels`` names the rows, unless the
    first column does. With ``is_orientation_known``, only such a matrix is rejected. With
    ``is_time_series``, serial dependence along the rows also counts as evidence of transposition.
    """
    row_count, column_count = frame.shape
    if column_count < row_count or row_count < 2:
        return
    label_column_count = _count_label_columns(frame)
    if label_column_count and frame.dtypes.iloc[0].kind == "O":
        row_labels = pd.Index(frame.iloc[:, 0])
    if column_count == row_count + 1:  # The labels of a square matrix may be numbers.
        label_column_count = 1
    value_frame = frame.iloc[:, label_column_count:]
    if value_frame.shape[1] == row_count:
        values = parse_numeric_frame(value_frame)
        _raise_if_symmetric_matrix(values, value_frame.columns, row_labels)
        return
    if is_orientation_known:
        return
    reason = _describe_transposition_evidence(value_frame, row_labels)
    if is_time_series and not reason:
        single_trial = parse_numeric_frame(value_frame)[None]
        if has_time_on_last_axis(single_trial):
            reason = (
                "the values are serially dependent along the rows, and less so down the columns"
            )
    if reason:
        raise InputError(
            f"the table seems to be transposed, with a variable in each of its {row_count:,} "
            f"rows: {reason}. Set the option transpose. {_OVERRIDE_ADVICE}",
            ErrorCode.AMBIGUOUS_TABLE,
        )


def _count_label_columns(frame: pd.DataFrame) -> int:
    """Count the leading columns of ``frame`` in which at most half of the values are numbers.

    The count is at most ``_MAX_LABEL_COLUMN_COUNT``, and never includes the last column.
    """
    max_count = min(_MAX_LABEL_COLUMN_COUNT, frame.shape[1] - 1)
    for j in range(max_count):
        if np.isfinite(parse_numeric_frame(frame.iloc[:, [j]])).mean() > 0.5:
            return j
    return max_count


def parse_numeric_frame(frame: pd.DataFrame) -> FloatArray:
    """Parse the values of ``frame`` with a decimal point, or else a comma; NaN if neither works."""
    if all(dtype.kind in "biuf" for dtype in frame.dtypes.tolist()):
        return frame.to_numpy(float, na_value=np.nan)
    texts = to_string_series(pd.Series(frame.to_numpy(object).ravel()))
    point_values, comma_values = numerals.parse_by_decimal_mark(
        numerals.normalize_text(pa.array(texts.tolist(), pa.string()))
    ).values()
    return np.where(np.isnan(point_values), comma_values, point_values).reshape(frame.shape)


def _raise_if_symmetric_matrix(
    values: FloatArray, column_names: pd.Index, row_labels: pd.Index | None
) -> None:
    """Raise if ``values`` is symmetric, and has fractions or the same labels on both axes."""
    if not is_symmetric_matrix(values):
        return
    has_fractions = bool((values % 1 > 0).any())
    names = list(map(normalize_column_name, column_names))
    has_matching_labels = (
        row_labels is not None and list(map(normalize_column_name, row_labels)) == names
    )
    if has_fractions or has_matching_labels:
        has_unit_diagonal = np.allclose(values.diagonal(), 1)
        is_correlation = has_unit_diagonal and not (abs(values) > _MAX_CORRELATION).any()
        matrix_type = "correlation matrix" if is_correlation else "covariance or distance matrix"
        raise InputError(
            f"the table is symmetric, so it is a {matrix_type}, not a table of samples. Pass the "
            "observations that it was computed from, one in each row",
            ErrorCode.INVALID_DATA,
        )


def _describe_transposition_evidence(
    frame: pd.DataFrame, row_labels: pd.Index | None
) -> str | None:
    """Return a clause that says why the columns of ``frame`` appear to be samples, or None.

    ``row_labels`` are the names of its rows, if it has any.
    """
    row_count, column_count = frame.shape
    names = [normalize_column_name(name) for name in frame.columns]
    if column_count >= _MIN_PERIOD_COUNT and _has_matching_majority(_PERIOD_NAME_PATTERN, names):
        return "its columns are named after years or dates"
    if column_count < max(MIN_WIDE_COLUMN_COUNT, 2 * row_count):
        return None
    if _has_matching_majority(_SAMPLE_LABEL_PATTERN, names):
        return f"its columns are named like samples, such as {frame.columns[0]!r}"
    if row_labels is not None and row_labels.dtype.kind == "O" and row_labels.is_unique:
        index_name = normalize_column_name(row_labels.name)
        labels = [normalize_column_name(label) for label in row_labels]
        if _VARIABLE_NAME_PATTERN.fullmatch(index_name):
            return f"its rows are labelled by {row_labels.name!r}"
        if (
            _SAMPLE_NAME_PATTERN.fullmatch(index_name)
            or _has_matching_majority(_SAMPLE_LABEL_PATTERN, labels)
            or _has_matching_majority(_SHORT_SAMPLE_LABEL_PATTERN, labels)
        ):
            return None
        has_default_names = names == [str(j) for j in range(column_count)]
        if has_default_names or _has_matching_majority(_SHORT_SAMPLE_LABEL_PATTERN, names):
            return f"its rows have names, and its {column_count:,} columns are only numbered"
    if row_count < _MIN_WIDE_ROW_COUNT and column_count >= _WIDE_COLUMN_TO_ROW_RATIO * row_count:
        return f"they are too few to relate {column_count:,} columns"
    # Parsing is slow, so use only about twice the columns that the next test requires.
    stride = max(1, column_count // (4 * row_count + MIN_WIDE_COLUMN_COUNT))
    if has_row_specific_scales(parse_numeric_frame(frame.iloc[:, ::stride])):
        return "the rows differ in their range of values, and the columns do not"
    return None


def _has_matching_majority(pattern: re.Pattern[str], texts: Collection[str]) -> bool:
    """Return whether more than half of ``texts`` match ``pattern``."""
    return 2 * sum(bool(pattern.fullmatch(text)) for text in texts) > len(texts)


def _filter_names(pattern: re.Pattern[str], names: Iterable[Hashable]) -> list[Hashable]:
    """Return the column ``names`` whose normalized form matches ``pattern``."""
    return [name for name in names if pattern.fullmatch(normalize_column_name(name))]


def _raise_if_long_format(frame: pd.DataFrame, times: pd.Series | None) -> None:
    """Raise if ``frame`` is in long format: one column names a variable, another has its value.

    Both column names must suggest those roles; one suffices if no other column holds measurements.
    ``times``, the time of each row, may serve as a key of the samples. A table with duplicate names
    or over ``_MAX_LONG_FORMAT_COLUMN_COUNT`` columns is not checked.
    """
    names = frame.columns.tolist()
    value_names = _filter_names(_VALUE_NAME_PATTERN, names)
    variable_names = _filter_names(_VARIABLE_NAME_PATTERN, names)
    # `stack().reset_index()` leaves the values in a last column named 0.
    has_numeric_name = [normalize_column_name(name).isdecimal() for name in names]
    is_stacked = any(has_numeric_name[-1:]) and not any(has_numeric_name[:-1])
    if is_stacked and len(names) > 2 and normalize_column_name(names[-1]) == "0":
        value_names = [names[-1]]
        variable_names = [names[-2]]
    elif len(names) == 2 and value_names:
        variable_names += [name for name in names if normalize_column_name(name) in ("name", "key")]
    if not (value_names or variable_names) or not frame.columns.is_unique:
        return
    if times is not None and times.name not in frame:
        frame = frame.assign(**{str(times.name or "date"): times})
    if len(frame.columns) <= _MAX_LONG_FORMAT_COLUMN_COUNT:
        _raise_if_pivotable(frame, variable_names, value_names, allow_numeric_variable=is_stacked)


def _raise_if_pivotable(
    frame: pd.DataFrame,
    variable_names: list[Hashable],
    value_names: list[Hashable],
    *,
    allow_numeric_variable: bool,
) -> None:
    """Raise if the values of ``frame`` confirm the long format that its column names suggest.

    ``variable_names`` and ``value_names`` are the candidates for the ``columns`` and ``values``
    of a pivot. The former must hold text, unless ``allow_numeric_variable``.
    """
    distinct_counts = frame.nunique()
    varying_names = [name for name in frame if distinct_counts[name] > 1]
    numeric_names = [name for name in varying_names if frame[name].dtype.kind in "iuf"]
    response_names = _filter_names(_RESPONSE_NAME_PATTERN, numeric_names)
    # A key's values recur: once for each variable, or once for each sample.
    key_names = [
        name
        for name in varying_names
        if 2 * distinct_counts[name] <= len(frame) and name not in value_names
    ]
    eligible_names = [
        name for name in key_names if allow_numeric_variable or frame[name].dtype.kind == "O"
    ]
    candidate_names = [name for name in variable_names if name in eligible_names]
    if value_names and not candidate_names:
        candidate_names = sorted(eligible_names, key=distinct_counts.get)
    for variable_name in candidate_names:
        other_key_names = [name for name in key_names if name != variable_name]
        index_names = _find_pivot_index(frame, variable_name, other_key_names)
        has_variable_name = variable_name in variable_names
        if value_names and has_variable_name and (index_names or len(varying_names) == 2):
            raise _make_long_format_error(index_names, variable_name, value_names[0])
        if not index_names:
            continue
        if has_variable_name and len(response_names) == 1:
            raise _make_long_format_error(index_names, variable_name, response_names[0])
        measurement_names = [
            name
            for name in numeric_names
            if name not in index_names and not _is_row_counter(frame[name])
        ]
        if value_names:  # The identifying columns of a melt are constant within a sample.
            samples = frame.groupby([frame[name] for name in index_names])
            max_counts = samples[measurement_names].nunique().max()
            measurement_names = [name for name in measurement_names if max_counts[name] > 1]
            is_only_measurement = measurement_names == value_names[:1]
        else:
            text_names = [
                name
                for name in varying_names
                if name not in numeric_names and name not in index_names
            ]
            is_only_measurement = len(measurement_names) == 1 and text_names == [variable_name]
        if is_only_measurement:
            raise _make_long_format_error(index_names, variable_name, measurement_names[0])


def _is_row_counter(column: pd.Series) -> bool:
    """Return whether ``column`` holds consecutive ascending integers."""
    return column.dtype.kind in "iu" and bool((column.diff().iloc[1:] == 1).all())


def _find_pivot_index(
    frame: pd.DataFrame, variable_name: Hashable, key_names: list[Hashable]
) -> list[Hashable]:
    """Return the columns that identify a sample in the long-format ``frame``; empty if none do.

    They are one or two of the first ``_MAX_LABEL_COLUMN_COUNT`` ``key_names`` whose values repeat,
    and form a unique key together with the column ``variable_name``.
    """
    key_names = key_names[:_MAX_LABEL_COLUMN_COUNT]
    codes = {name: pd.factorize(frame[name])[0] for name in [variable_name, *key_names]}
    for index_names in (*combinations(key_names, 1), *combinations(key_names, 2)):
        index_codes = combine_codes([codes[name] for name in index_names])
        has_repeats = 2 * (index_codes.max() + 1) <= len(frame)
        if has_repeats and pd.Index(combine_codes([index_codes, codes[variable_name]])).is_unique:
            return list(index_names)
    return []


def _make_long_format_error(
    index_names: list[Hashable], variable_name: Hashable, value_name: Hashable
) -> InputError:
    """Return the error for a table in long format.

    The parameters name the ``index``, ``columns`` and ``values`` of a pandas pivot, which the
    message shows unless ``index_names`` is empty.
    """
    remedy = "Give each variable a column of its own"
    if index_names:
        index = index_names[0] if len(index_names) == 1 else index_names
        remedy += (
            f", as pandas' pivot(index={index!r}, columns={variable_name!r}, "
            f"values={value_name!r}) does"
        )
    return InputError(
        f"the table is in long format: {value_name!r} holds the values of every "
        f"{variable_name!r}. {remedy}. {_OVERRIDE_ADVICE}",
        ErrorCode.AMBIGUOUS_TABLE,
    )
