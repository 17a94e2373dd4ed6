"""Validation of a saved model's entries. Each function raises ValueError if one is invalid.

A ``key`` is the entry's dotted path in the saved tree, such as ``model.margins.0``. The loader
converts the error to an `InputError` that names the file.
"""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hiddentree.graph import FloatArray

_PROBABILITY_SUM_TOLERANCE = 1e-6
_MAX_CATEGORY_MAGNITUDE = 2.0**1000  # A JSON integer can be too large to convert to a float.


def require_condition(condition: object, message: str) -> None:
    """Raise ValueError with ``message`` if ``condition`` is false."""
    if not condition:
        raise ValueError(message)


def require_length(entries: Sized, expected_length: int, key: str, unit: str) -> None:
    """Raise ValueError unless there are ``expected_length`` ``entries``, one per ``unit``."""
    if len(entries) != expected_length:
        raise ValueError(
            f"{key} has {len(entries)} entries, expected {expected_length} (one per {unit})"
        )


def parse_finite_array(values: ArrayLike, shape: tuple[int, ...], key: str) -> FloatArray:
    """Convert ``values`` to an array, which must be finite and have the given ``shape``."""
    try:
        array = np.array(values, np.float64)
    except ValueError:
        raise ValueError(f"{key} is not a numeric array, expected shape {shape}") from None
    if array.shape != shape:
        raise ValueError(f"{key} has shape {array.shape}, expected {shape}")
    if not np.isfinite(array).all():
        raise ValueError(f"{key} has NaN or infinity, expected finite numbers")
    return array


def parse_positive_array(values: ArrayLike, shape: tuple[int, ...], key: str) -> FloatArray:
    """Convert ``values`` to an array, which must be positive and have the given ``shape``."""
    array = parse_finite_array(values, shape, key)
    if not (array > 0).all():
        raise ValueError(f"{key} has the entry {array.min():g}, expected positive numbers")
    return array


def parse_probabilities(values: ArrayLike, shape: tuple[int, ...], key: str) -> FloatArray:
    """Convert ``values`` to an array of ``shape``, which must be positive and sum to 1."""
    probabilities = parse_positive_array(values, shape, key)
    if abs(probabilities.sum() - 1) >= _PROBABILITY_SUM_TOLERANCE:
        raise ValueError(f"{key} sums to {probabilities.sum():.7g}, expected 1")
    return probabilities


def parse_categories(values: Iterable[Any], key: str) -> list[Any]:
    """Return ``values`` as a list, which must hold distinct strings or finite numbers."""
    categories = list(values)
    if not all(
        isinstance(category, str) or abs(category) < _MAX_CATEGORY_MAGNITUDE
        for category in categories
    ):
        raise ValueError(f"{key} has a number out of range, expected strings or finite numbers")
    if len(set(categories)) != len(categories):
        raise ValueError(f"{key} has a duplicate, expected distinct categories")
    return categories
