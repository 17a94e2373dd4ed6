"""Reading a user-specified tree from a CSV file of edges."""

import os
from pathlib import Path
from typing import Any

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.simulation.shapes import CorrelationEdge, validate_correlation_scale
lazy from hiddentree.data.formats.sources import read_text_rows


def read_edges(path: str | os.PathLike[str]) -> list[CorrelationEdge]:
    """Return the ``source``, ``target`` and ``strength`` of each row of the edge table at ``path``.

    Raise `InputError` if the strengths are not correlations.
    """
    rows = read_edge_rows(path)
    validate_correlation_scale(rows[0] if rows else (), [row.get("scale") for row in rows])
    return [(row["source"], row["target"], row["strength"]) for row in rows]


def read_edge_rows(path: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """Return each row of the edge table at ``path``, as a dict by column name.

    ``strength`` is a float, NaN if it is empty. All other fields are strings. Raise `InputError` if
    a row lacks ``source``, ``target`` or ``strength``, or its strength is not a number.
    """
    text_rows = [[field.lstrip(" ") for field in row] for row in read_text_rows(Path(path))]
    records = [dict(zip(text_rows[0], row, strict=True)) for row in text_rows[1:]]
    try:
        return [
            record
            | {
                "source": record["source"],
                "target": record["target"],
                "strength": float(record["strength"] or "nan"),
            }
            for record in records
        ]
    except KeyError, ValueError:
        raise InputError(
            f"{path} must have the columns source, target and strength, with a numeric strength in "
            "every row",
            ErrorCode.INVALID_DATA,
        ) from None
