"""The rules by which one config overrides another."""

from collections.abc import Mapping, Sequence
from typing import Any

from hiddentree.dataset_settings import find_graph_option

Config = dict[str, Any]
# Mutually exclusive sets of keys. An override that uses one set drops the keys of the others.
type _KeyAlternatives = Sequence[set[str]]

ENTRY_SECTIONS = ("datasets", "experiments", "directed")
_DATA_SOURCE_KEYS = {"path", "tickers", "edges"}
_EXCLUSIVE_ENTRY_KEYS = (
    [{"noise"}, {"flip"}, {"epsilon"}, {"matrix"}],
    [{"edges"}, {"shape", "nodes", "correlation", "signs", "variant"}],
)
_PLAIN_TREE_KEYS = ("plan", "copies")  # They do not apply to a graph, factors or covariates.
_EXCLUSIVE_RANGE_KEYS = ([{"step"}, {"count"}],)
# The keys that each key requires.
_KEY_DEPENDENCIES = {
    "edges": ("sizes",),
    "tickers": ("start", "end"),
    "unchanged": ("transform",),
    **dict.fromkeys(
        ("structure", "hidden", "max_lag", "given", "season", "bin", "level"), ("directed",)
    ),
}


def merge_configs(base: Config, override: Config) -> Config:
    """Return ``base`` merged recursively with ``override``, in which a null removes its key.

    An entry with a new data source inherits only the settings that its keys require.

    >>> base = {"datasets": {"a": {"path": "a.csv", "noise": 0.25}}}
    >>> merge_configs(base, {"datasets": {"a": {"seed": 1}}})
    {'datasets': {'a': {'path': 'a.csv', 'noise': 0.25, 'seed': 1}}}
    >>> merge_configs(base, {"datasets": {"a": {"path": "b.csv"}}})
    {'datasets': {'a': {'path': 'b.csv'}}}
    """
    inherited_config = dict(base)
    for section in ENTRY_SECTIONS:
        if base_entries := get_section_entries(base, section):
            override_entries = get_section_entries(override, section)
            inherited_config[section] = base[section] | {
                name: _select_inherited_settings(base_entries[name], override_entries[name])
                for name in base_entries.keys() & override_entries
            }
    return _merge_recursively(inherited_config, override)


def drop_shadowed_entries(default_config: Config, override: Config) -> Config:
    """Return ``default_config`` without the entries whose names ``override`` reuses.

    A name is reused if ``override`` defines a new entry, with its own data source or sample sizes,
    under that name in another section or in another letter case.
    """
    new_names = {
        name.lower()
        for section in ENTRY_SECTIONS
        for name, entry in get_section_entries(override, section).items()
        if name not in get_section_entries(default_config, section)
        and _get_non_null_keys(entry) & {*_DATA_SOURCE_KEYS, "sizes"}
    }
    return default_config | {
        section: {
            name: entry
            for name, entry in default_config[section].items()
            if name.lower() not in new_names
        }
        for section in ENTRY_SECTIONS
        if get_section_entries(default_config, section)
    }


def get_section_entries(config: Config, section: str) -> dict[str, Config]:
    """Return the entries of ``config[section]``, skipping non-mappings, which are invalid."""
    entries = config[section] if isinstance(config.get(section), dict) else {}
    return {name: entry for name, entry in entries.items() if isinstance(entry, dict)}


def _get_non_null_keys(entry: Config) -> set[str]:
    """Return the keys of ``entry`` whose value is not None. A null value removes its key."""
    return {key for key, value in entry.items() if value is not None}


def _select_inherited_settings(base_entry: Config, override_entry: Config) -> Config:
    """Return the settings that ``override_entry`` inherits from ``base_entry``.

    If the override replaces the data source, it inherits only the settings that its own keys
    require. Otherwise it inherits all settings that do not conflict with its keys.
    """
    if find_graph_option(override_entry):
        base_entry = {key: base_entry[key] for key in base_entry if key not in _PLAIN_TREE_KEYS}
    override_keys = _get_non_null_keys(override_entry)
    base_has_source = base_entry.keys() & {*_DATA_SOURCE_KEYS, "nodes"}
    if not (base_has_source and override_keys & _DATA_SOURCE_KEYS):
        return _drop_conflicting_keys(base_entry, override_entry, _EXCLUSIVE_ENTRY_KEYS)
    required_keys = {
        dependency for key in override_keys for dependency in _KEY_DEPENDENCIES.get(key, ())
    }
    if override_entry.get("method") == "discrepancy":
        required_keys.add("directed")
    return {key: value for key, value in base_entry.items() if key in required_keys}


def _drop_conflicting_keys(
    base: Config, override: Config, exclusive_groups: Sequence[_KeyAlternatives]
) -> Config:
    """Return ``base`` without the keys that are incompatible with the keys of ``override``.

    Each of ``exclusive_groups`` lists mutually exclusive sets of keys. If ``override`` uses a set,
    the group's other sets are dropped.
    """
    override_keys = _get_non_null_keys(override)
    conflicting_keys: set[str] = set()
    for alternatives in exclusive_groups:
        unused_alternatives = [keys for keys in alternatives if not keys & override_keys]
        if len(unused_alternatives) < len(alternatives):
            conflicting_keys.update(*unused_alternatives)
    return {key: value for key, value in base.items() if key not in conflicting_keys}


def _merge_recursively(base: Any, override: Any) -> Any:
    """Return ``base`` updated recursively with ``override``, in which a null removes its key.

    An ``override`` that is not a mapping replaces ``base``.
    """
    if not isinstance(override, dict):
        return override
    base = base if isinstance(base, dict) else {}
    if base.keys() >= {"start", "stop"}:
        base = _drop_conflicting_keys(base, override, _EXCLUSIVE_RANGE_KEYS)
    merged_config = base | {
        key: _merge_recursively(base.get(key), value) for key, value in override.items()
    }
    return {key: value for key, value in merged_config.items() if value is not None}


def select_keys(entry: Mapping[str, Any], *keys: str) -> Config:
    """Return ``entry`` restricted to ``keys``, skipping any key that is absent."""
    return {key: entry[key] for key in keys if key in entry}


def get_entry_title(name: str, entry: Config) -> str:
    """Return the ``title`` of ``entry``, or else ``name`` capitalized, with spaces for ``_``."""
    return str(entry.get("title") or name[0].upper() + name[1:].replace("_", " "))
