"""Conversion between a `FitRecord` and a saved tree, which is versioned JSON.

`saved_schema` declares the keys. A change to a released format needs a new `FORMAT_VERSION`, a
step in `saved_migrations`, and a sample file in ``tests/saved``.
"""

import json
import math
import os
from pathlib import Path
from typing import Any

import numpy as np
lazy from pydantic_core import from_json

from hiddentree.column_groups import LazyEmbedding
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.fit_check import FitCheck
from hiddentree.fit_record import FitRecord
from hiddentree.output.saved_migrations import migrate_document
from hiddentree.output.saved_records import build_fit_record
from hiddentree.sample_covariance import MAX_SAVED_COLUMN_COUNT
lazy from hiddentree.output.saved_schema import validate_document

FORMAT_NAME = "hiddentree"
FORMAT_VERSION = 3


def to_json(fit_record: FitRecord) -> str:
    """Return ``fit_record`` as the JSON text of a saved tree, with one top-level key per line.

    Names and categories retain their types. Tuples are written as lists.
    """
    fit_record = fit_record.resolve_intervals()
    graph = fit_record.graph
    model = fit_record.model
    document = {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "provenance": fit_record.provenance,
        "nodes": graph.nodes,
        "edges": graph.edges,
        "observed": graph.observed_count,
        "notes": [str(note) for note in graph.notes],
        "note_codes": [note.code for note in graph.notes],
        "note_options": [note.advised_options for note in graph.notes],
        "sample": fit_record.sample and fit_record.sample._asdict(),
        "edge_columns": graph.edge_attributes,
        "model": None if model is None else model.to_dict(),
        **_serialize_fit_check(fit_record.fit_check),
        "explained_fraction": fit_record.explained_fraction,
        "method": fit_record.method,
        "columns": fit_record.column_names,
        **({"covariates": fit_record.covariate_names} if fit_record.covariate_names else {}),
        "noise_interval": fit_record.noise_interval,
        "pruned": fit_record.pruned_edges,
        "pruned_strength": fit_record.pruned_strength,
        "pruned_columns": fit_record.pruned_attributes,
        "structure": fit_record.structure,
        "empty_columns": fit_record.empty_columns,
        **fit_record.preprocessing.to_saved(),
        **_serialize_embedding(fit_record.lazy_embedding),
        "pilot": fit_record.summarize_pilot().to_saved() if fit_record.summarize_pilot else None,
        **_serialize_sample_covariance(fit_record),
        **_serialize_directed_estimates(fit_record),
    }
    lines = (
        f" {json.dumps(key)}: {json.dumps(_to_json_value(value))}"
        for key, value in document.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _serialize_fit_check(check: FitCheck | None) -> dict[str, Any]:
    """Return the saved keys ``check`` and ``check_scales`` of the goodness-of-fit test ``check``.

    If ``check`` is None, the result has only a null ``check``.
    """
    if check is None:
        return {"check": None}
    rows = [
        (pair.first, pair.second, pair.observed, pair.implied, pair.p_value) for pair in check.worst
    ]
    saved_check: dict[str, Any] = {"passed": check.passed, "p_value": check.p_value, "worst": rows}
    residual = check.detectable_residual
    if residual is not None:
        saved_check["detectable_residual"] = None if np.isinf(residual) else residual
    if check.residuals is not None:
        saved_check["residuals"] = vars(check.residuals)
    return {
        "check": saved_check,
        "check_scales": [(pair.scale, pair.trend) for pair in check.worst],
    }


def _serialize_embedding(lazy_embedding: LazyEmbedding | None) -> dict[str, Any]:
    """Return the saved keys ``group_count`` and ``spectrum``, computing the embedding if needed.

    Both are null if ``lazy_embedding`` is None.
    """
    if lazy_embedding is None:
        return {"group_count": None, "spectrum": None}
    embedding = lazy_embedding.embedding
    return {
        "group_count": embedding.group_count,
        "spectrum": {"values": embedding.eigenvalues, "axes": embedding.eigenvectors},
    }


def _serialize_sample_covariance(fit_record: FitRecord) -> dict[str, Any]:
    """Return the saved key ``sample_covariance``, unless ``fit_record`` has none or is too wide."""
    covariance = fit_record.sample_covariance
    if covariance is None or len(fit_record.column_names) > MAX_SAVED_COLUMN_COUNT:
        return {}
    saved = covariance.to_saved()
    return {} if saved is None else {"sample_covariance": saved}


def _serialize_directed_estimates(fit_record: FitRecord) -> dict[str, Any]:
    """Return those of the saved keys ``pair_scores`` and ``dynamics`` that ``fit_record`` has."""
    lazy_dynamics = fit_record.lazy_dynamics
    saved = {
        "pair_scores": fit_record.pair_scores,
        "dynamics": lazy_dynamics and lazy_dynamics.value.to_saved(),
    }
    return {key: value for key, value in saved.items() if value is not None}


def _to_json_value(value: object) -> object:
    """Convert arrays and tuples in ``value`` to lists, and NaN and infinity to None.

    Raise `InputError` for a scalar that is not a string, a number or None.
    """
    if isinstance(value, np.ndarray) and value.dtype.kind == "f" and np.isfinite(value).all():
        return value.tolist()
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _to_json_value(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_to_json_value(item) for item in value]
    if not isinstance(value, str | int | float | None):
        raise InputError(
            f"cannot save {value!r}: column names and categories must be strings or numbers",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    return None if isinstance(value, float) and not math.isfinite(value) else value


def read_fit_record(path: str | os.PathLike[str]) -> FitRecord:
    """Read the saved tree at ``path``, in any format version up to `FORMAT_VERSION`.

    Raises
    ------
    InputError
        If the file is unreadable, is not a saved tree, has a later version, or is damaged.
    """
    document = _read_document(path)
    try:
        document = migrate_document(document)
        return build_fit_record(validate_document(document))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"the saved tree {path} is damaged: {cause}", ErrorCode.UNREADABLE_FILE
        ) from None


def _read_document(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Parse the JSON at ``path``, and validate only its ``format`` and ``version``.

    Raise `InputError` if the file is unreadable, or either key has an unsupported value.
    """
    error_code = ErrorCode.UNREADABLE_FILE
    try:
        document = _parse_json(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}", error_code) from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a saved tree: {error}", error_code) from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise InputError(f"{path} is not a saved tree", error_code)
    if document.get("version") not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format version {document.get('version')!r}, and this release reads "
            f"up to version {FORMAT_VERSION}: upgrade hiddentree",
            error_code,
        )
    return document


def _parse_json(content: bytes) -> object:
    """Parse ``content`` with pydantic's parser, which is 2 to 4 times as fast on a saved tree.

    The fallback, `json.loads`, also accepts UTF-16, a byte order mark and lone surrogates.
    """
    try:
        return from_json(content)
    except ValueError:
        return json.loads(content)
