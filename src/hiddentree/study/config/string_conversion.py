"""Conversion of a config's strings to the types that the schema expects.

Snakemake passes every nested value of ``--config`` as a string.
"""

import json
from contextlib import suppress
from typing import Any

import jsonschema

_NULL_SPELLINGS = ("null", "~")
_BOOLEAN_SPELLINGS = {"yes": True, "on": True, "no": False, "off": False}  # YAML 1.1.


def convert_strings(value: Any, schema: dict[str, Any]) -> Any:
    """Return ``value`` with each nested string parsed as a number, boolean or null if possible.

    A string is not parsed as a number or boolean if it satisfies the type or choices in ``schema``.
    Only the values of a mapping are parsed as null.

    >>> schema = {"properties": {"seed": {"type": "integer"}, "title": {"type": "string"}}}
    >>> convert_strings({"seed": "7", "title": "7"}, schema)
    {'seed': 7, 'title': '7'}
    """
    if isinstance(value, dict):
        return {
            key: None
            if item in _NULL_SPELLINGS
            else convert_strings(item, _get_property_schema(schema, key))
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [convert_strings(item, schema.get("items", {})) for item in value]
    if not isinstance(value, str):
        return value
    is_constrained = schema.keys() & {"type", "enum", "anyOf"}
    if is_constrained and jsonschema.Draft202012Validator(schema).is_valid(value):
        return value
    if "boolean" in schema.get("type", "") and value.lower() in _BOOLEAN_SPELLINGS:
        return _BOOLEAN_SPELLINGS[value.lower()]
    with suppress(ValueError):
        # An unconstrained string may be a column name, so "007", which is not JSON, must remain.
        parsed_value = json.loads(value.lower() if is_constrained else value)
        if isinstance(parsed_value, int | float):
            return parsed_value
    with suppress(ValueError):
        if is_constrained or value.lstrip("-").startswith("."):
            return float(value)
    return value


def _get_property_schema(schema: dict[str, Any], key: str) -> dict[str, Any]:
    """Return the subschema of ``schema`` for the property ``key``, or an empty schema."""
    subschema = schema.get("properties", {}).get(key, schema.get("additionalProperties"))
    return subschema if isinstance(subschema, dict) else {}
