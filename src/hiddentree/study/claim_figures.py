"""The figures to which the index page links each claim."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
lazy from matplotlib.figure import Figure

from hiddentree.output.plots.index_page import ClaimFinding
from hiddentree.output.plots.templating import format_data_uri
from hiddentree.study.claims import ClaimResult
lazy from hiddentree.output.plots import experiment_charts
lazy from hiddentree.output.plots.palette import build_palette
lazy from hiddentree.output.plots.rendering import render_figure, use_default_style

# A config entry's part of the index page, as `Study.describe_report_index_job` describes it.
type Section = dict[str, Any]


def link_claim_to_figures(
    result: ClaimResult,
    sections: Mapping[str, Section],
    tables: Mapping[str, pd.DataFrame],
    captions: Mapping[str, str],
    provenance: Mapping[str, Any],
) -> ClaimFinding:
    """Return the finding of ``result``, with each of its entries' figures that shows the claim.

    If the config requests no such figure, one is plotted from the first entry's table, and added to
    that entry's section as an embedded image. ``sections`` and ``tables`` are by entry name, and
    ``captions`` by kind of figure. ``provenance`` is the contents of ``provenance.json``.
    """
    claim = result.claim
    figures = []
    for name in result.entry_names:
        figure_kinds = {figure["kind"] for figure in sections[name]["figures"] if "stem" in figure}
        if kinds := [kind for kind in claim.figure_kinds if kind in figure_kinds]:
            figures.append((sections[name], kinds[0]))
    if not figures:
        name = result.entry_names[0]
        kind = claim.figure_kinds[0]
        if all(figure["kind"] != kind for figure in sections[name]["figures"]):
            with use_default_style():
                image = render_figure(_plot_evidence(kind, name, tables[name], provenance), "svg")
            sections[name]["figures"].append(
                {"kind": kind, "caption": captions[kind], "image": format_data_uri(image, "svg")}
            )
        figures.append((sections[name], kind))
    return ClaimFinding(claim.statement, claim.paper, claim.origin, result.summary, figures)


def _plot_evidence(
    kind: str, name: str, table: pd.DataFrame, provenance: Mapping[str, Any]
) -> Figure:
    """Plot the figure ``kind`` of the simulation ``name``, from its summary ``table``."""
    config = provenance["config"]
    palette = build_palette(sorted(provenance["user_methods"]))
    if kind == "recovery":
        size_unit = "trials" if "steps" in config["directed"][name] else "steps"
        return experiment_charts.plot_recovery(table, size_unit, palette)
    return experiment_charts.plot_samples_needed(
        experiment_charts.select_sample_sizes(table, kind),
        experiment_charts.X_COLUMN_BY_FIGURE_KIND[kind],
        config["experiments"][name]["delta"],
        kind == "nodes",
        palette,
    )
