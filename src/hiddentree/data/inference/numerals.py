"""Text normalization, and parsing of numbers with units, digit groups and either decimal mark."""

import re
import unicodedata
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hiddentree.graph import BoolArray, FloatArray

# These are never categories, so they are missing values in any column.
MISSING_TOKENS = frozenset(
    ["", "na", "n/a", "n.a", "nan", "nat", "null", "<na>", "?", "\\n", "#n/a", "#n/a n/a", "#na"]
) | {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
# These are missing values in a numeric column. As a category, "-" may be the opposite of "+".
NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {"-", "--", "–", "—", ".", "..", "...", "nd", "missing"}

CURRENCY_REGEX = r"[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|kr|zł|Kč"
CURRENCY_OR_PERCENT_REGEX = rf" ?(?:kr\.|%|{CURRENCY_REGEX}) ?"
# Physical units after a number. One letter needs a space before it, unlike the label "12A".
_PHYSICAL_UNIT_REGEX = (
    r" ?(?:°[CF]?|[kmμ]g|[kcmμn]m|[mμn]s|min|[mμ][lL]|[kMG]?Hz|[kM]?Wh|[kMm][WV]|mA|[kKMGT]i?B|dBm?"
    r"|[hkM]?Pa|m?bar|psi|mmHg|pp[mb]|[br]pm|mph|km/h|m/s|kcal|lbs?|[mμ]g/(?:m3|dL|L))"
    r"| [gmshlLKWVAB]"
)
_CURRENCY_SYMBOLS = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "JPY": "¥", "INR": "₹"}
_DURATION_REGEX = (
    r"^(?:(?P<d>-?\d+) days?,? \+?)?(?P<h>\d+):(?P<m>[0-5]\d):(?P<s>[0-5]\d(?:\.\d+)?)$"
)
_SECONDS_PER_DURATION_FIELD = (86_400, 3600, 60, 1)
_NUMBER_SUBSTITUTIONS = (
    (CURRENCY_OR_PERCENT_REGEX, ""),
    ("[−–]", "-"),
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),  # Negative numbers in accounts: (1.5) and 1.5-
)


def normalize_text(texts: pa.Array) -> pa.Array:
    """Return ``texts`` in form NFKC, trimmed, with each run of invisible characters as a space."""
    texts = pc.utf8_normalize(texts, "NFKC")
    texts = pc.replace_substring_regex(texts, r"[\s\x00-\x1f\x7f-\x9f\x{200b}\x{feff}]+", " ")
    return pc.utf8_trim_whitespace(texts)


def compute_match_keys(texts: pa.Array) -> pa.Array:
    """Return keys for the normalized ``texts``, under which "Yes", "yes" and "yes." are equal."""
    keys = pc.utf8_lower(texts)
    if not _has_regex_match(texts, r"\.$"):
        return keys
    return pc.replace_substring_regex(keys, r"(\pL)\.$", r"\1")


def _has_regex_match(texts: pa.Array, pattern: str) -> bool:
    """Return whether any of ``texts`` contains ``pattern``.

    Callers screen with this, since compiling a complex pattern takes longer than a small fit.
    """
    return bool(pc.any(pc.match_substring_regex(texts, pattern)).as_py())


@lru_cache(maxsize=4096)
def normalize_category_label(label: str) -> str:
    """Return ``label`` with normalized Unicode and whitespace, and no final period after a letter.

    This is `normalize_text` and `compute_match_keys` for one string, except that case is kept.
    """
    text = re.sub(r"[\s\x00-\x1f\x7f-\x9f\u200b\ufeff]+", " ", unicodedata.normalize("NFKC", label))
    return re.sub(r"(?<=[^\W\d_])\.$", "", text.strip())


def remove_physical_units(texts: pa.Array) -> pa.Array:
    """Remove a unit such as °C or kg from the end of each number in the normalized ``texts``."""
    if not _has_regex_match(texts, r"\d[^-+.,\d]"):
        return texts
    pattern = rf"^([-+−\d.,' ]*\d)(?:{_PHYSICAL_UNIT_REGEX})$"
    return pc.replace_substring_regex(texts, pattern, r"\1")


def extract_units(texts: pa.Array) -> NDArray[np.object_]:
    """Return the currency or physical unit of each of the normalized ``texts``; "" if none."""
    if not _has_regex_match(texts, r"\d[^-+.,\d]|[^-+.,\d]\d"):
        return np.full(len(texts), "", object)
    pattern = f"(?P<unit>{CURRENCY_REGEX}|(?:{_PHYSICAL_UNIT_REGEX})$)"
    matches = pc.struct_field(pc.extract_regex(texts, pattern), 0)
    encoded_units = pc.utf8_trim_whitespace(matches.fill_null("")).dictionary_encode()
    units = [_CURRENCY_SYMBOLS.get(unit, unit) for unit in encoded_units.dictionary.to_pylist()]
    return np.array(units, object)[encoded_units.indices.to_numpy()]


def parse_by_decimal_mark(texts: pa.Array) -> dict[str, FloatArray]:
    """Parse the normalized ``texts`` under each decimal mark, with NaN for any that is no number.

    A duration such as 0:01:30 is parsed as seconds.

    >>> values = parse_by_decimal_mark(pa.array(["$1,234.5", "(2,5)", "1.234", "many"]))
    >>> values["."].tolist(), values[","].tolist()
    ([1234.5, nan, 1.234, nan], [nan, -2.5, 1234.0, nan])
    """
    if not _has_regex_match(texts, r"\d"):
        return {mark: np.full(len(texts), np.nan) for mark in ".,"}
    for pattern, replacement in _NUMBER_SUBSTITUTIONS:
        texts = pc.replace_substring_regex(texts, pattern, replacement)
    values_by_mark = {mark: _parse_with_decimal_mark(texts, mark) for mark in ".,"}
    if _has_regex_match(texts, ":"):
        durations = pc.extract_regex(texts, _DURATION_REGEX)
        is_duration = durations.is_valid().to_numpy(zero_copy_only=False)
        if is_duration.any():
            fields = [  # Padding makes an absent number of days 0.
                pc.utf8_lpad(field, 1, "0").cast(pa.float64())
                for field in durations.drop_null().flatten()
            ]
            for values in values_by_mark.values():
                values[is_duration] = np.array(fields).T @ _SECONDS_PER_DURATION_FIELD
    return values_by_mark


def _parse_with_decimal_mark(texts: pa.Array, decimal_mark: str) -> FloatArray:
    """Parse ``texts`` with ``decimal_mark``, and the other mark as a thousands separator."""
    thousands_separator = "[, '’]" if decimal_mark == "." else "[. '’]"
    integer_regex = rf"\d+|[1-9]\d{{0,2}}({thousands_separator}\d{{3}})+"
    if decimal_mark == ".":  # Indian grouping, in lakhs and crores.
        integer_regex += rf"|[1-9]\d?(,\d\d)+{thousands_separator}\d{{3}}"
    number_regex = (
        rf"^[-+]?(({integer_regex})([{decimal_mark}]\d*)?|[{decimal_mark}]\d+)([eE][-+]?\d+)?$"
    )
    numbers = pc.if_else(pc.match_substring_regex(texts, number_regex), texts, None)
    numbers = pc.replace_substring_regex(numbers, rf"{thousands_separator}|^\+", "")
    numbers = pc.replace_substring(numbers, decimal_mark, ".")
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def get_membership_mask(texts: pa.Array, members: frozenset[str]) -> BoolArray:
    """Return the mask of the ``texts`` that are in ``members``."""
    return pc.is_in(texts, pa.array(members, texts.type)).to_numpy(zero_copy_only=False)
