"""The provenance of a result: the library version and the options that produced it."""

from collections.abc import Iterable, Mapping
from typing import Any

from hiddentree.version import __version__

_PER_ROW_OPTIONS = ("weights", "counts")


def record_provenance(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the library version and ``options``, as values that JSON can store.

    An array of ``weights`` or ``counts`` is row-level data, so only its length is recorded.

    >>> record_provenance({"noise": {7: 0.1}, "method": max, "weights": [3, 5]})["options"]
    {'noise': {'7': 0.1}, 'method': 'builtins:max', 'weights': '<array of 2 values>'}
    """
    array_placeholders = {
        name: f"<array of {len(options[name])} values>"
        for name in _PER_ROW_OPTIONS
        if not isinstance(options.get(name), str | int | None)
    }
    return {"version": __version__, "options": _convert_to_json({**options, **array_placeholders})}


def is_array_placeholder(name: str, value: object) -> bool:
    """Return whether the recorded ``value`` of the option ``name`` stands for an array."""
    return name in _PER_ROW_OPTIONS and str(value).startswith("<array of ")


def _convert_to_json(value: Any) -> Any:
    """Return ``value`` in JSON types, recursively.

    A callable becomes "module:name", and any other unsupported object its string.
    """
    if value is None or type(value) in (str, int, float, bool):
        return value
    if hasattr(value, "items") and not hasattr(value, "columns"):  # A mapping or a Series.
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if hasattr(value, "to_numpy"):
        return _convert_to_json(value.to_numpy())
    if hasattr(value, "tolist"):
        return _convert_to_json(value.tolist())
    if callable(value):
        function = value if hasattr(value, "__qualname__") else type(value)
        return f"{function.__module__}:{function.__qualname__}"
    if isinstance(value, Iterable) and not isinstance(value, str):
        return [_convert_to_json(item) for item in value]
    return str(value)
