"""The sentences of the index page on a fit with further edges, factors or covariates."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hiddentree.graph import Graph

_MAX_LISTED_EDGE_COUNT = 5
_MAX_LISTED_FACTOR_COUNT = 6
_MAX_LISTED_LOADING_COUNT = 3


def describe_strongest_edges(graph: Graph) -> Iterator[str]:
    """Yield a sentence on the strongest edges of the spanning tree, and one on the others."""
    further_mask = graph.further_edge_mask
    if not further_mask.all():
        subject = "its spanning tree" if further_mask.any() else "the fit"
        edges_text = _format_edges(graph.select_edges(~further_mask))
        yield f"The strongest edges of {subject}: {edges_text}."
    if further_mask.any():
        edges_text = _format_edges(graph.select_edges(further_mask))
        yield f"The strongest further edges, of {further_mask.sum():,}: {edges_text}."


def _format_edges(graph: Graph) -> str:
    """Return the nodes and strengths of the `_MAX_LISTED_EDGE_COUNT` strongest edges."""
    edges = graph.to_edge_table()[:_MAX_LISTED_EDGE_COUNT]
    return ", ".join(
        f"{source} – {target} ({strength:.2f})"
        for source, target, strength in edges[["source", "target", "strength"]].to_numpy()
    )


def describe_factors(loadings: pd.DataFrame) -> Iterator[str]:
    """Yield a sentence on each of the first factors in ``loadings``, a table of columns by factors.

    A loading is a correlation, so its square is the fraction of a column's variance explained.
    """
    for factor_name, values in loadings.iloc[:, :_MAX_LISTED_FACTOR_COUNT].items():
        largest_values = values.sort_values(key=abs, ascending=False)[:_MAX_LISTED_LOADING_COUNT]
        largest_text = ", ".join(f"{name} ({value:.2f})" for name, value in largest_values.items())
        sign_text = ", all with the same sign" if np.sign(values).nunique() == 1 else ""
        yield (
            f"The factor {factor_name} explains {(values**2).mean():.0%} of the variance of the "
            f"{len(values):,} columns{sign_text}. Its largest loadings: {largest_text}."
        )
