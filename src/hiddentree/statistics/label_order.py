"""The order of category labels, as far as their text determines it."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names
from hiddentree.noise.specification import ColumnCategories

MAX_LISTED_COLUMN_COUNT = 8  # The most column names that a note lists.

_NUMERIC_RANGE_PATTERN = re.compile(
    r"(?P<comparison>[<>≤≥]?)[=(\[ ]*[$€£]?(?P<number>-?\d[\d,]*\.?\d*)(?P<suffix>.*)"
)
_COMPARISON_RANKS = {"<": -1, "≤": -1, "": 0, "≥": 1, ">": 1}  # They order ranges of one bound.
_LOW_LABEL_PATTERN = re.compile(
    r"(?i)\b(low(er)?|no[tn]?|none|never|poor|bad|little|small|less|below|under|short|young)\b"
)
_HIGH_LABEL_PATTERN = re.compile(
    r"(?i)\b(high(er)?|yes|always|often|good|excellent|much|large|agree|satisfied|more|above|over)\b"
)
_NEGATION_PREFIX_PATTERN = re.compile(r"(?i)\b(?:dis|un|non)(\w+)")


def sort_numeric_range_labels(labels: Sequence[str]) -> list[str] | None:
    """Sort ``labels`` by their leading numbers, or return None unless they are distinct ranges.

    >>> sort_numeric_range_labels(["10-19", "20+", "<10"])
    ['<10', '10-19', '20+']
    >>> sort_numeric_range_labels(["250.1", "250.10", "9"]) is None
    True
    """
    matches = [match for label in labels if (match := _NUMERIC_RANGE_PATTERN.fullmatch(label))]
    has_range = any(match["comparison"] or match["suffix"] for match in matches)
    if len(matches) < len(labels) or not has_range:
        return None
    keys = [
        (float(match["number"].replace(",", "")), _COMPARISON_RANKS[match["comparison"]])
        for match in matches
    ]
    if len(set(keys)) < len(keys):
        return None
    return [label for _, label in sorted(zip(keys, labels, strict=True))]


def get_polarity(label: str, labels: Sequence[str]) -> int:
    """Return -1 if ``label`` has a low or negated word, else 1 if it has a high word, else 0.

    The words are those of `_LOW_LABEL_PATTERN` and `_HIGH_LABEL_PATTERN`. A prefix such as "un"
    negates only a word that occurs in ``labels``, the column's categories.

    >>> get_polarity("unhappy", ["happy", "unhappy"]), get_polarity("disease", ["control"])
    (-1, 0)
    """
    vocabulary = re.findall(r"\w+", " ".join(labels).lower())
    is_negated = any(stem.lower() in vocabulary for stem in _NEGATION_PREFIX_PATTERN.findall(label))
    if is_negated or _LOW_LABEL_PATTERN.search(label):
        return -1
    return 1 if _HIGH_LABEL_PATTERN.search(label) else 0


def sort_binary_categories(categories: list[Any]) -> list[Any]:
    """Sort two text labels from low to high, by their numbers or else by `get_polarity`.

    Any other list of ``categories`` is returned unchanged.

    >>> sort_binary_categories(["65+", "<65"]), sort_binary_categories(["high", "low"])
    (['<65', '65+'], ['low', 'high'])
    """
    if len(categories) != 2 or not all(isinstance(category, str) for category in categories):
        return categories
    return sort_numeric_range_labels(categories) or sorted(
        categories, key=lambda label: get_polarity(label, categories)
    )


def describe_high_categories(
    column_names: Sequence[Hashable], categories: ColumnCategories
) -> list[Note]:
    """Return one note that names each binary text column's high label, or [] if there is none.

    The signs of such a column's edges depend on which label is high.
    """
    names_by_label = defaultdict(list)
    for name, labels in zip(column_names, categories, strict=True):
        if labels and len(labels) == 2 and isinstance(labels[1], str):
            names_by_label[labels[1]].append(name)
    if not names_by_label:
        return []
    listing = "; ".join(
        f"{label!r} in {format_names(names, MAX_LISTED_COLUMN_COUNT)}"
        for label, names in names_by_label.items()
    )
    text = (
        f"Of two labels, the high one is {listing}. To set an order, list them in the option kinds."
    )
    return [Note(text, NoteCode.FIT_DESCRIPTION)]
