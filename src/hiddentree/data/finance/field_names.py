"""The names that price providers give to the fields of a quote, such as Open and Adj Close."""

import re
from collections.abc import Hashable, Iterable

from hiddentree.diagnostics import Note, NoteCode

_ADJUSTED_CLOSE_FIELDS = (
    "adjclose",
    "adjustedclose",
    "closeadj",
    "adjclosing",
    "adjusted",
    "adjprice",
)
# In order of preference.
CLOSE_FIELDS = (
    *_ADJUSTED_CLOSE_FIELDS,
    *("close", "closelast", "closing", "pxlast", "last", "settle", "prccd", "prc", "price"),
    *("schluss", "schlusskurs", "zuletzt", "dernier", "último", "cierre", "zamkniecie"),
)
OPEN_HIGH_LOW_FIELDS = {
    *("open", "high", "low", "pxopen", "pxhigh", "pxlow"),
    *("eröffnung", "erster", "hoch", "tief", "ouv", "plushaut", "plusbas"),
    *("apertura", "máximo", "mínimo", "otwarcie", "najwyzszy"),
}
QUOTE_FIELDS = {
    *CLOSE_FIELDS,
    *OPEN_HIGH_LOW_FIELDS,
    *("volume", "vol", "dividends", "stocksplits", "capitalgains"),
}
# Empirical: in a table with fewer quote fields, names such as "high" and "last" are coincidences.
_MIN_QUOTE_FIELD_PROPORTION = 0.2


def normalize_field_name(name: Hashable) -> str:
    """Return ``name`` in lowercase, without punctuation, units, numbering or a suffix "price".

    >>> list(map(normalize_field_name, ["Adj. Close*", "<CLOSE>", "4. close", "Close Price (USD)"]))
    ['adjclose', 'close', 'close', 'close']
    """
    field = re.sub(
        r"\(.*\)|^\d\. |(?<=close) (close|adjusted) .*for.*|[\W_]", "", str(name).lower()
    )
    return field if field in CLOSE_FIELDS else field.removesuffix("price")


def find_close_column(names: Iterable[Hashable]) -> int | None:
    """Return the index in ``names`` of the adjusted close, else of another close, or else None."""
    fields = [normalize_field_name(name) for name in names]
    return next((fields.index(field) for field in CLOSE_FIELDS if field in fields), None)


def has_quote_field_names(names: Iterable[Hashable]) -> bool:
    """Return whether ``names`` are the fields of one security, such as Open, High, Low, Close."""
    fields = {normalize_field_name(name) for name in names}
    if fields.isdisjoint(CLOSE_FIELDS):
        return False
    has_daily_range = (
        len(fields & OPEN_HIGH_LOW_FIELDS) >= 3
        and len(fields & QUOTE_FIELDS) / len(fields) >= _MIN_QUOTE_FIELD_PROPORTION
    )
    has_close_or_volume = any("clos" in field or "vol" in field for field in fields)
    has_only_quote_fields = len(fields) > 1 and fields <= QUOTE_FIELDS and "price" not in fields
    return has_daily_range or (has_only_quote_fields and has_close_or_volume)


def find_field_header_row(header_rows: list[list[str]]) -> int | None:
    """Return the index of the first of ``header_rows`` that names price fields, if any does.

    That row has a closing price, and most of its names are quote fields such as Open or Volume.
    """
    for index, names in enumerate(header_rows):
        fields = [normalize_field_name(name) for name in names if name]
        quote_field_count = sum(field in QUOTE_FIELDS for field in fields)
        if not set(fields).isdisjoint(CLOSE_FIELDS) and 2 * quote_field_count > len(fields):
            return index
    return None


def make_close_note(name: Hashable) -> Note:
    """Return a note that the prices came from the field ``name``, with a caveat if unadjusted."""
    is_adjusted = normalize_field_name(name) in _ADJUSTED_CLOSE_FIELDS
    caveat = "" if is_adjusted else "; there is no column of adjusted closes"
    return Note(f"Took the prices from {name!r}{caveat}.", NoteCode.INPUT_READ)
