"""A directed fit of each group of a time series' rows, and the table of all their edges."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hiddentree.data.inference.column_names import STEP_COLUMN
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import Table, open_table
from hiddentree.data.time_index.timeline import get_series_levels
from hiddentree.errors import InputError
from hiddentree.options import ReadOptions, TransformOptions
from hiddentree.study.column_pairs import PairKey, build_pair_table
from hiddentree.study.dataset_fit import fit_dataset
from hiddentree.undirected.comparison.grouped_table import (
    encode_group_labels,
    find_group_column,
    include_group_column,
)


class _SeriesSubset(PreprocessedTable):
    """The untransformed ``rows``, which are some of those that were read from ``table``."""

    def __init__(self, table: Table, options: TransformOptions, rows: pd.DataFrame) -> None:
        super().__init__(table, options)
        self._rows = rows

    def _read_series_rows(self) -> pd.DataFrame:
        return self._rows


def compare_directed_groups(
    path: str | Path, settings: Mapping[str, Any]
) -> tuple[pd.DataFrame, list[str]]:
    """Fit each group of ``settings["group_column"]`` at ``path``; return their edges, and notes.

    The table has the fields of a `PairKey`, ``strength_<group>``, which is NaN if the group's fit
    lacks the edge, and ``scale``. The most different edges come first. The steps of other groups
    are missing values, so no lag or change spans two groups. Raise `InputError`, naming the group,
    if one cannot be fitted.
    """
    group_column = settings["group_column"]
    table = open_table(path, **ReadOptions.select_settings(settings))
    table = include_group_column(table, group_column)
    rows = table.read_time_ordered_rows(
        recognises_clusters=True,
        recognises_diaries=True,
        protected_columns={str(group_column): True},
    )
    name = find_group_column(rows.columns.tolist(), group_column)
    rows = _index_by_step(rows).dropna(subset=[name])
    group_indices, labels = encode_group_labels(rows.pop(name), name)
    transform_options = TransformOptions.from_mixed_settings(settings)
    pair_tables = []
    notes = table.notes
    for index, label in enumerate(labels):
        group_rows = rows[group_indices == index]
        try:
            result = fit_dataset(_SeriesSubset(table, transform_options, group_rows), settings)
        except InputError as error:
            raise InputError(f"in the group {label!r} of {name!r}: {error}", error.code) from None
        pair_tables.append(build_pair_table(result).assign(column=f"strength_{label}"))
        notes.append(f"The group {label!r} has {len(group_rows):,} rows. {result.verdict.headline}")
    notes.append("Directed fits have no test of a difference between groups.")
    pairs = pd.concat(pair_tables)
    strengths = pairs.pivot(index=[*PairKey._fields, "scale"], columns="column", values="strength")
    strengths = strengths.reindex(columns=[f"strength_{label}" for label in labels]).astype(float)
    order = np.argsort(-np.ptp(strengths.fillna(0).to_numpy(), axis=1), kind="stable")
    edges = strengths.iloc[order].reset_index()
    return edges[[*PairKey._fields, *strengths, "scale"]], notes


def _index_by_step(rows: pd.DataFrame) -> pd.DataFrame:
    """Return ``rows``, numbered within each series if they have no times, so that gaps remain."""
    series_levels = get_series_levels(rows.index)
    if rows.index.names[-1] not in (None, *series_levels):
        return rows
    if not series_levels:
        return rows.set_axis(pd.RangeIndex(len(rows), name=STEP_COLUMN))
    steps = rows.groupby(level=series_levels).cumcount()
    return rows.set_index(pd.Index(steps, name=STEP_COLUMN), append=True)
