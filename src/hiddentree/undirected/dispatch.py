"""The choice between the fit of a tree and that of a graphical model."""

from dataclasses import replace

from hiddentree._native.kernels import limit_blas_to_one_thread
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.diagnostics import Note
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray
from hiddentree.options import FitOptions
from hiddentree.progress import report_progress
from hiddentree.provenance import record_provenance
from hiddentree.undirected.fit import fit_undirected_tree
from hiddentree.undirected.search import UndirectedTreeSearch
lazy from hiddentree.undirected.graphs.fit import record_graph_fit
lazy from hiddentree.undirected.graphs.search import search_graph
lazy from hiddentree.undirected.selection.advice import advise_on_graph, advise_on_tree
lazy from hiddentree.undirected.selection.automatic import select_model


@report_progress("Fitting")
def fit_undirected(
    table: PreprocessedTable,
    options: FitOptions,
    run_fit_check: bool,
    with_intervals: bool = True,
    weight_factors: FloatArray | None = None,
) -> FitRecord:
    """Fit ``table`` as ``options`` specify. The arguments are those of `fit_undirected_tree`.

    A note explains an automatic structure. Any other fit that the check rejects gets a note on the
    model that does better.
    """
    notes: list[Note] = []
    fit_options = options
    search = None
    if options.structure == "auto":
        fit_options, search, note = select_model(table, options, weight_factors)
        notes.append(note)
    if fit_options.is_plain_tree:
        tree_searches: list[UndirectedTreeSearch] = []
        fit_record = fit_undirected_tree(
            table, fit_options, run_fit_check, with_intervals, weight_factors, tree_searches.append
        )
        if _needs_advice(fit_record, options):
            with limit_blas_to_one_thread():  # Threads slow down its many small products.
                notes += advise_on_tree(fit_record, tree_searches[0], table, options)
    else:
        search = search or search_graph(table, fit_options, weight_factors)
        fit_record = record_graph_fit(search, table, fit_options, run_fit_check, with_intervals)
        if _needs_advice(fit_record, options):
            with limit_blas_to_one_thread():
                notes += advise_on_graph(fit_record, search, table, options)
    if not notes:
        return fit_record
    return replace(
        fit_record,
        graph=replace(fit_record.graph, notes=(*fit_record.graph.notes, *notes)),
        provenance=record_provenance(
            table.preprocessing.options | vars(options) | {"check": run_fit_check}
        ),
    )


def _needs_advice(fit_record: FitRecord, options: FitOptions) -> bool:
    """Return whether the check rejected ``fit_record``, and ``options`` compared no models."""
    fit_check = fit_record.fit_check
    return fit_check is not None and not fit_check.passed and options.structure != "auto"
