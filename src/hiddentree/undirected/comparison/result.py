"""The result of `hiddentree.compare_groups`."""

import os
from collections.abc import Hashable
from dataclasses import dataclass

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.diagnostics import Note
from hiddentree.number_formats import format_p_value
from hiddentree.result import Result
lazy from hiddentree.output.plots import comparison_page

_MAX_PRINTED_EDGE_COUNT = 30


@dataclass(frozen=True, eq=False, repr=False)
class GroupComparison:
    """The tests of whether the columns depend on each other differently in groups of rows.

    Attributes
    ----------
    p_value : float
        The p-value for any difference in dependence, in any pair of columns.
    edges : DataFrame
        One row for each edge between two columns in any group's fit, the most different first.
        It has ``source``, ``target``, ``strength_<group>`` for each group, whether or not its fit
        has the edge, the ``scale`` of all those strengths (a signed "correlation", an unsigned
        "association" or "nats"), and ``p_value``, which is adjusted for all pairs of columns.
    results : dict
        The `Result` of each group, by its value in the group column, in sorted order.
    note_records : tuple of Note
        The entries of `notes`, with their codes.
    """

    p_value: float
    edges: pd.DataFrame
    results: dict[Hashable, Result]
    note_records: tuple[Note, ...]

    @property
    def notes(self) -> list[str]:
        """What was read, dropped, permuted and found.

        Returns
        -------
        list of str
            The text of each note. Each of ``results`` has further notes, on its own fit.
        """
        return [str(note) for note in self.note_records]

    def save_html(self, path: str | os.PathLike[str], *, title: str | None = None) -> None:
        """Write a page of the p-value, chart, edges and notes, as one file that works offline.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.
        title : str, optional
            The page's heading. By default, it gives the number of groups.
        """
        if title is None:
            title = f"A comparison of {len(self.results)} groups"
        page = comparison_page.render_comparison_page(title, self.edges, self.p_value, self.notes)
        write_text(path, page)

    def _repr_html_(self) -> str:
        """Return what a notebook displays: the p-value, the chart and the most different edges."""
        return comparison_page.render_comparison_display(self.edges, self.p_value, self.notes)

    def __repr__(self) -> str:
        edge_table = self.edges.to_string(
            index=False,
            max_rows=_MAX_PRINTED_EDGE_COUNT,
            float_format="{:.3f}".format,
            formatters={"p_value": format_p_value},
        )
        if self.edges.empty:
            edge_table = "No edge joins two columns."
        return "\n".join([edge_table, *self.notes])
