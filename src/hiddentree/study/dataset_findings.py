"""The sentences on a dataset's result tables, which the index and the dataset's page share."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hiddentree.csv_export import unescape_formula
from hiddentree.errors import format_names
from hiddentree.fit_record import FitRecord
from hiddentree.number_formats import format_p_clause
from hiddentree.output.fit_summary import FitSummary, summarize_fit
from hiddentree.output.next_steps import NextStep
from hiddentree.output.option_syntax import ConfigSyntax

type ResultTables = Mapping[str, pd.DataFrame]  # A dataset's tables, by kind.
type _AccuracyRow = Mapping[Any, Any]

_MIN_ACCEPTABLE_RECALL = 0.5  # Below it, most of the true edges are missing.
_GROUP_TEST_LEVEL = 0.05  # The conventional level, at which the chart emphasizes an edge too.
_CLOSE_STANDARD_ERROR_COUNT = 2  # The conventional margin, of a 95% interval.
_NAME_COLUMNS = ("source", "target", "rival_source", "rival_target", "column", "unknown_names")


def read_result_table(path: Path) -> pd.DataFrame:
    """Read a stage's CSV file, with names and a sweep's options as the text that the user wrote."""
    text_columns = [*_NAME_COLUMNS, *list_swept_options(pd.read_csv(path, nrows=0))]
    table = pd.read_csv(
        path, dtype=dict.fromkeys(text_columns, str), keep_default_na=False, na_values=[""]
    )
    for column in table.columns.intersection(text_columns):
        table[column] = table[column].map(unescape_formula, na_action="ignore")
    return table


def list_swept_options(table: pd.DataFrame) -> list[str]:
    """List the options of a sweep's ``table``, between ``fit`` and ``edges``; else return []."""
    columns = list(table)
    return columns[1 : columns.index("edges")] if {"fit", "edges"} <= set(columns) else []


def list_group_names(comparison_table: pd.DataFrame) -> list[str]:
    """List the groups of rows that have a column of strengths in ``comparison_table``."""
    prefix = "strength_"
    return [name.removeprefix(prefix) for name in comparison_table if name.startswith(prefix)]


def summarize_dataset(
    fit_record: FitRecord, tables: ResultTables, syntax: ConfigSyntax
) -> FitSummary:
    """Return the verdict on ``fit_record``, with its advice in ``syntax``.

    A recall of the true edges below `_MIN_ACCEPTABLE_RECALL`, in ``tables``, makes the rating poor.
    """
    summary = summarize_fit(fit_record, syntax)
    if (
        "accuracy" in tables
        and tables["accuracy"].iloc[0].get("recall", 1) < _MIN_ACCEPTABLE_RECALL
    ):
        step = NextStep("Score other options against the same truth, with the key sweep.")
        command_steps = [step for step in summary.next_steps if step.command]
        return FitSummary(
            "poor",
            "Most of the true edges are missing.",
            summary.reasons,
            [*(command_steps if summary.rating != "good" else ()), step],
        )
    return summary


def describe_results(fit_record: FitRecord, tables: ResultTables) -> dict[str, list[str]]:
    """Return the sentences on each of ``tables`` that has a summary, by its kind."""
    describer_by_kind: dict[str, Callable[[pd.DataFrame], Iterator[str]]] = {
        "accuracy": lambda table: _describe_accuracy(table, bool(fit_record.graph.hidden_nodes)),
        "models": _describe_models,
        "sweep": _describe_sweep,
        "windows": lambda table: _describe_windows(table, tables["windows_baseline"]),
        "comparison": _describe_comparison,
        "plan": _describe_plan,
    }
    return {
        kind: list(describe(tables[kind]))
        for kind, describe in describer_by_kind.items()
        if kind in tables
    }


def select_figures(
    figures: list[dict[str, Any]], fit_record: FitRecord, tables: ResultTables
) -> list[dict[str, Any]]:
    """Return those of a dataset's ``figures`` that are not empty, with captions that fit them."""
    is_empty_by_kind = {
        "loadings": not fit_record.factor_names,
        "trajectories": not fit_record.graph.hidden_nodes,
    }
    figures = [dict(figure) for figure in figures if not is_empty_by_kind.get(figure["kind"])]
    for figure in figures:
        if figure["kind"] == "copies" and "not_run" in tables["copies"]:
            reason = tables["copies"]["not_run"][0]
            figure["caption"] = f"The edges by strength. No noisy copies were made: {reason}."
    return figures


def _describe_comparison(comparison_table: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on whether the groups of rows differ, and in which edge, if it was tested."""
    groups_text = f"groups of rows ({format_names(list_group_names(comparison_table))})"
    if "overall_p_value" not in comparison_table:
        yield f"Its {groups_text} were fitted separately, with no test of their difference."
        return
    if comparison_table.empty:
        return
    edge = comparison_table.sort_values("p_value", kind="stable").iloc[0]
    p_value = edge["overall_p_value"]
    yield f"The test for any difference between its {groups_text} gives {format_p_clause(p_value)}."
    if edge["p_value"] <= _GROUP_TEST_LEVEL:
        yield (
            f"The edge that differs most clearly is {edge['source']} – {edge['target']} (adjusted "
            f"{format_p_clause(edge['p_value'])})."
        )
    elif p_value <= _GROUP_TEST_LEVEL:
        yield f"That is significant at {_GROUP_TEST_LEVEL:.0%}, but no single edge's difference is."
    else:
        yield "That is no evidence of a difference, but does not show that they are equal."


def _describe_models(model_table: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on the best model of ``model_table``, and on those that are about as good."""
    models = model_table.set_index("model")
    best_name = models["log_likelihood"].idxmax()
    yield f"Of the models compared, {best_name!r} predicts held-out rows best."
    others = models.drop(index=best_name)
    close_mask = -others["difference"] <= _CLOSE_STANDARD_ERROR_COUNT * others["difference_error"]
    if close_mask.any():
        yield (
            f"Within {_CLOSE_STANDARD_ERROR_COUNT} standard errors of it: "
            f"{format_names(others.index[close_mask])}."
        )


def _describe_sweep(sweep_table: pd.DataFrame) -> Iterator[str]:
    """Yield sentences on ``sweep_table``, with a row per fit: its best fit, and any that failed."""
    option_names = list_swept_options(sweep_table)

    def format_fit(index: Any) -> str:
        """Return the swept options of the fit in the row ``index``."""
        return ", ".join(f"{name}: {sweep_table.at[index, name]}" for name in option_names)

    yield f"The sweep over {format_names(option_names)} has {len(sweep_table):,} fits."
    overlaps = sweep_table["overlap_with_first"].dropna()
    if len(overlaps) > 1 and overlaps.min() == 1:
        yield "Their edges are the same."
    elif len(overlaps) > 1:
        yield (
            f"The fit that differs most from the first ({format_fit(overlaps.idxmin())}) shares "
            f"with it {overlaps.min():.0%} of the edges that either has."
        )
    if len(reasons := sweep_table["not_fitted"].dropna()):
        yield (
            f"Of these, {len(reasons):,} could not be fitted. The first has "
            f"{format_fit(reasons.index[0])}, and its reason is: "
            f"{reasons.iloc[0].removesuffix('.')}."
        )


def _describe_accuracy(accuracy_table: pd.DataFrame, has_hidden_nodes: bool) -> Iterator[str]:
    """Yield sentences that compare the fit with the ground truth.

    The first row of ``accuracy_table`` scores the fit, and any second row the Chow-Liu baseline.
    ``has_hidden_nodes`` adds a sentence on how hidden nodes are scored.
    """
    fit_row, *baseline_rows = accuracy_table.to_dict("records")

    def format_baseline(format_value: Callable[[_AccuracyRow], object]) -> str:
        """Return ``format_value`` of the baseline's row, if any, as a parenthetical remark."""
        return "".join(f" (plain Chow-Liu: {format_value(row)})" for row in baseline_rows)

    if has_hidden_nodes:
        yield "For its score, each hidden node counts as its closest column."
    if "true_edges" in fit_row:
        yield (
            f"It has {fit_row['true_edges_found']} of the {fit_row['true_edges']} true edges"
            f"{format_baseline(lambda row: row['true_edges_found'])}."
        )
    if "labelled_edges" in fit_row:
        yield (
            f"Between labelled columns, {_format_within_group_count(fit_row)} edges are within a "
            f"group{format_baseline(_format_within_group_count)}."
        )
        if edge_count := fit_row["labelled_edges"]:
            yield f"The maximum is {round(edge_count * fit_row['max_edges_within_a_group'])}."
    if "adjusted_rand" in fit_row:
        yield (
            f"The number of groups is {fit_row['group_count']}, and their adjusted Rand index with "
            f"the labels is {fit_row['adjusted_rand']:.2f}."
        )
    if isinstance(fit_row["unknown_names"], str):
        yield f"These names match no column, and were not scored: {fit_row['unknown_names']}."


def _format_within_group_count(row: _AccuracyRow) -> str:
    """Return "k of n", where k of the n labelled edges in ``row`` are within a group."""
    edge_count = row["labelled_edges"]
    within_count = round(edge_count * row["edges_within_a_group"]) if edge_count else 0
    return f"{within_count} of {edge_count}"


def _describe_plan(summary_table: pd.DataFrame) -> Iterator[str]:
    """Yield the plan in the one row of ``summary_table`` and its limits, or why there is none."""
    plan = summary_table.iloc[0].dropna()
    if "not_planned" in plan:
        yield f"No study was planned: {plan['not_planned']}."
        return
    yield plan["description"]
    if tied_count := plan["tied_edge_count"]:
        yield f"The plan does not cover the edges that are tied with a rival ({tied_count:,})."
    if "notes" in plan:
        yield plan["notes"]


def _describe_windows(window_table: pd.DataFrame, baseline_table: pd.DataFrame) -> Iterator[str]:
    """Yield sentences that summarize ``window_table``, which has a row per rolling window.

    They count any windows that could not be fitted, and any without edges. Others compare the
    survival of edges with ``baseline_table``, and name the window with the largest mean strength.
    """
    if "not_fitted" in window_table:
        reasons = window_table["not_fitted"].dropna()
        yield (
            f"Of the {len(window_table):,} windows, {len(reasons):,} could not be fitted. The "
            f"first reason is: {reasons.iloc[0].removesuffix('.')}."
        )
    nonempty_windows = window_table.dropna(subset="mean_strength")
    if empty_count := window_table["edges"].eq(0).sum():
        yield f"Of the {len(window_table):,} windows, {empty_count:,} have no edge."
    yield from baseline_table["description"].dropna()
    if len(nonempty_windows) > 1:
        strengths = nonempty_windows["mean_strength"]
        window_start, window_end = (
            window_table.at[strengths.idxmax(), column] for column in ("start", "end")
        )
        yield (
            f"The edges are strongest in the window from {window_start} to {window_end}: "
            f"{strengths.max():#.2g}, against a median of {strengths.median():#.2g}."
        )
