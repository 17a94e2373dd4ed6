"""The notes that describe a fit with further edges, covariates or factors."""

from collections.abc import Iterator

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.errors import format_names
from hiddentree.undirected.graphs.factor_notes import iter_factor_notes
from hiddentree.undirected.graphs.search import GraphSearch
from hiddentree.undirected.graphs.strengths import compute_edge_strengths
from hiddentree.undirected.notes import iter_dataset_notes

_MAX_LISTED_COUNT = 10
_MIN_DUPLICATE_STRENGTH = 0.999  # The other column then leaves 0.2% of a column's variance.


def iter_graph_notes(search: GraphSearch) -> Iterator[Note]:
    """Yield the notes on the model, the columns and the edges of ``search``."""
    source = search.source
    settings = search.settings
    yield Note(
        f"Fitted {source.dataset.row_count:,} rows of {len(source.names):,} columns: "
        f"model {source.family}, method {settings.method_name}.",
        NoteCode.FIT_DESCRIPTION,
    )
    uses_em = not source.statistics.is_complete and search.features.em_step_count > 0
    yield from iter_dataset_notes(source.dataset, source.statistics, source.noise_rates, uses_em)
    if source.covariate_names:
        yield Note(
            f"Conditioned on {format_names(source.covariate_names, _MAX_LISTED_COUNT)}: edges show "
            "the dependence that remains.",
            NoteCode.FIT_DESCRIPTION,
        )
    yield from iter_factor_notes(search)
    if source.has_discrete_scale:
        description = (
            "as coarse measurements of normal variables, so their strengths are polychoric"
            if search.is_latent
            else "as categories, so their strengths are those of the observed values"
        )
        yield Note(
            f"Binary and ordinal columns were fitted {description}.", NoteCode.MODEL_SELECTION
        )
    if settings.structure == "graph":
        yield Note(
            "An edge joins two columns that are dependent given all others, at a false discovery "
            f"rate of {100 * settings.level:g}%. Its strength is their partial correlation.",
            NoteCode.FIT_DESCRIPTION,
        )
        yield from _iter_duplicate_notes(search)
    if len(pruned_edges := search.estimate.pruned_edges):
        edge_labels = (f"{source.names[u]} -- {source.names[v]}" for u, v in pruned_edges)
        yield Note(
            "Pruned, since independence would explain them: "
            f"{format_names(edge_labels, _MAX_LISTED_COUNT)}.",
            NoteCode.PRUNED_EDGES,
        )


def _iter_duplicate_notes(search: GraphSearch) -> Iterator[Note]:
    """Yield a note on the edges of ``search`` whose two columns are nearly the same variable."""
    edges = search.estimate.edges
    strengths = compute_edge_strengths(search.estimate, edges, is_partial=False).strengths
    names = search.source.names
    labels = [
        f"{names[u]} -- {names[v]}" for u, v in edges[abs(strengths) > _MIN_DUPLICATE_STRENGTH]
    ]
    if labels:
        yield Note(
            f"Nearly duplicates: {format_names(labels, _MAX_LISTED_COUNT)}. Given its duplicate, a "
            "column has partial correlations near 0 with all others, and either may get the edges. "
            "List one of each pair in exclude_columns.",
            NoteCode.INPUT_SUSPECT,
        )
