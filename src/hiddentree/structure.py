"""The part of a result that needs no distribution: its edges and notes, drawing and saving."""

import os
import warnings
from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any

lazy import networkx as nx
lazy import pandas as pd
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure

from hiddentree.atomic_files import write_text
from hiddentree.errors import MissingFontWarning
from hiddentree.fit_record import FitRecord
from hiddentree.number_formats import format_p_value
from hiddentree.output import export
from hiddentree.output.fit_summary import FitSummary, describe_edge_order, summarize_fit
from hiddentree.output.serialization import to_json
lazy from hiddentree.output.plots.notebook import render_fit_display
lazy from hiddentree.output.plots.pages import render_tree_page
lazy from hiddentree.output.plots.rendering import use_default_style
lazy from hiddentree.output.plots.styles import describe_conditioning
lazy from hiddentree.output.plots.trees import plot_trees

_MAX_PRINTED_EDGE_COUNT = 30


class Structure:
    """A learned graph, to inspect, draw, export and save.

    A directed fit is a `DirectedResult`. In its edge table, ``source`` drives ``target`` wherever
    ``oriented`` is true. An undirected fit is a `Result`, which adds a distribution.

    Parameters
    ----------
    fit_record : FitRecord
        The record of the fit. The learning functions and `hiddentree.load` supply it.
    """

    def __init__(self, fit_record: FitRecord) -> None:
        self.fit_record = fit_record
        self.graph = fit_record.annotate_graph()

    @cached_property
    def edges(self) -> pd.DataFrame:
        """The edge table.

        Returns
        -------
        DataFrame
            One row per edge, by decreasing absolute strength, with ``source``, ``target``,
            ``strength`` and the sample size ``n``. Resampling adds ``support``, ``rival`` and
            ``rival_support``; a mixed model ``scale`` and ``trend``; a categorical model ``unit``;
            and a directed fit ``oriented``, ``lag``, ``sign``, ``p_value`` and ``alternative``.
            An undirected fit has the ``p_value`` of independence, Bonferroni-adjusted for all pairs
            of columns, and ``lower`` and ``upper``, the 95% confidence interval of ``strength``.
            With a graph, factors or covariates, ``p_value`` is adjusted for the false discovery
            rate. A graph's strengths are partial correlations, and ``in_tree`` marks a spanning
            forest of it.
        """
        return self.fit_record.to_edge_table()

    @property
    def nodes(self) -> list[Hashable]:
        """The names of all nodes.

        Returns
        -------
        list
            The observed nodes, then the hidden nodes.
        """
        return list(self.graph.nodes)

    @property
    def hidden(self) -> list[Hashable]:
        """The names of the hidden nodes.

        Returns
        -------
        list
            ``"H1"``, ``"H2"``, ..., skipping any that is the name of a column.
        """
        return list(self.graph.hidden_nodes)

    @property
    def notes(self) -> list[str]:
        """The diagnostic notes: what was read, dropped and assumed, and any failed test.

        Returns
        -------
        list of str
            The text of each note, in the order of the fit's steps.
        """
        return [str(note) for note in self.graph.notes]

    @property
    def verdict(self) -> FitSummary:
        """How far the fit can be trusted, as its page and ``hiddentree learn`` state it.

        Returns
        -------
        FitSummary
            ``rating`` is ``"good"``, ``"mixed"`` or ``"poor"``; ``headline`` is one sentence, and
            ``reasons`` lists the evidence. Each of ``next_steps`` has a ``text``, and any
            ``command`` that follows it. ``"good"`` needs the option ``bootstrap`` and, for a table,
            ``check``.
        """
        return summarize_fit(self.fit_record)

    @property
    def structure(self) -> str:
        """The class of graphs that the edges belong to.

        Returns
        -------
        str
            ``"tree"`` for a tree or forest, or ``"graph"`` if the edges may have cycles.
        """
        return self.fit_record.structure

    @property
    def transform(self) -> str:
        """The transform that was applied to the columns before the fit.

        Returns
        -------
        str
            ``"none"``, ``"trend"``, ``"returns"`` or ``"difference"``.
        """
        return self.fit_record.preprocessing.transform

    @property
    def provenance(self) -> dict[str, Any] | None:
        """The software version and the options of the fit.

        Returns
        -------
        dict or None
            The keys ``version`` and ``options``. None if they were not recorded, as in a tree that
            was saved in format version 1 or 2.
        """
        return self.fit_record.provenance

    def to_networkx(self) -> nx.Graph:
        """Convert the graph to networkx.

        Returns
        -------
        networkx.Graph
            Nodes have the attribute ``hidden``, and edges the columns of `edges`. A directed graph
            is a DiGraph, or a MultiDiGraph if a pair has both a lagged and a contemporaneous edge.
            Only an edge whose ``oriented`` is true has an identified direction.
        """
        return export.to_networkx(self.fit_record.resolve_intervals().annotate_graph())

    def plot(self, ax: Axes | None = None, labels: Mapping[Any, Any] | None = None) -> Figure:
        """Draw the graph, with a legend.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            The axes to draw on, to which the drawing is scaled. If names would be under 5 points,
            the edge labels are omitted, and if necessary the figure is enlarged, with a warning. By
            default, a new figure is made as large as the node names need.
        labels : dict or Series, optional
            The group of each column, by name. Each group gets a color. The default is the result
            of `compute_default_labels`.

        Returns
        -------
        matplotlib.figure.Figure
            The new figure, or that of ``ax``.

        Raises
        ------
        InputError
            If ``ax`` is not an Axes, or ``labels`` is not a mapping or names none of the columns.

        Warns
        -----
        MissingFontWarning
            If no installed font has some character of a name.
        """
        if labels is None:
            labels = self.compute_default_labels()
        remarks = describe_conditioning(self.fit_record)
        return plot_trees(self.graph, labels=labels, ax=ax, remarks=remarks)

    def compute_default_labels(self, group_count: int | None = None) -> dict[Hashable, str] | None:
        """Return the group labels that color a drawing if the user gives none.

        Parameters
        ----------
        group_count : int, optional
            The number of groups. Only a `Result` uses it.

        Returns
        -------
        dict or None
            Always None, since clustering the columns requires a fitted distribution.
        """
        return None

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fit as versioned JSON, which `hiddentree.load` reads.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.

        Raises
        ------
        InputError
            If a column name or a category is not a string, a number or a tuple of those.
        """
        write_text(path, to_json(self.fit_record))

    def save_html(
        self,
        path: str | os.PathLike[str],
        *,
        title: str | None = None,
        labels: Mapping[Any, Any] | None = None,
    ) -> None:
        """Write a page of the verdict, drawing, edges and notes, as one file that works offline.

        Parameters
        ----------
        path : str or path-like
            The output file. An existing file is replaced atomically.
        title : str, optional
            The page's heading. By default, it names the model and the number of columns.
        labels : dict or Series, optional
            The group of each column, as in `plot`.

        Raises
        ------
        InputError
            If ``labels`` is not a mapping or names none of the columns.
        """
        if title is None:
            model_name = self.fit_record.model_name
            noun = f"directed {model_name}" if self.graph.is_directed else model_name
            title = f"A {noun} of {self.fit_record.variable_count:,} columns"
        if labels is None:
            labels = self.compute_default_labels()
        loadings = getattr(self, "loadings", None)
        with use_default_style():
            figure = self._plot_for_browser(labels)
            page = render_tree_page(title, self.fit_record, figure, labels, loadings)
        write_text(path, page)

    def _repr_html_(self) -> str:
        """Return what a notebook displays: the verdict, the drawing and the strongest edges."""
        with use_default_style():
            return render_fit_display(self.fit_record, self._plot_for_browser(None))

    def _plot_for_browser(self, labels: Mapping[Any, Any] | None) -> Figure:
        """Call `plot` with no warning of missing fonts, since a browser has fonts of its own."""
        with warnings.catch_warnings(action="ignore", category=MissingFontWarning):
            return self.plot(labels=labels)

    def __repr__(self) -> str:
        edge_table = self.edges.to_string(
            index=False, max_rows=_MAX_PRINTED_EDGE_COUNT, formatters={"p_value": format_p_value}
        )
        return "\n".join([edge_table, *describe_edge_order(self.graph), *self.notes])
