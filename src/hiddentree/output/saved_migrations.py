"""Migration of saved trees from format versions 1 and 2 to the current schema."""

from typing import Any

from hiddentree.data.preprocessing import PreprocessingRecord
from hiddentree.diagnostics import NoteCode
from hiddentree.graph import Graph, has_cycle

_CONTRADICTION_PREFIX = "The data contradict"
# Version 2 did not record whether a mixed tree's residual is a correlation or an association.
_RESIDUAL_SCALE_BY_FAMILY = frozendict(categorical="nats", mixed="dependence")


def migrate_document(document: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed JSON ``document`` with defaults for the keys that its version lacks.

    The result still has to be validated against the schema.
    """
    if document["version"] == 1:
        document = _add_version_2_keys(document)
    return _add_version_3_keys(document)


def _add_version_2_keys(document: dict[str, Any]) -> dict[str, Any]:
    """Return a version 1 ``document`` with default preprocessing and null pruned strengths."""
    pruned_strengths = [None] * len(_get_list(document, "pruned"))
    return PreprocessingRecord().to_saved() | document | {"pruned_strength": pruned_strengths}


def _add_version_3_keys(document: dict[str, Any]) -> dict[str, Any]:
    """Return ``document`` with a default for each absent key that version 3 requires."""
    defaults: dict[str, Any] = {
        "provenance": None,
        "pruned_columns": {},
        "structure": None,
        "empty_columns": [],
        "group_count": None,
        "spectrum": None,
        "pilot": None,
        "explained_fraction": None,
    }
    if "note_codes" not in document:
        defaults["note_codes"] = [_infer_note_code(text) for text in _get_list(document, "notes")]
    return defaults | document


def _get_list(document: dict[str, Any], key: str) -> list[Any]:
    """Return ``document[key]`` if it is a list, or else an empty list.

    Schema validation later reports an absent or malformed ``key``.
    """
    value = document.get(key)
    return value if isinstance(value, list) else []


def _infer_note_code(text: object) -> NoteCode:
    """Return ``CONTRADICTION`` if a note's ``text`` has that prefix, or else ``UNCLASSIFIED``.

    It serves trees that were saved without note codes.
    """
    if str(text).startswith(_CONTRADICTION_PREFIX):
        return NoteCode.CONTRADICTION
    return NoteCode.UNCLASSIFIED


def infer_structure(graph: Graph) -> str:
    """Infer the unsaved ``structure`` of ``graph``: "graph" if it has a cycle, or else "tree"."""
    return "graph" if has_cycle(len(graph.nodes), graph.edges) else "tree"


def infer_residual_scale(family: str, observed_dependence: float) -> tuple[str, float | None]:
    """Return the ``scale`` and ``trend`` of a `PairResidual` that was saved without them.

    ``family`` is the model family, and ``observed_dependence`` is the pair's sample value.
    """
    if family in _RESIDUAL_SCALE_BY_FAMILY:
        return _RESIDUAL_SCALE_BY_FAMILY[family], None
    return "correlation", observed_dependence
