"""Statistics of a text column's tokens, which determine whether it is numeric or categorical."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hiddentree.data.chunks import MAX_CATEGORY_COUNT
from hiddentree.data.inference import numerals
from hiddentree.data.inference.vocabulary import TokenDictionary, TokenFlags, TokenizedColumn
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import BoolArray

_TRACKED_FLAGS = (
    TokenFlags.LABEL,
    TokenFlags.DECIMAL_POINT,
    TokenFlags.DECIMAL_COMMA,
    TokenFlags.AMBIGUOUS_POINT,
    TokenFlags.AMBIGUOUS_COMMA,
    TokenFlags.THREE_DIGIT_INTEGER,
)
# Bounds the memory of a profile, and leaves room for four spellings of every category.
_MAX_TRACKED_TOKEN_COUNT = 4 * MAX_CATEGORY_COUNT
# The next three are empirical choices. Each trades reading a numeric column with typos as
# categorical against rejecting a categorical column whose labels include numbers.
_MAX_ORDINAL_CATEGORY_COUNT = 12  # A column with more distinct numbers is not ordinal.
_MAX_TYPO_PROPORTION = 0.05  # Of labels to numbers.
_MIN_ROWS_PER_NUMERIC_CODE = 5  # On average, for a column with more codes than an ordinal scale.
# An interval such as "3+", which may be a category beside 0, 1 and 2.
_INTERVAL_LABEL_PATTERN = re.compile(r"[<>≤≥]=? ?\d+|\d+ ?(\+|(-|–|to) ?\d+|or \w+)")
_GENOTYPE_PATTERN = re.compile(r"(?:([a-z])\1[ /]?)+")
_DECIMAL_OPTION_ADVICE = "Set the option decimal to '.' or ','"


class TokenOccurrence(NamedTuple):
    """A token's ``text``, and the ``row_label`` of the first row that holds the token."""

    row_label: Hashable
    text: str


@dataclass
class ColumnProfile:
    """Counts of the tokens of the column ``name``, which do not depend on the size of its chunks.

    Attributes
    ----------
    label_count, number_count
        The numbers of values that are non-numeric text, and that parse as numbers.
    label_frequencies, number_frequencies
        The count of each such token. They are incomplete beyond ``_MAX_TRACKED_TOKEN_COUNT``.
    placeholder_frequencies
        The count of each token, such as "-", that is a missing value only in a numeric column.
    missing_tokens
        The tokens seen that are a missing value in any column.
    first_occurrence_by_flag, first_occurrence_by_unit
        The first token with each of ``_TRACKED_FLAGS``, and with each currency or physical unit.
    """

    name: Hashable
    label_count: int = 0
    number_count: int = 0
    label_frequencies: Counter[str] = field(default_factory=Counter)
    number_frequencies: Counter[str] = field(default_factory=Counter)
    placeholder_frequencies: Counter[str] = field(default_factory=Counter)
    missing_tokens: set[str] = field(default_factory=set)
    first_occurrence_by_flag: dict[int, TokenOccurrence] = field(default_factory=dict)
    first_occurrence_by_unit: dict[str, TokenOccurrence] = field(default_factory=dict)

    def add_chunk(self, column: TokenizedColumn, dictionary: TokenDictionary) -> None:
        """Count the tokens of ``column``, which belongs to one chunk's ``dictionary``."""
        counts = np.bincount(column.codes, minlength=len(column.token_indices))
        flags = dictionary.token_flags[column.token_indices]
        is_label = flags & TokenFlags.LABEL > 0
        is_number = flags & TokenFlags.NUMBER > 0
        self.label_count += int(counts[is_label].sum())
        self.number_count += int(counts[is_number].sum())
        tracked_codes = np.flatnonzero(~is_number & ~is_label)
        for mask, frequencies in (
            (is_label, self.label_frequencies),
            (is_number, self.number_frequencies),
        ):
            if len(frequencies) <= _MAX_TRACKED_TOKEN_COUNT:
                new_codes = np.flatnonzero(mask)[: _MAX_TRACKED_TOKEN_COUNT + 1]
                tracked_codes = np.concatenate([tracked_codes, new_codes])
        tokens = dictionary.get_tokens(column.token_indices[tracked_codes])
        for code, token in zip(tracked_codes.tolist(), tokens, strict=True):
            if flags[code] & TokenFlags.MISSING:
                self.missing_tokens.add(token)
            elif is_number[code]:
                self.number_frequencies[token] += int(counts[code])
            elif is_label[code]:
                self.label_frequencies[token] += int(counts[code])
            else:
                self.placeholder_frequencies[token] += int(counts[code])

        def find_first_occurrence(token_mask: BoolArray) -> TokenOccurrence:
            """Return the first occurrence of the first token that ``token_mask`` selects."""
            code = token_mask.argmax()
            row_label = dictionary.row_labels[(column.codes == code).argmax()]
            (token,) = dictionary.get_tokens(column.token_indices[[code]])
            return TokenOccurrence(row_label, token)

        combined_flags = int(np.bitwise_or.reduce(flags))
        for flag in _TRACKED_FLAGS:
            if combined_flags & flag and flag not in self.first_occurrence_by_flag:
                self.first_occurrence_by_flag[flag] = find_first_occurrence(flags & flag > 0)
        if is_number.any():
            units = np.where(is_number, dictionary.units[column.token_indices], "")
            for unit in set(units.tolist()) - {"", *self.first_occurrence_by_unit}:
                self.first_occurrence_by_unit[unit] = find_first_occurrence(units == unit)

    @property
    def nonmissing_count(self) -> int:
        """The number of values that are a label or a number."""
        return self.label_count + self.number_count

    @property
    def distinct_count(self) -> int:
        """The number of distinct labels and numbers; `nonmissing_count` if too many to track."""
        counts = len(self.label_frequencies), len(self.number_frequencies)
        return self.nonmissing_count if max(counts) > _MAX_TRACKED_TOKEN_COUNT else sum(counts)

    def is_categorical(self) -> bool:
        """Return whether the column holds categories, as opposed to numbers and any typos."""
        if not self.number_count:
            return bool(self.label_count or self.placeholder_frequencies)
        if self.label_count:
            return not self._are_labels_typos()
        if len(self.first_occurrence_by_unit) > 1:
            return len(self.number_frequencies) <= _MAX_ORDINAL_CATEGORY_COUNT
        return self.find_numeric_collision() is not None

    def find_numeric_collision(self) -> tuple[str, str] | None:
        """Return two recurring codes that parse as one number, such as 250.1 and 250.10, if any.

        The result is also None if the column has too many distinct values to hold codes.
        """
        max_code_count = max(
            _MAX_ORDINAL_CATEGORY_COUNT, self.number_count / _MIN_ROWS_PER_NUMERIC_CODE
        )
        if self.distinct_count > min(MAX_CATEGORY_COUNT, max_code_count):
            return None
        # The key separates 1 from 1.0, which programs write interchangeably.
        token_by_value: dict[tuple[float, bool], str] = {}
        for token, count in self.number_frequencies.items():
            if count > 1 and re.fullmatch(r"\d+(\.\d+)?", token):
                first_token = token_by_value.setdefault((float(token), "." in token), token)
                if first_token != token:
                    return first_token, token
        return None

    def _are_labels_typos(self) -> bool:
        """Return whether the labels of a column that has numbers are typos, not categories."""
        distinct_label_count = len(self.label_frequencies)
        max_typo_count = _MAX_TYPO_PROPORTION * self.number_count
        if (
            distinct_label_count > _MAX_ORDINAL_CATEGORY_COUNT
            and self.label_count >= max_typo_count
        ):
            return False
        if len(self.number_frequencies) > max(_MAX_ORDINAL_CATEGORY_COUNT, distinct_label_count):
            return True
        are_labels_rare = self.label_count < min(self.number_count, max(2, max_typo_count))
        return are_labels_rare and not all(
            map(_INTERVAL_LABEL_PATTERN.fullmatch, self.label_frequencies)
        )

    def validate_numeric_values(self) -> None:
        """Raise if this numeric column holds a label, or numbers in different units."""
        if self.label_count:
            row_label, token = self.first_occurrence_by_flag[TokenFlags.LABEL]
            raise InputError(
                f"row {row_label}, column {self.name!r}: {token!r} is not a number, unlike the "
                "rest of the column. Correct it, or list it in the option missing if it is a "
                "missing value. If it is a category, give the column's kind in the option kinds",
                ErrorCode.AMBIGUOUS_TABLE,
            )
        if len(self.first_occurrence_by_unit) > 1:
            first_occurrence, second_occurrence = sorted(self.first_occurrence_by_unit.values())[:2]
            raise InputError(
                f"row {second_occurrence.row_label}, column {self.name!r}: "
                f"{second_occurrence.text!r} is in another currency or unit than "
                f"{first_occurrence.text!r}. Convert it, or add the column to the "
                "option exclude_columns",
                ErrorCode.AMBIGUOUS_TABLE,
            )

    def build_category_aliases(self, genuine_values: Collection[str]) -> dict[str, str]:
        """Map each variant spelling of a category to the category's most frequent spelling.

        Tokens in ``genuine_values`` remain separate categories. The result is empty if the column
        has more than ``_MAX_TRACKED_TOKEN_COUNT`` distinct values.
        """
        if self.distinct_count > _MAX_TRACKED_TOKEN_COUNT:
            return {}
        counts = self.label_frequencies + self.number_frequencies + self.placeholder_frequencies
        key_by_token = {token: numerals.normalize_category_label(token) for token in counts}
        if not _is_case_sensitive(frozenset(key_by_token.values())):
            key_by_token = {token: key.lower() for token, key in key_by_token.items()}
        spellings_by_key = defaultdict(list)
        for token, _ in counts.most_common():
            if token not in genuine_values:
                spellings_by_key[key_by_token[token]].append(token)
        return {
            alias: canonical_label
            for canonical_label, *aliases in spellings_by_key.values()
            for alias in aliases
        }


@lru_cache(maxsize=64)
def _is_case_sensitive(labels: frozenset[str]) -> bool:
    """Return whether letter case distinguishes the categories ``labels``, as in genotype AaBb."""
    words = {word for label in labels for word in re.findall(r"[^\W\d_]+", label)}
    lowercase_labels = {label.lower() for label in labels}
    has_mixed_case = any(word not in (word.lower(), word.upper(), word.title()) for word in words)
    has_single_letter = len(set("".join(lowercase_labels))) == 1
    return (
        has_mixed_case
        or has_single_letter
        or all(map(_GENOTYPE_PATTERN.fullmatch, lowercase_labels))
    )


def infer_decimal_mark(
    profiles: list[ColumnProfile], default_mark: str | None, has_fractions: bool
) -> str:
    """Return the decimal mark of the numeric columns ``profiles``. Raise if it is ambiguous.

    A token that parses under only one mark is decisive. So is ``has_fractions``, which says that
    the source parsed another column with a decimal point. ``default_mark`` is the mark that is
    conventional with the file's separator, if any.
    """
    point_example = _describe_first_occurrence(TokenFlags.DECIMAL_POINT, profiles)
    comma_example = _describe_first_occurrence(TokenFlags.DECIMAL_COMMA, profiles)
    if point_example and comma_example:
        raise InputError(
            f"{point_example} and {comma_example} differ in their decimal mark. "
            f"{_DECIMAL_OPTION_ADVICE}",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    if comma_example:
        return ","
    if point_example or has_fractions:
        return "."
    # Every mark is followed by three digits. In a column that holds 987, 1.234 may be an integer.
    integer_profiles = [
        profile
        for profile in profiles
        if TokenFlags.THREE_DIGIT_INTEGER in profile.first_occurrence_by_flag
    ]
    ambiguous_example = _describe_first_occurrence(
        TokenFlags.AMBIGUOUS_COMMA, integer_profiles if default_mark == "," else profiles
    )
    if not ambiguous_example and default_mark != ".":
        ambiguous_example = _describe_first_occurrence(TokenFlags.AMBIGUOUS_POINT, integer_profiles)
    if ambiguous_example:
        raise InputError(
            f"{ambiguous_example} may have decimals or thousands. {_DECIMAL_OPTION_ADVICE}",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    return "," if _describe_first_occurrence(TokenFlags.AMBIGUOUS_COMMA, profiles) else "."


def _describe_first_occurrence(flag: int, profiles: Iterable[ColumnProfile]) -> str | None:
    """Return the text, row and column of the first token in ``profiles`` with ``flag``, if any."""
    for profile in profiles:
        if occurrence := profile.first_occurrence_by_flag.get(flag):
            return f"{occurrence.text!r} (row {occurrence.row_label}, column {profile.name!r})"
    return None
