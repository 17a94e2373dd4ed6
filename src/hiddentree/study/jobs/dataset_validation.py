"""The checks of a dataset's config keys that the schema cannot express. They precede every job."""

from collections.abc import Callable

from hiddentree.dataset_settings import find_graph_option
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.models.families import MODEL_CLASS_BY_FAMILY
from hiddentree.noise.channels import (
    ADDITIVE_GAUSSIAN_CHANNEL,
    BINARY_SYMMETRIC_CHANNEL,
    validate_confusion_matrix,
)
from hiddentree.options import FitOptions
from hiddentree.study.code_hash import hash_user_method
from hiddentree.study.config.loading import prefix_errors_with_key
from hiddentree.study.config.merging import Config
lazy from hiddentree.directed.preprocessing.usable_processes import MIN_STEP_COUNT
lazy from hiddentree.undirected.graphs.validation import validate_graph_options


def validate_entry_keys(name: str, entry: Config) -> None:
    """Raise `InputError`, naming the key, if the dataset ``name`` has an invalid ``entry``."""
    for key_suffix, validate in VALIDATOR_BY_KEY_SUFFIX.items():
        with prefix_errors_with_key(f"datasets.{name}{key_suffix}"):
            validate(entry)


def _validate_graph(entry: Config) -> None:
    """Raise `InputError` if ``entry`` has a graph, factors or covariates, and a conflict."""
    if find_graph_option(entry) and entry.get("structure") != "auto":
        validate_graph_options(FitOptions.from_mixed_settings(entry))


def _validate_method(entry: Config) -> None:
    """Raise `InputError` if the ``method`` of ``entry`` is not found or has the wrong direction."""
    method = entry["method"]
    is_directed = entry["directed"]
    hash_user_method(method)
    if is_directed and method not in ("auto", "discrepancy"):
        raise InputError(
            f"method={method!r} cannot be combined with directed: true; use auto or discrepancy",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    if not is_directed and method == "discrepancy":
        raise InputError(
            "method='discrepancy' requires directed: true", ErrorCode.CONFLICTING_OPTIONS
        )


def _validate_noise(entry: Config) -> None:
    """Raise `InputError` if the ``noise`` of the dataset ``entry`` is invalid for its model."""
    noise = entry.get("noise", 0)
    if noise == "estimate":
        return
    if model_class := MODEL_CLASS_BY_FAMILY.get(entry.get("model", "auto")):
        channel = model_class.channel
    elif entry.get("transform") == "trend":  # Trends are binary.
        channel = BINARY_SYMMETRIC_CHANNEL
    else:  # The model is not yet known, and this channel has the widest range of noise.
        channel = ADDITIVE_GAUSSIAN_CHANNEL
    noise_by_column = noise if isinstance(noise, dict) else {"all columns": noise}
    for column, column_noise in noise_by_column.items():
        if isinstance(column_noise, list):
            validate_confusion_matrix(column, column_noise, len(column_noise))
        else:
            channel.validate_noise(column_noise)


def _validate_windows(entry: Config) -> None:
    """Raise `InputError` if ``entry`` requests windows of events, or directed ones too short."""
    if "windows" not in entry:
        return
    if "bin" in entry:
        raise InputError(
            "windows cannot be combined with bin: a window's size counts rows, not events",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    size = entry["windows"]["size"]
    if entry["directed"] and size < MIN_STEP_COUNT:
        raise InputError(
            f"size={size} is too short for a directed fit, which needs {MIN_STEP_COUNT} rows",
            ErrorCode.INSUFFICIENT_DATA,
        )


def _require_plain_tree(key: str, entry: Config) -> None:
    """Raise `InputError` if ``entry`` enables ``key`` with a graph, factors or covariates."""
    if entry.get(key) and (option_name := find_graph_option(entry)):
        raise InputError(
            f"{key} cannot be combined with {option_name}={entry[option_name]!r}, since only trees "
            f"without factors or covariates are simulated: set {key} to false",
            ErrorCode.CONFLICTING_OPTIONS,
        )


def _validate_plan(entry: Config) -> None:
    """Raise `InputError` if ``entry`` requests a plan for any fit but an undirected tree."""
    _require_plain_tree("plan", entry)
    if entry.get("plan") and entry["directed"]:
        raise InputError(
            "plan cannot be combined with directed: true, since only undirected trees are planned",
            ErrorCode.CONFLICTING_OPTIONS,
        )


def _validate_model_comparison(entry: Config) -> None:
    """Raise `InputError` if ``entry`` has ``compare_models``, and a key that allows one model."""
    if entry.get("compare_models") and (entry["directed"] or entry.get("noise") == "estimate"):
        setting = "directed: true" if entry["directed"] else "noise: estimate"
        raise InputError(
            f"compare_models cannot be combined with {setting}: omit one of them",
            ErrorCode.CONFLICTING_OPTIONS,
        )


VALIDATOR_BY_KEY_SUFFIX: dict[str, Callable[[Config], None]] = {
    ".method": _validate_method,
    ".noise": _validate_noise,
    ".windows": _validate_windows,
    ".plan": _validate_plan,
    ".compare_models": _validate_model_comparison,
    ".copies": lambda entry: _require_plain_tree("copies", entry),
    "": _validate_graph,
}
