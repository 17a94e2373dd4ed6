"""The stage that learns a tree or graph for each rolling window of a dataset's rows.

See Onnela, Chakraborti, Kaski, Kertész and Kanto (2003), Dynamics of market correlations: taxonomy
and portfolio analysis, Physical Review E 68, 056110.
"""

from collections.abc import Iterator
from math import isnan
from pathlib import Path
from typing import Any

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.data.time_index.timeline import get_series_levels
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import Graph
from hiddentree.loading import wrap_fit_record
from hiddentree.number_formats import format_p_clause
from hiddentree.output.serialization import read_fit_record
from hiddentree.progress import track_progress
from hiddentree.study.cached_table import open_dataset
from hiddentree.study.metrics import contract_hidden_nodes
from hiddentree.study.stages import StageSettings
from hiddentree.study.windows.baseline import iter_shuffled_survivals
from hiddentree.study.windows.changes import find_changes
from hiddentree.study.windows.fits import RollingWindows, compute_survival

_WINDOW_COLUMNS = ["window", "start", "end"]
_SIGNIFICANCE_LEVEL = 0.05  # The conventional level.


def learn_windows(
    settings: StageSettings,
    edges_path: Path,
    summary_path: Path,
    baseline_path: Path,
    changes_path: Path,
    tree_path: Path,
    source_path: Path,
) -> None:
    """Learn a tree or graph for each rolling window of the rows in ``source_path``.

    ``edges_path`` gets all edges. ``summary_path`` gets a row per window with the mean absolute
    strength, and the ``survival``: the proportion of the previous window's edges that remain. A
    window that cannot be fitted has only its error message. ``baseline_path`` gets the mean
    survival, that in shuffled rows, and the p-value of a change. ``changes_path`` gets each edge's
    period of change. The model family is that of ``tree_path``, the fit of the whole table. Raise
    `InputError` if no window can be fitted, and as `RollingWindows` does.
    """
    full_result = wrap_fit_record(read_fit_record(tree_path))
    windows = RollingWindows(open_dataset(source_path, settings), full_result, settings)
    graphs, summary = _fit_all_windows(windows)
    graph_by_window = {index: graph for index, graph in enumerate(graphs) if graph is not None}
    if not graph_by_window:
        scope = ", counted over all units," if get_series_levels(windows.rows.index) else ""
        raise InputError(
            f"no window of {windows.size:,} rows{scope} could be fitted: "
            f"{summary['not_fitted'][0]}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    seed = settings.get("seed", 0)
    survival = summary["survival"].mean()
    shuffle_count = 0 if isnan(survival) else settings["windows"].get("shuffles")
    shuffled_survivals = iter_shuffled_survivals(windows, shuffle_count, seed)
    shuffled_survival = pd.Series(list(shuffled_survivals), dtype=float).mean()
    summary["shuffled_survival"] = shuffled_survival
    p_value, changes = find_changes(windows, graph_by_window.values(), seed)
    sentences = (
        *_describe_changes(p_value, changes),
        *_describe_survival(survival, shuffled_survival),
    )
    baseline = {
        "survival": survival,
        "shuffled_survival": shuffled_survival,
        "p_value": p_value,
        "description": " ".join(sentences),
    }

    edges = pd.concat({index: graph.to_edge_table() for index, graph in graph_by_window.items()})
    all_edges = summary[_WINDOW_COLUMNS].join(edges.droplevel(1), how="right")
    write_text(edges_path, to_escaped_csv(all_edges))
    write_text(summary_path, to_escaped_csv(summary))
    write_text(baseline_path, to_escaped_csv(pd.DataFrame([baseline])))
    write_text(changes_path, to_escaped_csv(changes))


def _fit_all_windows(windows: RollingWindows) -> tuple[list[Graph | None], pd.DataFrame]:
    """Return the graph of each of ``windows``, or None if it has none, and their summary table."""
    graphs: list[Graph | None] = []
    summary_rows = []
    for index, start_index in enumerate(track_progress(windows.start_indices, "Windows")):
        times = windows.times[start_index], windows.times[start_index + windows.size - 1]
        summary_row: dict[str, Any] = dict(zip(_WINDOW_COLUMNS, (index, *times), strict=True))
        summary_rows.append(summary_row)
        try:
            graph = windows.fit_window(windows.rows, index)
        except InputError as error:
            summary_row["not_fitted"] = str(error)
            graphs.append(None)
            continue
        strengths = [strength for _, strength in contract_hidden_nodes(graph)]
        summary_row["edges"] = len(strengths)
        summary_row["mean_strength"] = pd.Series(strengths, dtype=float).mean()
        summary_row["survival"] = compute_survival(graphs[-1] if graphs else None, graph)
        graphs.append(graph)
    return graphs, pd.DataFrame(summary_rows)


def _describe_changes(p_value: float, changes: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on the ``p_value`` of any change, and on the significant ``changes``."""
    if isnan(p_value):
        yield "The rows are too few, or too dependent on each other, to test for a change."
        return
    p_clause = format_p_clause(p_value)
    if p_value > _SIGNIFICANCE_LEVEL:
        yield f"No change in the dependence is significant ({p_clause})."
        return
    yield f"The dependence changed by more than sampling error explains ({p_clause})."
    significant_count = (changes["p_value"] <= _SIGNIFICANCE_LEVEL).sum()
    if not significant_count:
        yield "No single edge's change is significant."
        return
    first = changes.iloc[0]
    start, end = changes[["start", "end"]].astype(str).iloc[0]
    detail = f" ({first['measured_on']})" if first["measured_on"] else ""
    yield (
        f"The change is significant for {significant_count:,} of the {len(changes):,} tested "
        f"edges. The clearest is between {first['source']} and {first['target']}{detail}: a "
        f"correlation of {first['correlation_inside']:.2f} from {start} to {end}, "
        f"against {first['correlation_outside']:.2f} otherwise."
    )


def _describe_survival(survival: float, shuffled_survival: float) -> Iterator[str]:
    """Yield a sentence that compares ``survival`` with ``shuffled_survival``, where known."""
    if not isnan(survival):
        baseline = f", against {shuffled_survival:.0%} with the rows shuffled"
        ending = "" if isnan(shuffled_survival) else baseline
        yield f"From one window to the next, {survival:.0%} of the edges survive{ending}."
