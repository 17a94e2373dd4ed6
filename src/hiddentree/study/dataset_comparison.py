"""The comparison of a dataset's groups of rows, shared by the command line and the workflow."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from hiddentree.csv_export import to_escaped_csv
from hiddentree.dataset_settings import select_comparison_settings
from hiddentree.undirected.comparison.api import compare_groups
lazy from hiddentree.output.plots.comparison_chart import plot_group_comparison
lazy from hiddentree.output.plots.rendering import render_figure, use_default_style
lazy from hiddentree.study.directed_groups import compare_directed_groups


class DatasetComparison(NamedTuple):
    """The ``table`` of comparison.csv, and the ``notes`` on it."""

    table: pd.DataFrame
    notes: list[str]


def compare_dataset_groups(path: str | Path, settings: Mapping[str, Any]) -> DatasetComparison:
    """Compare the groups of the table at ``path``, with the options in ``settings``.

    The table of an undirected comparison has its p-value in the column ``overall_p_value``, and
    one row with only that value if there is no edge. No output shows a group's support or hidden
    states, so those are not estimated.
    """
    options: dict[str, Any] = select_comparison_settings(settings) | {"bootstrap": 0}
    if settings.get("directed"):
        return DatasetComparison(*compare_directed_groups(path, options))
    options["states"] = None
    comparison = compare_groups(path, **options)
    edges = comparison.edges if len(comparison.edges) else comparison.edges.reindex([0])
    return DatasetComparison(edges.assign(overall_p_value=comparison.p_value), comparison.notes)


def render_comparison_files(table: pd.DataFrame) -> list[bytes]:
    """Return the contents of comparison.csv, .png and .pdf for the comparison's ``table``."""
    with use_default_style():
        figure = plot_group_comparison(table)
        images = render_figure(figure, "png"), render_figure(figure, "pdf")
    return [to_escaped_csv(table).encode(), *images]
