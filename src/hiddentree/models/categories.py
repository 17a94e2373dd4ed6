"""Conversion between a discrete column's values and its codes, the indices of its categories."""

import warnings
from collections.abc import Hashable, Sequence
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from hiddentree.errors import UnknownLevelWarning
from hiddentree.graph import FloatArray, NumericArray
lazy from hiddentree.data.inference.numerals import normalize_category_label

CodeArray = NDArray[np.int16]  # Category indices, with -1 for a missing value.
# The values of a column of a DataFrame.
type ColumnValues = NDArray[Any] | pd.api.extensions.ExtensionArray


def encode_categories(
    values: NumericArray, labels: list[Any] | None, categories: Sequence[Any], column_name: Hashable
) -> CodeArray:
    """Return the index in ``categories`` of each of ``values``; -1 if it is missing or unknown.

    If ``labels`` is not None, ``values`` are indices into it. The first unknown value causes an
    `UnknownLevelWarning` that names ``column_name``.
    """
    if labels is None:
        codes = np.full(len(values), -1, np.int16)
        for code, category in enumerate(categories):
            codes += (values == category) * np.int16(code + 1)  # Faster than a masked assignment.
    else:
        codes = _match_labels_to_categories(labels, categories).take(values)
    if codes.min(initial=0) < 0:
        is_observed = ~np.isnan(values) if labels is None else values >= 0
        for value in values[(codes < 0) & is_observed][:1].tolist():
            category = value if labels is None else labels[value]
            warnings.warn(UnknownLevelWarning(column_name, category, categories), stacklevel=2)
    return codes


def _match_labels_to_categories(labels: list[Any], categories: Sequence[Any]) -> CodeArray:
    """Return the index in ``categories`` of each of ``labels``, or -1 if none matches.

    A label matches exactly or, if that is unambiguous, after normalization and ignoring case. If
    the categories are 0 and 1, or false and true, both spellings match. The last label denotes a
    missing value, and maps to -1.
    """
    code_by_label = {str(category): code for code, category in enumerate(categories)}
    code_by_normalized_label: dict[str, int] = {}
    for label, code in code_by_label.items():
        normalized_label = normalize_category_label(label).lower()
        is_ambiguous = normalized_label in code_by_normalized_label
        code_by_normalized_label[normalized_label] = -1 if is_ambiguous else code
    if set(categories) == {0, 1} or set(code_by_normalized_label) == {"false", "true"}:
        code_by_normalized_label |= {"false": 0, "true": 1, "0": 0, "1": 1}
    codes = []
    for label in labels[:-1]:
        fallback_code = code_by_normalized_label.get(normalize_category_label(label).lower(), -1)
        codes.append(code_by_label.get(label, fallback_code))
    return np.array([*codes, -1], np.int16)


def decode_categories(categories: Sequence[Any], codes: NumericArray) -> ColumnValues:
    """Return the element of ``categories`` at each of ``codes``."""
    if has_numeric_categories(categories):
        return np.array(categories).take(codes)
    # pandas infers the dtype of the categories much faster than that of all rows.
    return pd.Series(np.array(categories, object)).array.take(codes)


def has_numeric_categories(categories: Sequence[object]) -> bool:
    """Return whether all ``categories`` are numbers."""
    return all(isinstance(category, Real) for category in categories)


def to_numeric_values(categories: Sequence[object]) -> FloatArray:
    """Return ``categories`` as floats if all are numbers, and otherwise their indices."""
    numbers = categories if has_numeric_categories(categories) else range(len(categories))
    return np.array(numbers, np.float64)


def collect_category_labels(
    node_names: Sequence[Hashable], node_categories: Sequence[Sequence[object]]
) -> dict[str, set[str]]:
    """Return the label set of each node with non-numeric categories, keyed by ``node_names``."""
    return {
        str(name): set(map(str, categories))
        for name, categories in zip(node_names, node_categories, strict=True)
        if not has_numeric_categories(categories)
    }
