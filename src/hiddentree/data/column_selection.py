"""Finding the columns that ``columns``, ``exclude_columns`` and ``time_column`` name."""

from collections.abc import Collection, Hashable, Iterable

import pandas as pd

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, UnknownColumnError, format_names


def match_column_names(
    requested_names: Iterable[Hashable], names: list[Hashable], *, requires_match: bool = True
) -> list[Hashable]:
    """Return the distinct column ``names`` that ``requested_names`` refer to, in requested order.

    Names also match by their stripped text, since a config or a command line spells 7 as "7". A
    name that matches no column is an error if ``requires_match``, and is otherwise skipped.
    """
    name_by_key: dict[Hashable, Hashable] = {str(name).strip(): name for name in names}
    name_by_key |= {name: name for name in names}
    matched_names = []
    for name in requested_names:
        key = name if name in name_by_key else str(name).strip()
        if key in name_by_key:
            matched_names.append(name_by_key[key])
        elif requires_match:
            raise UnknownColumnError(name, names)
    return list(dict.fromkeys(matched_names))


def flatten_column_names(frame: pd.DataFrame, *, is_file: bool) -> pd.DataFrame:
    """Return ``frame`` with one level of names, in which an empty one is ``Unnamed: <index>``.

    A single empty name is kept, unless the table ``is_file``.
    """
    names = frame.columns.tolist()
    if frame.columns.nlevels > 1 or "" in names:
        if names.count("") > 1 or is_file:
            names = [f"Unnamed: {j}" if name == "" else name for j, name in enumerate(names)]
        frame = frame.set_axis(pd.Index(names, tupleize_cols=False), axis=1)
    return frame


def validate_unique_names(names: pd.Index) -> None:
    """Raise if one of the column ``names`` repeats."""
    if not names.is_unique:
        duplicate_names = names[names.duplicated()].unique()
        raise InputError(
            f"more than one column is named {format_names(duplicate_names)}. Rename them or, "
            "if this row is not the header, set the option header to its number (0 for none)",
            ErrorCode.AMBIGUOUS_TABLE,
        )


class ColumnFilter:
    """A filter that drops the columns ``excluded_names``, before or after a table is pivoted."""

    def __init__(self, excluded_names: Collection[Hashable]) -> None:
        self._excluded_names = excluded_names
        self._seen_names: dict[Hashable, None] = {}

    def drop_excluded_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` without its excluded columns.

        Its column names are recorded for `validate_excluded_names`.
        """
        if not self._excluded_names:
            return frame
        names = frame.columns.tolist()
        self._seen_names |= dict.fromkeys(names)
        matched_names = set(match_column_names(self._excluded_names, names, requires_match=False))
        return frame.iloc[:, [j for j, name in enumerate(names) if name not in matched_names]]

    def validate_excluded_names(self, consumed_names: Iterable[Hashable]) -> None:
        """Raise if an excluded name matches no column of any frame that has been filtered.

        ``consumed_names`` are columns that were removed before filtering, and also count as
        matches.
        """
        match_column_names(self._excluded_names, [*self._seen_names, *consumed_names])
