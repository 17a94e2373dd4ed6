"""The pydantic types of option values, which give each option its validation and JSON schema.

A ``type`` alias is evaluated on first use, so importing this module does not import pydantic.
A validator raises either `InputError`, or a ValueError whose text follows the option's name.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from numbers import Integral, Real
from typing import Annotated, Any, Literal

lazy from pydantic import BeforeValidator, Field, PlainValidator, Strict, WithJsonSchema

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice, require_count

COLUMN_KINDS = ("binary", "ordinal", "continuous", "nominal")
MAX_STATE_COUNT = 128
_MAX_RESAMPLE_COUNT = 100_000
_MIN_PERIOD = 2  # In time steps: the Nyquist limit.

# YAML parses a name such as 7 as a number.
_NAME_SCHEMA = {"type": ["string", "number"]}
_NAME_LIST_SCHEMA = {"type": "array", "items": _NAME_SCHEMA}
_POSITIVE_SCHEMA = {"type": "number", "exclusiveMinimum": 0}
_CATEGORY_LIST_SCHEMA = {"type": "array", "items": {"type": ["string", "number", "boolean"]}}

type Boolean = Annotated[bool, Strict(), BeforeValidator(_convert_boolean)]
type NonNegativeInteger = Annotated[int, Field(strict=True, ge=0), BeforeValidator(_convert_number)]
type PositiveInteger = Annotated[int, Field(strict=True, ge=1), BeforeValidator(_convert_number)]
type ResampleCount = Annotated[
    int, Field(strict=True, ge=0, le=_MAX_RESAMPLE_COUNT), BeforeValidator(_convert_number)
]
type PermutationCount = Annotated[
    int, Field(strict=True, ge=1, le=_MAX_RESAMPLE_COUNT), BeforeValidator(_convert_number)
]
type PositiveNumber = Annotated[
    float, Field(strict=True, gt=0, allow_inf_nan=False), BeforeValidator(_convert_number)
]
type SignificanceLevel = Annotated[
    float, Field(strict=True, gt=0, lt=1), BeforeValidator(_convert_number)
]
type RowNumber = Annotated[  # Counted from 1. True is the first row, and 0 or False is no row.
    NonNegativeInteger,
    BeforeValidator(lambda value: int(value) if isinstance(value, bool) else value),
    WithJsonSchema({"type": ["integer", "boolean"], "minimum": 0}),
]
type StateCount = Annotated[
    int | str,
    PlainValidator(_validate_state_count),
    WithJsonSchema(
        {
            "type": ["integer", "string"],
            "minimum": 2,
            "maximum": MAX_STATE_COUNT,
            "pattern": "^auto$",
        }
    ),
]
type FactorCount = Annotated[
    int | str,
    PlainValidator(_validate_factor_count),
    WithJsonSchema({"type": ["integer", "string"], "minimum": 0, "pattern": "^auto$"}),
]
type TimeBound = Annotated[
    str | float, PlainValidator(_validate_time_bound), WithJsonSchema(_NAME_SCHEMA)
]
type SheetName = Annotated[str, PlainValidator(str), WithJsonSchema(_NAME_SCHEMA)]
type Encoding = Annotated[str, PlainValidator(_validate_encoding, json_schema_input_type=str)]
type StringList = Annotated[
    tuple[str, ...], PlainValidator(to_unique_strings), WithJsonSchema(_NAME_LIST_SCHEMA)
]
type ColumnName = Annotated[
    Any, PlainValidator(_validate_column_name), WithJsonSchema(_NAME_SCHEMA)
]
type ColumnList = Annotated[
    tuple[Any, ...], PlainValidator(_to_unique_values), WithJsonSchema(_NAME_LIST_SCHEMA)
]
type ColumnOrList = Annotated[  # A config may give a single column without a list.
    ColumnList, WithJsonSchema(_NAME_LIST_SCHEMA | {"type": ["string", "number", "array"]})
]
type ColumnOrArray = Annotated[
    Any, PlainValidator(_validate_column_or_array), WithJsonSchema({"type": ["string", "integer"]})
]
type ColumnKinds = Annotated[
    Any,
    PlainValidator(_validate_column_kinds),
    WithJsonSchema(
        {
            "type": "object",
            "additionalProperties": {
                "anyOf": [{"enum": list(COLUMN_KINDS)}, _CATEGORY_LIST_SCHEMA]
            },
        }
    ),
]
type EdgeList = Annotated[
    Any,
    PlainValidator(_validate_edge_list),
    WithJsonSchema({"type": "array", "items": _NAME_LIST_SCHEMA | {"minItems": 2, "maxItems": 2}}),
]
type Periods = Annotated[
    Any,
    PlainValidator(_validate_periods),
    WithJsonSchema({"type": ["number", "array", "string"], "items": {"type": "number"}}),
]

# These two depend on the table's columns, so `hiddentree.noise` validates them.
type NoiseSetting = Annotated[
    Any, WithJsonSchema({"type": ["number", "array", "object", "string"], "pattern": "^estimate$"})
]
type EpsilonSetting = Annotated[
    Any,
    WithJsonSchema(
        _POSITIVE_SCHEMA | {"type": ["number", "object"], "additionalProperties": _POSITIVE_SCHEMA}
    ),
]


@dataclass(frozen=True)
class OneOf:
    """Metadata for `Annotated` that restricts a string to ``choices``.

    Unlike `Literal`, it lets callers pass a ``str`` that has not been validated yet.
    """

    choices: tuple[str, ...]

    def __get_pydantic_core_schema__(self, _source: object, handler: Callable[[Any], Any]) -> Any:
        return handler(Literal[self.choices])


def make_method_validator(builtin_names: Sequence[str]) -> PlainValidator:
    """Return a validator that accepts ``builtin_names``, a callable, or "module:function"."""

    def validate_method(value: object) -> object:
        """Return ``value`` if it is a built-in name, a callable, or "module:function"."""
        if not (callable(value) or ":" in str(value)):
            require_choice("method", value, builtin_names)
        return value

    pattern = rf"^({'|'.join(builtin_names)}|[\w.]+:[\w.]+)$"
    return PlainValidator(
        validate_method, json_schema_input_type=Annotated[str, Field(pattern=pattern)]
    )


def to_unique_strings(values: object) -> tuple[str, ...]:
    """Return one value or an iterable of ``values`` as distinct, stripped strings, in order.

    >>> to_unique_strings(-99), to_unique_strings("KO"), to_unique_strings(["KO", 7, "KO"])
    (('-99',), ('KO',), ('KO', '7'))
    """
    return tuple(dict.fromkeys(str(value).strip() for value in _to_iterable(values)))


def _to_unique_values(values: object) -> tuple[Hashable, ...]:
    """Return one value or an iterable of ``values`` as a tuple without duplicates, in order."""
    return tuple(dict.fromkeys(_to_iterable(values)))


def _to_iterable(values: object) -> Iterable[Any]:
    """Return ``values``, wrapped in a list if it is a string or is not iterable."""
    return values if isinstance(values, Iterable) and not isinstance(values, str) else [values]


def _convert_boolean(value: object) -> object:
    """Convert 0, 1 or a NumPy boolean to bool, and return any other ``value`` unchanged."""
    with suppress(ValueError):  # An array has no truth value.
        if value in (True, False):
            return bool(value)
    return value


def _convert_number(value: object) -> object:
    """Convert a real ``value``, such as a NumPy scalar, to int or float; any other to None."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return None  # Strict validation then reports the type that the option takes.
    return int(value) if isinstance(value, Integral) else float(value)


def _validate_state_count(value: object) -> object:
    """Return ``value`` as "auto" or a number of hidden states."""
    return _validate_count_or_auto("states", value, 2, MAX_STATE_COUNT)


def _validate_factor_count(value: object) -> object:
    """Return ``value`` as "auto" or a number of factors. The fit checks it against the columns."""
    return _validate_count_or_auto("factor_count", value, 0)


def _validate_count_or_auto(name: str, value: object, *bounds: int) -> object:
    """Return ``value``, the option ``name``, as "auto" or an integer within ``bounds``.

    A string of digits is parsed.
    """
    if isinstance(value, str) and not value.isdecimal():
        if value != "auto":
            raise ValueError("must be an integer or 'auto'")
        return value
    count = int(value) if isinstance(value, str) else value
    require_count(name, count, *bounds)
    return _convert_number(count)


def _validate_encoding(value: str) -> str:
    """Return ``value``, or raise `InputError` if it is not one of Python's text encodings."""
    try:
        "".encode(value)
    except LookupError, TypeError, ValueError:
        raise InputError(f"unknown encoding {value!r}", ErrorCode.INVALID_OPTION) from None
    return value


def _validate_time_bound(value: object) -> str | float:
    """Return ``value`` as a finite number, or as an ISO date with any time of day.

    The dates have one format, so their text sorts in time order.
    """
    text = str(value)
    with suppress(ValueError):
        if math.isfinite(number := float(text)):
            return int(number) if number.is_integer() else number
    with suppress(ValueError):
        if (time := datetime.fromisoformat(text)).tzinfo is None:
            return str(time).removesuffix(" 00:00:00")
    raise ValueError(
        "must be a date such as 2015-01-31 or 2015-01-31 09:30, in the table's local time and "
        "without a time zone, or a number"
    )


def _validate_column_name(value: object) -> object:
    """Return ``value``, as a built-in type. Raise ValueError unless it is a string or a number."""
    if isinstance(value, str):
        return str(value)
    if (number := _convert_number(value)) is None:
        advice = " (pass the name, not the values)" if getattr(value, "shape", ()) else ""
        raise ValueError(f"must be the name of one column{advice}")
    return number


def _validate_column_or_array(value: object) -> object:
    """Return ``value``, or raise ValueError if it is neither a column name nor an array."""
    if not isinstance(value, str | int) and not hasattr(value, "__len__"):
        raise ValueError("must be a column name or an array")
    return value


def _validate_column_kinds(value: object) -> dict[Hashable, str | list[object]]:
    """Return a dict from each column to one of `COLUMN_KINDS`, or to its ordered categories."""
    if not hasattr(value, "items"):
        raise ValueError("must map each column to its kind or its ordered categories")
    kind_by_column = {}
    for column, kind in value.items():
        if isinstance(kind, str) or not isinstance(kind, Iterable):
            require_choice("kind", kind, COLUMN_KINDS)
        kind_by_column[column] = kind if isinstance(kind, str) else list(kind)
    return kind_by_column


def _validate_edge_list(value: object) -> tuple[object, ...]:
    """Return the iterable ``value`` as a tuple. Its pairs are checked against the table later."""
    if not isinstance(value, Iterable):
        raise ValueError("must list pairs of columns")
    return tuple(value)


def _validate_periods(value: object) -> str | tuple[float, ...]:
    """Return "auto", "none", or the seasonal periods in ``value``, in time steps."""
    texts = to_unique_strings(value)
    if texts in (("auto",), ("none",), ()):
        return texts[0] if texts else "none"
    with suppress(ValueError):
        periods = tuple(map(float, texts))
        if all(_MIN_PERIOD <= period < math.inf for period in periods):
            return periods
    raise ValueError(f"must be periods of at least {_MIN_PERIOD} steps, 'auto' or 'none'")
