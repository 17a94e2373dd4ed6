"""The stage that compares the fits of a dataset's ``sweep``, and their edges."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.csv_export import to_escaped_csv
from hiddentree.edge_matching import divide_or_nan
from hiddentree.errors import InputError
from hiddentree.loading import wrap_fit_record
from hiddentree.output.serialization import read_fit_record
from hiddentree.structure import Structure
from hiddentree.study.column_pairs import build_pair_table, list_edge_keys, list_pair_keys
from hiddentree.study.config.merging import select_keys
from hiddentree.study.config.sweep import require_fit_for_each_value
from hiddentree.study.ground_truth import read_ground_truth
from hiddentree.study.metrics import compute_accuracy_metrics
from hiddentree.study.stages import StageSettings

_LAST_COLUMNS = ("not_fitted", "tree_path")
_COUNT_COLUMNS = (
    *("edges", "hidden_nodes", "factors", "n"),
    *("true_edges", "true_edges_found", "labelled_edges", "group_count"),
)


def aggregate_sweep(
    settings: StageSettings, fits_path: Path, edges_path: Path, pairs_path: Path, *input_paths: Path
) -> None:
    """Write the tables of ``settings["fits"]``. Raise `InputError` if a value has no fit.

    ``fits_path`` gets a row for each fit, ``edges_path`` one for each fit and edge, and
    ``pairs_path`` the edges after contracting hidden nodes. ``input_paths`` are any files of
    ``truth`` and ``labels``, and then each fit's outputs of `learn_combination`. No table has a
    likelihood, since fits may differ in their rows and scales.
    """
    values_by_fit = {number: fit["values"] for number, fit in enumerate(settings["fits"], 1)}
    summaries: dict[int, dict[str, Any]] = {}
    results: dict[int, Structure] = {}
    for number, fit in enumerate(settings["fits"], 1):
        summaries[number] = select_keys(fit, "not_fitted")
        if "input_index" in fit:
            tree_path, summary_path = input_paths[fit["input_index"] :][:2]
            summaries[number] = json.loads(summary_path.read_bytes())
        if "not_fitted" not in summaries[number]:
            results[number] = wrap_fit_record(read_fit_record(tree_path))
            summaries[number]["tree_path"] = tree_path.as_posix()
    reasons = [summary.get("not_fitted") for summary in summaries.values()]
    errors = [InputError(reason) if reason else None for reason in reasons]
    require_fit_for_each_value(list(zip(values_by_fit.values(), errors, strict=True)))

    pair_keys = {number: set(list_pair_keys(result.graph)) for number, result in results.items()}
    first_keys = next(iter(pair_keys.values()))
    for number, result in results.items():
        keys = pair_keys[number]
        overlap = divide_or_nan(len(keys & first_keys), len(keys | first_keys))
        summaries[number] = (
            _summarize_result(result, overlap)
            | _score_result(result, settings, input_paths)
            | summaries[number]
        )
    measures = pd.DataFrame(list(summaries.values()), index=list(summaries))
    measures = measures.astype({name: "Int64" for name in _COUNT_COLUMNS if name in measures})
    names = [name for name in measures if name not in _LAST_COLUMNS]
    values = pd.DataFrame(list(values_by_fit.values()), index=list(values_by_fit))
    fit_table = values.join(measures.reindex(columns=[*names, *_LAST_COLUMNS]))
    write_text(fits_path, to_escaped_csv(fit_table.reset_index(names="fit")))

    fit_counts = Counter(key for keys in pair_keys.values() for key in keys)
    edges = _stack_tables({n: _build_edge_table(fit, fit_counts) for n, fit in results.items()})
    edges["fit_count"] = edges.pop("fit_count")  # Last, after every fit's own columns.
    write_text(edges_path, to_escaped_csv(values.join(edges, how="right").reset_index(names="fit")))
    pairs = _stack_tables({number: build_pair_table(fit) for number, fit in results.items()})
    write_text(pairs_path, to_escaped_csv(pairs.reset_index(names="fit")))


def _summarize_result(result: Structure, overlap: float) -> dict[str, Any]:
    """Return the measures of ``result``, whose edges have this ``overlap`` with the first fit's."""
    fit_record = result.fit_record
    return {
        "edges": len(result.edges),
        "hidden_nodes": len(result.hidden),
        "factors": len(fit_record.factor_names),
        "n": round(result.edges["n"].max()) if len(result.edges) else None,
        "explained_fraction": fit_record.explained_fraction,
        "check_p_value": fit_record.fit_check.p_value if fit_record.fit_check else None,
        "overlap_with_first": overlap,
        "rating": result.verdict.rating,
        "verdict": result.verdict.headline,
    }


def _score_result(
    result: Structure, settings: StageSettings, ground_truth_paths: Sequence[Path]
) -> dict[str, float]:
    """Score ``result`` on any ``truth`` and ``labels`` in ``settings`` that match its columns.

    ``ground_truth_paths`` starts with a file for each of them that is a path.
    """
    remaining_paths = iter(ground_truth_paths)
    observed_nodes = result.nodes[: result.graph.observed_count]
    pairs_by_key = {}
    for key, value in select_keys(settings, "truth", "labels").items():
        source = next(remaining_paths) if isinstance(value, str) else value
        with suppress(InputError):  # `score_dataset` reports an invalid file.
            pairs_by_key[key], _ = read_ground_truth(key, source, observed_nodes)
    labels = dict(pairs_by_key.get("labels", ())) or None
    metrics = compute_accuracy_metrics(
        result, pairs_by_key.get("truth"), labels, settings.get("groups")
    )
    del metrics["edges"]  # It counts contracted edges.
    return metrics


def _build_edge_table(result: Structure, fit_counts: Counter[Any]) -> pd.DataFrame:
    """Return the edges of ``result``, with the ``fit_counts`` of those between two columns."""
    edges = result.edges
    hidden_mask = edges[["source", "target"]].isin(result.hidden).any(axis=1)
    counts = pd.Series([fit_counts[key] for key in list_edge_keys(edges)], dtype="Int64")
    return edges.assign(fit_count=counts.mask(hidden_mask))


def _stack_tables(table_by_fit: dict[int, pd.DataFrame]) -> pd.DataFrame:
    """Return the rows of all tables, indexed by the number of their fit."""
    return pd.concat(table_by_fit).droplevel(1)
