"""A dataset's ground truth, from a file or the config: its true edges, or its columns' groups.

Here a *field* is a column of the ground-truth file, and a *node* is a column of the dataset.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from hiddentree.data.formats.sources import read_text_rows
from hiddentree.data.inference.column_names import make_name_resolver
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, format_names

type NamePair = tuple[str, str]
# Maps a name to the node that it denotes, or to None.
type NodeResolver = Callable[[str], str | None]

_EXPECTED_HEADERS = {"truth": ("source", "target"), "labels": ("column", "group")}
# Empirical. A field with a larger fraction of distinct values describes each node, not its group.
_MAX_DISTINCT_GROUP_FRACTION = 0.8


def read_ground_truth(
    key: str,
    source: str | Path | Mapping[Any, Any] | Iterable[Iterable[object]],
    nodes: Sequence[Hashable],
) -> tuple[list[NamePair], list[str]]:
    """Read a dataset's true edges (``key="truth"``) or group labels (``key="labels"``).

    ``source`` is a file or an inline config value. Return the distinct pairs, (source, target) or
    (node, group), and the names that match none of ``nodes``, the dataset's columns. Names of nodes
    and groups are case-insensitive. Self-loops are dropped. Raise `InputError` if no pair remains.
    """
    resolve_node = make_name_resolver(nodes)
    if isinstance(source, str | Path):
        source = _read_name_pairs(Path(source), key, resolve_node)
    elif isinstance(source, Mapping):
        source = _iter_label_pairs(source)
    pairs: list[NamePair] = []
    unknown_names: list[str] = []
    group_spellings: dict[str, str] = {}
    for raw_pair in source:
        first_name, second_name = map(str, raw_pair)
        node_names = [first_name] if key == "labels" else [first_name, second_name]
        if unresolved_names := [name for name in node_names if resolve_node(name) is None]:
            unknown_names += unresolved_names
        elif key == "labels":
            group = group_spellings.setdefault(second_name.strip().casefold(), second_name.strip())
            pairs.append((str(resolve_node(first_name)), group))
        elif resolve_node(first_name) != resolve_node(second_name):
            pairs.append((str(resolve_node(first_name)), str(resolve_node(second_name))))
    if not pairs:
        names_text = format_names(unknown_names) or (
            "no group" if key == "labels" else "no two columns"
        )
        raise InputError(
            f"{key} names {names_text}, but the columns are {format_names(nodes)}",
            ErrorCode.UNKNOWN_COLUMN,
        )
    return list(dict.fromkeys(pairs)), list(dict.fromkeys(unknown_names))


def _iter_label_pairs(labels: Mapping[Any, Any]) -> Iterator[tuple[object, object]]:
    """Yield (node, group) pairs from ``labels``: {node: group}, {group: [nodes]}, or a mix.

    A node whose group is None is skipped.
    """
    for key, value in labels.items():
        if isinstance(value, list):
            yield from ((node, key) for node in value)
        elif value is not None:
            yield key, value


def _read_name_pairs(path: Path, key: str, resolve_node: NodeResolver) -> list[NamePair]:
    """Read (source, target) pairs from ``path`` if ``key`` is "truth", else (node, group) pairs.

    The two fields are identified by their expected headers, or else by how many of their values
    ``resolve_node`` matches to a node. A file of labels may instead have a field for each group,
    with the group as its header. A header row and pairs with an empty value are skipped. Raise
    `InputError` if the file has fewer than two fields, or if the field of groups is ambiguous.
    """
    rows = [[value.strip() for value in row] for row in read_text_rows(path)]
    expected_headers = _EXPECTED_HEADERS[key]
    if not rows or len(rows[0]) < 2:
        raise InputError(
            f"{path} needs two columns: {' and '.join(expected_headers)}", ErrorCode.INVALID_DATA
        )
    first_data_index = next(
        (index for index, row in enumerate(rows) if any(map(resolve_node, row))), 0
    )
    data_rows = rows[first_data_index:]
    header_row = rows[max(first_data_index - 1, 0)]
    headers = [header.lower() for header in header_row]
    match_counts = [
        sum(resolve_node(value) is not None for value in field) for field in zip(*rows, strict=True)
    ]
    node_field_indices = [index for index, count in enumerate(match_counts) if count]
    if set(expected_headers) <= set(headers):
        first_index, second_index = map(headers.index, expected_headers)
    elif key == "truth" or not node_field_indices:
        ranked_indices = sorted(range(len(match_counts)), key=lambda index: -match_counts[index])
        first_index, second_index = sorted(ranked_indices[:2])
    elif (
        first_data_index
        and len(node_field_indices) > 1
        and all(
            _is_group_member_field(data_rows, index, resolve_node) for index in node_field_indices
        )
    ):
        return [
            (row[index], header_row[index])
            for index in node_field_indices
            for row in data_rows
            if row[index]
        ]
    else:
        first_index = match_counts.index(max(match_counts))
        second_index = _find_group_field_index(path, data_rows, first_index, headers)
    pairs = [(row[first_index], row[second_index]) for row in rows]
    pairs = [pair for pair in pairs if all(pair)]
    nodes_per_pair = 2 if key == "truth" else 1
    starts_with_header = len(pairs) > 1 and not any(map(resolve_node, pairs[0][:nodes_per_pair]))
    return pairs[1:] if starts_with_header else pairs


def _is_group_member_field(
    rows: list[list[str]], field_index: int, resolve_node: NodeResolver
) -> bool:
    """Return whether the field ``field_index`` of ``rows`` lists the nodes of one group.

    Its values must be distinct, occur in no other field, and mostly name nodes. That rules out a
    field of groups that are named after nodes.
    """
    values = [row[field_index] for row in rows if row[field_index]]
    other_values = {
        value for row in rows for index, value in enumerate(row) if index != field_index
    }
    node_count = sum(bool(resolve_node(value)) for value in values)
    return len(set(values) - other_values) == len(values) and 2 * node_count > len(values)


def _find_group_field_index(
    path: Path, rows: list[list[str]], node_field_index: int, headers: list[str]
) -> int:
    """Return the index of the field of ``rows`` that holds the group labels.

    ``node_field_index`` is the field of node names, and ``headers`` are in lower case. If the field
    is ambiguous, raise an `InputError` that names the file ``path``.
    """
    if "group" in headers:
        return headers.index("group")
    candidate_indices = [
        index
        for index in range(len(headers))
        if index != node_field_index and any(row[index] for row in rows)
    ]
    if len(candidate_indices) > 1:
        max_group_count = _MAX_DISTINCT_GROUP_FRACTION * len(rows)
        candidate_indices = [
            index
            for index in candidate_indices
            if 1 < len({row[index].casefold() for row in rows}) <= max_group_count
        ]
    if len(candidate_indices) != 1:
        raise InputError(
            f"cannot determine which column of {path} holds the groups: name it 'group'",
            ErrorCode.AMBIGUOUS_TABLE,
        )
    return candidate_indices[0]


def read_node_labels(source: Any, nodes: list[Hashable]) -> dict[Any, Any] | None:
    """Return the groups of ``nodes`` in ``source``, a dataset's ``labels``; None if it is unset."""
    return dict(read_ground_truth("labels", source, nodes)[0]) if source else None
