"""The base class of a group of options, and the validation of one option with pydantic.

A group is a standard dataclass, so that pydantic is imported only for a non-default value.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from typing import Any, Self, Union, get_args, get_origin

lazy from pydantic import TypeAdapter, ValidationError

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice, require_count

_MAX_VALUE_LENGTH = 80  # In characters, in an error message.
# What an option's value must be, by pydantic's error type. Fields come from the error's context.
_REQUIREMENT_TEMPLATES = {
    "bool_type": "must be True or False",
    "int_type": "must be an integer",
    "float_type": "must be a number",
    "finite_number": "must be finite",
    "greater_than": "must be above {gt:g}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "must be below {lt:g}",
    "literal_error": "must be {expected}",
    "value_error": "{error}",
}


@dataclass(frozen=True)
class OptionSpec:
    """The declaration of one option: a keyword argument, a command-line flag and a config key.

    ``value_type`` is a type that pydantic can validate, and ``metavar`` stands for the flag's value
    in the ``help`` text.
    """

    name: str
    default: Any
    value_type: Any
    help: str
    metavar: str | None = None

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        """The pydantic validator of ``value_type``, built on first use."""
        return TypeAdapter(self.value_type)

    def build_json_schema(self) -> dict[str, Any]:
        """Return the JSON schema of the option's value in a config, described by its help text."""
        return self._adapter.json_schema() | {"description": self.help}

    def validate_value(self, value: object) -> Any:
        """Return ``value`` in canonical form, or raise an `InputError` that names the option."""
        try:
            return self._adapter.validate_python(value)
        except ValidationError as error:
            violation = error.errors()[0]
        context = violation.get("ctx", {})
        if isinstance(context.get("error"), InputError):
            raise context["error"]
        if violation["type"] == "literal_error" and isinstance(value, str):
            require_choice(f"value of {self.name}", value, self.build_json_schema()["enum"])
        elif violation["type"] == "less_than_equal":
            require_count(self.name, value, 0, context["le"])
        requirement = _REQUIREMENT_TEMPLATES.get(violation["type"], "is invalid").format(**context)
        message = f"{self.name} {requirement}, got {_format_value(value)}"
        raise InputError(message, ErrorCode.INVALID_OPTION)


def _format_value(value: object) -> str:
    """Return ``value`` for an error message: an array's type and shape, or a truncated repr."""
    if shape := getattr(value, "shape", None):
        return f"{type(value).__name__} of shape {shape}"
    text = repr(value)
    return text if len(text) <= _MAX_VALUE_LENGTH else f"{text[: _MAX_VALUE_LENGTH - 1]}…"


def declare_option(default: object, help: str, metavar: str | None = None) -> Any:
    """Return a field of an `OptionGroup`, with its ``default``, ``help`` text and ``metavar``."""
    return field(default=default, metadata={"help": help, "metavar": metavar})


def copy_option(group: type[OptionGroup], name: str) -> Any:
    """Return a field with the default, help and metavar of the option ``name`` of ``group``."""
    option = group.get_option_specs()[name]
    return declare_option(option.default, option.help, option.metavar)


@dataclass(frozen=True)
class OptionGroup:
    """The options of one processing step, validated on construction. None selects the default."""

    def __post_init__(self) -> None:
        """Validate each non-default value, and replace it by its canonical form."""
        options = self.get_option_specs()
        for name, value in vars(self).items():
            option = options[name]
            if value is option.default:
                continue
            # Equal floats from two modules are distinct objects.
            if not (type(value) is type(option.default) is float and value == option.default):
                canonical_value = option.default if value is None else option.validate_value(value)
                object.__setattr__(self, name, canonical_value)

    @classmethod
    @cache
    def get_option_specs(cls) -> Mapping[str, OptionSpec]:
        """Return the declarations of the group's options, by name."""
        return {
            option.name: OptionSpec(
                option.name, option.default, _strip_optional(option.type), **option.metadata
            )
            for option in fields(cls)
        }

    @classmethod
    def select_settings(cls, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Return the entries of ``settings`` that are options of this group."""
        return {name: settings[name] for name in cls.get_option_specs() if name in settings}

    @classmethod
    def from_mixed_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Create the group from ``settings``, ignoring the entries that are not its options."""
        return cls(**cls.select_settings(settings))

    @classmethod
    def from_settings(cls, settings: Mapping[str, Any]) -> Self:
        """Create the group from ``settings``. Raise `InputError` for an unknown key."""
        for name in settings:
            require_choice("option", name, cls.get_option_specs())
        return cls(**settings)

    def get_non_default_options(self) -> dict[str, Any]:
        """Return the values that differ from their defaults, by option name."""
        options = self.get_option_specs()
        return {name: value for name, value in vars(self).items() if value != options[name].default}


def _strip_optional(annotation: object) -> object:
    """Return ``T`` for the ``annotation`` ``T | None``, and any other annotation unchanged."""
    return get_args(annotation)[0] if get_origin(annotation) is Union else annotation
