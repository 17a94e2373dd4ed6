"""Detection of columns that identify subjects, each of whom may have several rows.

A saved model holds every category of its variables, so such a column would disclose who is in the
table, and what is known of each of them.
"""

import re
from collections.abc import Collection, Hashable
from functools import cached_property

import numpy as np
import pandas as pd
from pandas.api.types import is_string_dtype

from hiddentree.data.chunks import MAX_CATEGORY_COUNT
from hiddentree.data.inference.column_names import matches_role
from hiddentree.data.inference.column_profile import ColumnProfile
from hiddentree.data.inference.decoding import ChunkDecoder
from hiddentree.options import ReadOptions

# An empirical choice: a column such as `site_id` with fewer values is an ordinary grouping.
_MIN_UNNAMED_SUBJECT_COUNT = 20
_MAX_SCALE_CATEGORY_COUNT = 7  # Those of a seven-point ordinal scale.
# The number of distinct values that confirms the role that a column's name suggests.
_MIN_SUBJECT_COUNTS = {
    "personal_id": 3,  # More than a binary variable has.
    "subject": _MAX_SCALE_CATEGORY_COUNT + 1,
    "any_id": _MIN_UNNAMED_SUBJECT_COUNT,
}
_MIN_CATEGORY_ROW_COUNT = 3  # On average. A rarer town or diagnosis identifies a person.
# The perplexity of a column over its number of values is 1 if all are equally frequent, 0.82 if
# frequency is linear in rank, and 0.66 if it is exponentially distributed, as that of labels is.
_MIN_EVENNESS = 0.75
_MIN_IDENTIFIER_PERPLEXITY = 32  # Five bits per row, however uneven the frequencies are.
_SAMPLED_ROW_COUNT = 1024  # Four rows or more for each of 255 subjects.
_MAX_SAMPLED_COLUMN_COUNT = 256  # Bounds the memory of the sample.
_MAX_UNSELECTED_COLUMN_COUNT = 16  # Bounds the time to decode columns that are not variables.
# The largest proportion of rows in half of the values if their frequency is linear in their rank,
# as when subjects who enrolled early have more visits.
_MAX_HALF_RANGE_PROPORTION = 0.75
# Frequencies are winsorized here, so that a few subjects with many rows do not form a mode. An
# empirical choice: a lower quantile would also flatten the mode of a measurement.
_WINSORIZING_QUANTILE = 0.9
_EMAIL_ADDRESS_PATTERN = re.compile(r"\w@[\w-]+\.\w")


class SubjectDetector:
    """A detector of the columns that identify subjects, updated with each chunk of a table.

    It accumulates the value frequencies of the numeric columns whose names suggest subjects, and a
    row sample if the table has text columns.
    """

    def __init__(self) -> None:
        self._value_counts: dict[Hashable, pd.Series] = {}
        self._sampled_frames: list[pd.DataFrame] = []
        self._sampled_codes: pd.DataFrame | None = None
        self._row_count = 0
        self._stride = 1

    def add_chunk(self, frame: pd.DataFrame) -> None:
        """Update the row sample and the value frequencies with the decoded rows ``frame``."""
        self._sample_rows(frame.iloc[:, :_MAX_SAMPLED_COLUMN_COUNT])
        for name in filter(get_min_subject_count, frame.columns.tolist()):
            previous_counts = self._value_counts.get(name, pd.Series(dtype=float))
            if frame[name].dtype.kind in "iuf" and len(previous_counts) <= MAX_CATEGORY_COUNT:
                counts = frame[name].astype(float).value_counts()
                self._value_counts[name] = counts.add(previous_counts, fill_value=0).sort_index()

    def _sample_rows(self, frame: pd.DataFrame) -> None:
        """Add ``frame``, if it has text, to a systematic sample of the rows of all chunks."""
        if not any(dtype.kind == "O" for dtype in frame.dtypes.tolist()):
            return
        self._sampled_codes = None
        start_row = self._row_count
        self._row_count += len(frame)
        while self._row_count >= 2 * _SAMPLED_ROW_COUNT * self._stride:
            self._stride *= 2
        frames = [*self._sampled_frames, frame.set_axis(pd.RangeIndex(start_row, self._row_count))]
        if len(frames) > 2:
            frames = [pd.concat(frames[:-1]), frames[-1]]
        self._sampled_frames = [
            indexed_frame[indexed_frame.index % self._stride == 0] for indexed_frame in frames
        ]

    def _factorize_sample(self) -> pd.DataFrame:
        """Return the row sample with an integer code for each value, and -1 if it is missing."""
        if self._sampled_codes is None:
            sample = pd.concat(self._sampled_frames) if self._sampled_frames else pd.DataFrame()
            codes = np.transpose([pd.factorize(column)[0] for _, column in sample.items()])
            self._sampled_codes = pd.DataFrame(codes.reshape(sample.shape), columns=sample.columns)
        return self._sampled_codes

    def _get_max_attribute_cardinality(self, name: Hashable) -> int:
        """Return the largest number of distinct values of an attribute of the column ``name``.

        An attribute is another column that is constant among the rows with each value of ``name``.
        The result comes from the row sample, and is 0 if ``name`` is not in it or has no attribute.
        """
        sample = self._factorize_sample()
        if name not in sample:
            return 0
        column_index = sample.columns.get_loc(name)
        codes = sample.to_numpy()
        groups = codes[:, column_index]
        codes = codes[(groups >= 0) & (np.bincount(groups + 1)[groups + 1] > 1)]
        groups = codes[:, column_index]
        max_codes = np.full(sample.shape, -1)
        np.maximum.at(max_codes, groups, codes)
        observed_mask = codes >= 0
        is_attribute = (codes == max_codes[groups]).all(axis=0, where=observed_mask)
        is_attribute &= 2 * observed_mask.sum(axis=0) > len(codes)
        is_attribute[column_index] = False
        attributes = max_codes[:, is_attribute].T
        return max((len(np.unique(column[column >= 0])) for column in attributes), default=0)

    def _is_text_identifier(self, profile: ColumnProfile) -> bool:
        """Return whether the text column of ``profile`` identifies subjects.

        E-mail addresses suffice, as does a subject-like name with `get_min_subject_count` distinct
        values. Otherwise the result is False for at most ``_MAX_SCALE_CATEGORY_COUNT`` values and
        for multi-select responses, True for over ``MAX_CATEGORY_COUNT`` values, and False for a
        nominal variable's name, such as "country", with three or more rows per value.

        Any other column needs nearly uniform frequencies, or another column that is constant within
        each of its values. It needs both if the rows per value exceed a limit that grows with the
        number of values.
        """
        distinct_count = profile.distinct_count
        labels = profile.label_frequencies
        if 0 < get_min_subject_count(profile.name) <= distinct_count or _are_email_addresses(
            labels
        ):
            return True
        if distinct_count <= _MAX_SCALE_CATEGORY_COUNT or _are_multi_select_responses(labels):
            return False
        if distinct_count > MAX_CATEGORY_COUNT:
            return True
        rows_per_value = profile.nonmissing_count / distinct_count
        if matches_role("category", profile.name) and rows_per_value >= _MIN_CATEGORY_ROW_COUNT:
            return False
        # Subjects outnumber the rows of each, and by more if they are few.
        max_rows_per_value = distinct_count * min(1, distinct_count / _MIN_UNNAMED_SUBJECT_COUNT)
        min_perplexity = min(_MIN_EVENNESS * distinct_count, _MIN_IDENTIFIER_PERPLEXITY)
        has_even_frequencies = _compute_perplexity(profile) >= min_perplexity
        if rows_per_value <= max_rows_per_value:
            return has_even_frequencies or self._get_max_attribute_cardinality(profile.name) > 1
        # An age or a salary has many values; the class that a label belongs to has few.
        min_value_count = max(_MAX_SCALE_CATEGORY_COUNT, np.sqrt(distinct_count))
        return (
            has_even_frequencies
            and self._get_max_attribute_cardinality(profile.name) >= min_value_count
        )

    def find_subject_columns(self, decoder: ChunkDecoder) -> list[Hashable]:
        """Return the columns that identify subjects, using the text profiles in ``decoder``."""
        text_names = [
            name
            for name, profile in decoder.column_profiles.items()
            if decoder.is_categorical(name) or (profile.label_count and get_min_subject_count(name))
            if self._is_text_identifier(profile)
        ]
        numeric_names = [
            name
            for name, counts in self._value_counts.items()
            if is_numeric_identifier(counts, get_min_subject_count(name))
        ]
        return text_names + numeric_names


class UnselectedSubjectDetector:
    """A `SubjectDetector` of the text columns that ``options.columns`` omits."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._detector = SubjectDetector()

    @cached_property
    def _decoder(self) -> ChunkDecoder:
        """A separate decoder, so that these columns do not affect the variables' schema."""
        return ChunkDecoder(self._options)

    def add_chunk(self, frame: pd.DataFrame, selected_names: Collection[Hashable]) -> None:
        """Add the text columns of the undecoded ``frame`` that are not in ``selected_names``."""
        if not self._options.columns:
            return
        is_text = [
            dtype.kind == "O"
            and name not in selected_names
            and is_string_dtype(frame.iloc[:, j].dropna())
            for j, (name, dtype) in enumerate(frame.dtypes.items())
        ]
        indices = np.flatnonzero(is_text & ~frame.columns.duplicated())
        if len(indices):
            text_frame = frame.iloc[:, indices[:_MAX_UNSELECTED_COLUMN_COUNT]]
            self._detector.add_chunk(self._decoder.decode_chunk(text_frame))

    def find_columns(self) -> list[Hashable]:
        """Return the omitted columns that identify subjects, in the rows added so far."""
        return self._detector.find_subject_columns(self._decoder) if self._options.columns else []


def get_min_subject_count(name: Hashable) -> int:
    """Return how many distinct values confirm that the column ``name`` identifies subjects.

    The result is 0 if ``name`` does not suggest a subject identifier.
    """
    if isinstance(name, str) and matches_role("any_subject", name):
        for role, min_count in _MIN_SUBJECT_COUNTS.items():
            if matches_role(role, name):
                return min_count
    return 0


def is_subject_column(column: pd.Series) -> bool:
    """Return whether the undecoded ``column`` is named after subjects, or has e-mail addresses."""
    if matches_role("personal_id", column.name) or matches_role("subject", column.name):
        return True
    return _are_email_addresses(column.dropna().iloc[:MAX_CATEGORY_COUNT].astype(str).tolist())


def _are_email_addresses(texts: Collection[str]) -> bool:
    """Return whether more than half of ``texts`` contain an e-mail address."""
    address_count = sum("@" in text and bool(_EMAIL_ADDRESS_PATTERN.search(text)) for text in texts)
    return 2 * address_count > len(texts)


def _are_multi_select_responses(texts: Collection[str]) -> bool:
    """Return whether ``texts`` are lists of varying length, as from "select all that apply"."""
    selections = [re.split(r"\s*[,;|]\s*", text) for text in texts]
    choices = {choice for selection in selections for choice in selection}
    return len(set(map(len, selections))) > 2 and 2 * len(choices) < len(selections)


def _compute_perplexity(profile: ColumnProfile) -> float:
    """Return the number of equally frequent values that would have the entropy of the column."""
    counts = np.array([*(profile.label_frequencies + profile.number_frequencies).values()])
    proportions = counts / counts.sum()
    return float(np.exp(-proportions @ np.log(proportions)))


def is_numeric_identifier(value_counts: pd.Series, min_distinct_count: int) -> bool:
    """Return whether a numeric column identifies subjects, given its ``value_counts``.

    ``value_counts`` is sorted by value, and must have at least ``min_distinct_count`` integers, at
    most one of them negative. Unless those have a median spacing above 1 or number over
    ``MAX_CATEGORY_COUNT``, or ``min_distinct_count`` is that of a personal identifier, their
    frequencies must also lack the mode that a measurement would have.
    """
    values = value_counts.index.to_numpy()
    # One negative value may be a code for an unknown subject.
    if (
        len(values) < min_distinct_count
        or values[1] < 0
        or not np.array_equal(values, values.round())
    ):
        return False
    is_sparse = np.median(np.diff(values)) > 1
    has_personal_id_name = min_distinct_count == _MIN_SUBJECT_COUNTS["personal_id"]
    if is_sparse or len(values) > MAX_CATEGORY_COUNT or has_personal_id_name:
        return True
    counts = value_counts.clip(upper=value_counts.quantile(_WINSORIZING_QUANTILE))
    densest_half_count = counts.rolling(len(counts) // 2).sum().max()
    return bool(densest_half_count <= _MAX_HALF_RANGE_PROPORTION * counts.sum())
