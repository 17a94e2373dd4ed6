"""The block bootstrap support of directed edges."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.events import BinnedEvents
from hiddentree.directed.time_series import TimeSeries
from hiddentree.edge_matching import match_directed_edges
from hiddentree.graph import BoolArray, Graph
from hiddentree.resampling.schemes import (
    choose_block_count,
    evaluate_on_block_resamples,
)


def add_bootstrap_support[Series: (TimeSeries, BinnedEvents)](
    graph: Graph,
    series: Series,
    learn_graph: Callable[[Series], Graph],
    resample_count: int,
    seed: int,
) -> Graph:
    """Add the attribute ``support``: the proportion of resamples whose graph has each edge.

    ``learn_graph`` is applied to ``resample_count`` block bootstrap samples (Künsch 1989) of
    ``series``. With a count of 0, ``graph`` is returned unchanged.
    """
    if not resample_count:
        return graph

    def match_resample_edges(resample: Series) -> BoolArray:
        """Return a mask of the edges of ``graph`` that are also learned from ``resample``."""
        return np.asarray(match_directed_edges(graph, learn_graph(resample)))

    match_masks = evaluate_on_block_resamples(series, match_resample_edges, resample_count, seed)
    if isinstance(series, TimeSeries) and (groups := series.get_resampling_groups()) is not None:
        resampling_unit = "trials" if groups[-1] + 1 == series.trial_count else "units"
    else:
        resampling_unit = f"{choose_block_count(series.trial_length)} blocks of steps"
    text = (
        f"Support is the proportion of {resample_count} resamples of {resampling_unit} that have "
        "the edge."
    )
    return replace(
        graph,
        edge_attributes=graph.edge_attributes | {"support": np.mean(match_masks, axis=0)},
        notes=(*graph.notes, Note(text, NoteCode.EDGE_SUPPORT)),
    )
