"""The refusal of options that give one column two incompatible roles."""

from collections.abc import Hashable
from itertools import chain, product
from typing import Any

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.options import FitOptions, ReadOptions

_VARIABLE_OPTIONS = ("given", "required", "forbidden", "kinds", "noise", "epsilon")
# Each key is an option whose columns are unavailable to the options that it maps to.
_EXCLUDED_OPTIONS_BY_OPTION = {
    "exclude_columns": (*_VARIABLE_OPTIONS, "weights", "counts"),
    "time_column": (*_VARIABLE_OPTIONS, "weights", "counts"),
    "cluster_column": ("required", "forbidden", "noise", "epsilon"),  # The reader refuses the rest.
    "weights": _VARIABLE_OPTIONS,
    "counts": _VARIABLE_OPTIONS,
    "given": ("required", "forbidden"),
}


def validate_column_roles(read_options: ReadOptions, options: FitOptions) -> None:
    """Raise `InputError`, naming both, if one option removes a column that another one needs."""
    settings = vars(read_options) | vars(options)
    for option, excluded_options in _EXCLUDED_OPTIONS_BY_OPTION.items():
        names = _get_named_columns(option, settings[option])
        for name, other_option in product(names, excluded_options):
            if name in _get_named_columns(other_option, settings[other_option]):
                raise InputError(
                    f"column {name!r} is in {option}, so it cannot also be named in "
                    f"{other_option}: omit it from one of them",
                    ErrorCode.CONFLICTING_OPTIONS,
                )


def _get_named_columns(option: str, value: Any) -> list[Hashable]:
    """Return the names of the columns in the ``value`` of ``option``."""
    if option in ("required", "forbidden"):
        return list(chain.from_iterable(edge for edge in value if isinstance(edge, tuple | list)))
    if option in ("kinds", "noise", "epsilon"):
        is_by_column = hasattr(value, "keys") and not hasattr(value, "columns")
        return list(value.keys()) if is_by_column else []
    if option in ("weights", "counts", "cluster_column"):
        return [value] if isinstance(value, str | int) else []
    return list(value)
