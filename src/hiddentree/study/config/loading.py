"""Loading and validation of a study's config, with one error message that names the faulty key."""

import copy
import datetime as dt
import json
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any

import jsonschema
import yaml

from hiddentree.dataset_settings import (
    collect_dataset_options,
    find_graph_option,
    validate_applicable_options,
)
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names, require_choice
from hiddentree.options import FitOptions, ReadOptions
from hiddentree.study.config.merging import (
    ENTRY_SECTIONS,
    Config,
    drop_shadowed_entries,
    get_section_entries,
    merge_configs,
    select_keys,
)
from hiddentree.study.config.string_conversion import convert_strings
from hiddentree.study.config.sweep import (
    UNSWEPT_OPTIONS,
    list_combinations,
    select_prerequisite_values,
)

_MAX_RANGE_LENGTH = 100_000
# These remove floating-point error, so that a range from 0 in steps of 0.1 includes exactly 0.3.
_RANGE_STOP_TOLERANCE = 1e-9
_RANGE_DECIMAL_COUNT = 10
_DAY_PATTERN = re.compile(r"\d{4}-\d\d-\d\d")
_FAST_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # It needs libyaml.


def load_config(layers: Sequence[Mapping[str, Any]], workflow_directory: Path) -> Config:
    """Return the validated config: the user's configs ``layers``, merged over the default.

    Later layers take precedence. The default config and the schema are in ``workflow_directory``.
    Unless a layer sets ``run``, the default ``run`` is updated for added and removed entries.
    """
    default_config = _read_default_config(workflow_directory)
    schema = load_config_schema(workflow_directory)
    user_configs: list[Config] = [
        convert_strings(layer, schema) for layer in _normalize_to_json_types(layers)
    ]
    base_config = reduce(drop_shadowed_entries, user_configs, default_config)
    config = reduce(merge_configs, [base_config, *user_configs], Config())
    _validate_against_schema(config, schema)
    for name, entry in get_section_entries(config, "datasets").items():
        if "sweep" in entry:
            _resolve_sweep(name, entry, schema["properties"]["datasets"]["additionalProperties"])
        if entry.get("plan") is True:
            entry["plan"] = {}  # The schema has the defaults of its keys.
        if find_graph_option(entry):
            entry.setdefault("copies", False)
    _fill_schema_defaults(config, schema)
    entry_names = _list_entry_names(config)
    _require_unique_names(entry_names)
    if not any("run" in user_config for user_config in user_configs):
        # The default run loses the entries that the user removed, and gains the new ones.
        default_names = set(_list_entry_names(default_config))
        removed_names = default_names.difference(entry_names)
        config["run"] = [name for name in config["run"] if name not in removed_names]
        config["run"] += [name for name in entry_names if name not in default_names]
    config["figures"]["format"] = expand_range(config["figures"]["format"])
    config["run"] = list(dict.fromkeys(config["run"]))
    for name in config["run"]:
        with prefix_errors_with_key("run"):
            require_choice("dataset or experiment", name, entry_names)
    for name, entry in config["datasets"].items():
        with prefix_errors_with_key(f"datasets.{name}"):
            validate_dataset_entry(entry)
    return config


def load_config_schema(workflow_directory: Path) -> Config:
    """Return the config's JSON schema in ``workflow_directory``, plus the options of ``learn``."""
    schema_path = workflow_directory / "workflow" / "schemas" / "config.schema.yaml"
    schema: Config = yaml.load(schema_path.read_bytes(), _FAST_YAML_LOADER)
    dataset_schemas = schema["properties"]["datasets"]["additionalProperties"]["properties"]
    for name, option in collect_dataset_options().items():
        dataset_schemas[name] = option.build_json_schema()
        dataset_schemas["sweep"]["properties"][name] = schema["$defs"]["swept_values"]
        if name in ("method", "directed"):
            dataset_schemas[name]["default"] = option.default
    experiment_schemas = schema["properties"]["experiments"]["additionalProperties"]["properties"]
    undirected_method = FitOptions.get_option_specs()["method"]
    experiment_schemas["methods"]["items"] = undirected_method.build_json_schema()
    return schema


@contextmanager
def prefix_errors_with_key(key: str) -> Iterator[None]:
    """Add the config ``key`` to the message of any `InputError` that the block raises."""
    try:
        yield
    except InputError as error:
        raise InputError(f"config key {key}: {error}", error.code) from None


def expand_range(values: Any) -> list[Any]:
    """Return the distinct values of ``values``, which is a scalar, a list or a range.

    A range has a ``start``, an inclusive ``stop``, and either an arithmetic ``step`` or the
    ``count`` of a geometric sequence, which is rounded to integers. An invalid range, or one longer
    than `_MAX_RANGE_LENGTH`, raises `InputError`.

    >>> expand_range({"start": 0, "stop": 0.3, "step": 0.1})
    [0.0, 0.1, 0.2, 0.3]
    >>> expand_range({"start": 10, "stop": 1000, "count": 3})
    [10, 100, 1000]
    """
    if not isinstance(values, dict):
        return list(dict.fromkeys(values if isinstance(values, list) else [values]))
    start, stop = values["start"], values["stop"]
    if stop < start or ("step" in values) == ("count" in values):
        raise InputError(
            f"a range needs start <= stop, and either a step or a count, got {values}",
            ErrorCode.INVALID_OPTION,
        )
    length = values.get("count") or int((stop - start) / values["step"] + _RANGE_STOP_TOLERANCE) + 1
    if length > _MAX_RANGE_LENGTH:
        raise InputError(
            f"the range has {length:,} values, which exceeds the limit of {_MAX_RANGE_LENGTH:,}",
            ErrorCode.LIMIT_EXCEEDED,
        )
    indices = range(length)
    if "step" in values:
        return [round(start + index * values["step"], _RANGE_DECIMAL_COUNT) for index in indices]
    return sorted({round(start * (stop / start) ** (index / (length - 1))) for index in indices})


def _read_default_config(workflow_directory: Path) -> Config:
    """Read ``config/config.yaml`` in ``workflow_directory``; raise `InputError` on invalid YAML.

    A dataset's path that exists in ``workflow_directory``, outside ``results/``, is made relative
    to the working directory.
    """
    config_path = workflow_directory / "config" / "config.yaml"
    try:
        config: Config = _normalize_to_json_types(yaml.safe_load(config_path.read_bytes()) or {})
    except yaml.YAMLError as error:
        raise InputError(
            f"{config_path} is not valid YAML: {' '.join(str(error).split())}",
            ErrorCode.UNREADABLE_FILE,
        ) from None
    for entry in get_section_entries(config, "datasets").values():
        for key in ("path", "truth", "labels"):
            path = entry.get(key)
            if (
                isinstance(path, str)
                and (workflow_directory / path).exists()
                and not path.startswith("results/")
            ):
                entry[key] = os.path.relpath(workflow_directory / path)
    return config


def _normalize_to_json_types(config: Any) -> Any:
    """Return a deep copy of ``config`` in which YAML's dates and numeric keys are strings."""

    def format_value(value: object) -> str:
        return value.isoformat() if isinstance(value, dt.date) else str(value)

    return json.loads(json.dumps(config, default=format_value))


def _list_entry_names(config: Config) -> list[str]:
    """List the names of the datasets, experiments and directed experiments in ``config``."""
    return [name for section in ENTRY_SECTIONS for name in get_section_entries(config, section)]


def _require_unique_names(names: Sequence[str]) -> None:
    """Raise `InputError` if two ``names`` are equal ignoring case.

    Their output files would collide on a case-insensitive file system.
    """
    name_counts = Counter(name.lower() for name in names)
    if duplicate_names := {name for name in names if name_counts[name.lower()] > 1}:
        raise InputError(
            f"config: the name {format_names(sorted(duplicate_names))} is used more than once",
            ErrorCode.INVALID_OPTION,
        )


def _resolve_sweep(name: str, entry: Config, entry_schema: Config) -> None:
    """Convert and validate each value of the ``sweep`` of ``entry``, the dataset ``name``.

    A value follows the rules of its key in ``entry_schema``. The entry gains the swept options that
    its own fit needs and lacks.
    """
    with prefix_errors_with_key(f"datasets.{name}.sweep"):
        list_combinations(entry["sweep"])  # It refuses too many values, before each is validated.
    for option, values in entry["sweep"].items():
        key_parts = "datasets", name, "sweep", option
        if option in UNSWEPT_OPTIONS:
            with prefix_errors_with_key(".".join(key_parts)):
                raise InputError(
                    f"{option} cannot be swept: write a dataset for each value",
                    ErrorCode.INVALID_OPTION,
                )
        values[:] = [convert_strings({option: value}, entry_schema)[option] for value in values]
        for value in values:
            if value is not None:
                _validate_against_schema(value, entry_schema["properties"][option], key_parts)
    entry |= select_prerequisite_values(entry["sweep"]) | entry


def _validate_against_schema(config: Config, schema: Config, key_parts: Sequence[str] = ()) -> None:
    """Raise `InputError` if ``config``, the value at ``key_parts``, violates the JSON ``schema``.

    Only one violation is reported, and an unknown key takes precedence.
    """
    errors = list(jsonschema.Draft202012Validator(schema).iter_errors(config))
    if not errors:
        return
    error = min(errors, key=lambda error: error.validator != "additionalProperties")
    key = ".".join(part for part in (*key_parts, *error.absolute_path) if isinstance(part, str))
    subschema: Any = error.schema
    if error.validator == "additionalProperties":
        unknown_key = next(name for name in error.instance if name not in subschema["properties"])
        with prefix_errors_with_key(f"{key}.{unknown_key}".lstrip(".")):
            require_choice("key", unknown_key, subschema["properties"])
    if "propertyNames" in error.absolute_schema_path:
        message = f"the name {error.instance!r} may contain only letters, digits, and inner - and _"
    elif isinstance(error.instance, bool) and "string" in subschema.get("type", ""):
        message = "YAML reads yes, no, on, off, true and false as booleans: quote them"
    else:
        message = f"{error.message}. {subschema.get('description', '')}".strip()
    with prefix_errors_with_key(key):
        raise InputError(message, ErrorCode.INVALID_OPTION)


def _fill_schema_defaults(config: object, schema: Config) -> None:
    """Set each missing key of ``config`` that has a default in ``schema``, recursively."""
    if not isinstance(config, dict):
        return
    for key, subschema in schema.get("properties", {}).items():
        if "default" in subschema:
            config.setdefault(key, copy.deepcopy(subschema["default"]))
        _fill_schema_defaults(config.get(key), subschema)
    if isinstance(schema.get("additionalProperties"), dict):
        for entry in config.values():
            _fill_schema_defaults(entry, schema["additionalProperties"])


def validate_dataset_entry(entry: Config) -> None:
    """Raise `InputError` if the dataset ``entry`` has conflicting keys or dates, or no source."""
    validate_applicable_options(entry)
    if ("path" in entry) == ("tickers" in entry):
        code = ErrorCode.CONFLICTING_OPTIONS if "path" in entry else ErrorCode.INVALID_OPTION
        raise InputError("specify either path or tickers", code)
    if not entry.keys() & {"start", "end"}:
        return
    options = ReadOptions.from_settings(select_keys(entry, "start", "end"))
    for key, bound in ("start", options.start), ("end", options.end):
        if "tickers" in entry and bound is not None and not _DAY_PATTERN.fullmatch(str(bound)):
            raise InputError(
                f"with tickers, {key} must be a day such as 2015-01-31, got {bound!r}",
                ErrorCode.INVALID_OPTION,
            )
