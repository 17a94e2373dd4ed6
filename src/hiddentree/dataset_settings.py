"""The options of all groups as one mapping, as a command line, a config or keywords give them."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Annotated, Any

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice
from hiddentree.option_group import OptionGroup, OptionSpec
from hiddentree.option_types import Boolean, make_method_validator
from hiddentree.options import (
    DIRECTED_METHODS,
    UNDIRECTED_METHODS,
    ComparisonOptions,
    DirectedOptions,
    FitOptions,
    ReadOptions,
    SummaryOptions,
    TransformOptions,
)

_ALL_METHODS = tuple(dict.fromkeys(UNDIRECTED_METHODS + DIRECTED_METHODS))
# The values that request a plain tree, as a config or a flag spells them.
_TREE_VALUES: dict[str, tuple[object, ...]] = {
    "structure": (None, "tree"),
    "factor_count": (None, 0, "0"),
    "given": (None, []),
}
# `compare_models` sets these for each of its models, or has no use for them.
MODEL_COMPARISON_IGNORED_OPTIONS = ("structure", "method", "states", "bootstrap")

type _DatasetMethod = Annotated[Any, make_method_validator(_ALL_METHODS)]


def collect_dataset_options() -> dict[str, OptionSpec]:
    """Return every option of ``hiddentree learn`` and of a config's dataset entry, by name."""
    directed_help = "Learn directed edges from time series; each row is a time step."
    options = {
        **TransformOptions.get_option_specs(),
        **FitOptions.get_option_specs(),
        **SummaryOptions.get_option_specs(),
        **ComparisonOptions.get_option_specs(),
        "directed": OptionSpec("directed", False, Boolean, directed_help),
        **DirectedOptions.get_option_specs(),
        **ReadOptions.get_option_specs(),
    }
    # These differ between undirected and directed fits. None selects each fit's own default.
    changes_by_name: dict[str, dict[str, Any]] = {
        "method": {"value_type": _DatasetMethod},
        "structure": {"default": None},
    }
    for name, changes in changes_by_name.items():
        undirected_option = FitOptions.get_option_specs()[name]
        combined_help = f"{undirected_option.help} {options[name].help}"
        options[name] = replace(undirected_option, help=combined_help, **changes)
    return options


def validate_keywords(function: Callable[..., Any], keywords: Iterable[str]) -> None:
    """Raise `InputError` if an extra keyword of ``function`` is no read or transform option.

    The message suggests the closest of all the options that ``function`` takes.
    """
    table_options = {**ReadOptions.get_option_specs(), **TransformOptions.get_option_specs()}
    for keyword in keywords:
        if keyword in table_options:
            continue
        if keyword in collect_dataset_options():
            raise InputError(
                f"the option {keyword} does not apply to {function.__name__}",
                ErrorCode.INVALID_OPTION,
            )
        own_options = inspect.unwrap(function).__kwdefaults__ or {}
        require_choice("option", keyword, {**own_options, **table_options})


def validate_applicable_options(settings: Mapping[str, Any]) -> None:
    """Raise `InputError` if ``settings`` has an option that the requested fit would ignore.

    ``settings["directed"]`` selects a directed or an undirected fit, and each has its own options.
    """
    if settings.get("imputations") and settings.get("counts") is not None:
        raise InputError(
            "imputations cannot be combined with counts, since each observation needs its own "
            "draw: give a table with one row for each",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    unused_groups: list[type[OptionGroup]]
    comparison_options = ComparisonOptions.from_mixed_settings(settings).get_non_default_options()
    if settings.get("directed"):
        if comparison_options and settings.get("bin") is not None:
            raise InputError(
                "bin cannot be combined with group_column, since events form one recording",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        if "permutation_count" in comparison_options:
            raise InputError(
                "the option permutation_count does not apply to directed trees",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        unused_groups = [FitOptions, SummaryOptions]
        reason = "does not apply to directed trees"
    else:
        unused_groups = [DirectedOptions]
        reason = "applies only to directed trees"
    shared_names = FitOptions.get_option_specs().keys() & DirectedOptions.get_option_specs()
    exclusive_settings = {name: settings[name] for name in settings if name not in shared_names}
    for group in unused_groups:
        unused_options = group.from_mixed_settings(exclusive_settings).get_non_default_options()
        if unused_options:
            raise InputError(
                f"the option {next(iter(unused_options))} {reason}", ErrorCode.CONFLICTING_OPTIONS
            )


def select_comparison_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return the entries of ``settings`` that a comparison of groups uses.

    Unless the fit is directed, they are arguments of `hiddentree.compare_groups`.
    """
    if settings.get("directed"):
        directed_groups = ComparisonOptions, ReadOptions, TransformOptions, DirectedOptions
        return {**group.select_settings(settings) for group in directed_groups} | {"directed": True}
    groups = ComparisonOptions, ReadOptions, TransformOptions, FitOptions
    return {**group.select_settings(settings) for group in groups}


def exclude_group_column(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Return ``settings`` for the fit of all rows, in which any ``group_column`` is no variable."""
    name = settings.get("group_column")
    if name is None:
        return dict(settings)
    options = ReadOptions.from_mixed_settings(settings)
    if str(name) in map(str, (*options.time_column, *options.exclude_columns)):
        return dict(settings)
    return {**settings, "exclude_columns": [*options.exclude_columns, name]}


def has_summary_tables(settings: Mapping[str, Any]) -> bool:
    """Return whether a fit with ``settings`` writes tables of hidden scores and column groups."""
    return (
        settings.get("method") == "latent"
        or bool(settings.get("states") or settings.get("groups"))
        or may_have_factors(settings)
    )


def has_coefficients(settings: Mapping[str, Any]) -> bool:
    """Return whether a fit with ``settings`` is directed, and has coefficients and pair scores."""
    return bool(settings.get("directed")) and settings.get("method") != "discrepancy"


def may_have_trajectories(settings: Mapping[str, Any]) -> bool:
    """Return whether a fit with ``settings`` seeks hidden processes, and can estimate them."""
    structure = settings.get("structure")
    is_graph = structure == "graph" or (structure != "tree" and settings.get("bin") is not None)
    return has_coefficients(settings) and settings.get("hidden", True) and not is_graph


def may_have_factors(settings: Mapping[str, Any]) -> bool:
    """Return whether ``settings`` request factors, or an undirected fit that may select some."""
    return not settings.get("directed") and (
        settings.get("structure") == "auto"
        or settings.get("factor_count") not in _TREE_VALUES["factor_count"]
    )


def find_graph_option(settings: Mapping[str, Any]) -> str | None:
    """Return the first option in ``settings`` that extends an undirected tree, if there is one.

    These are ``structure``, ``factor_count`` and ``given``, unless they have their defaults.
    """
    if settings.get("directed"):
        return None
    return next(
        (name for name in _TREE_VALUES if settings.get(name) not in _TREE_VALUES[name]), None
    )
