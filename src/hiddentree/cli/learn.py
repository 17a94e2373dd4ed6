"""The command ``hiddentree learn``."""

from pathlib import Path
from typing import Any

import click

from hiddentree.cli.flags import add_option_flags, select_set_flags
from hiddentree.cli.streams import print_message, write_stdout
from hiddentree.dataset_settings import (
    collect_dataset_options,
    exclude_group_column,
    has_coefficients,
    has_summary_tables,
    may_have_factors,
    may_have_trajectories,
    validate_applicable_options,
)
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.options import SummaryOptions
lazy from hiddentree.cli.output_directory import OutputDirectory
lazy from hiddentree.csv_export import to_escaped_csv
lazy from hiddentree.output.fit_summary import describe_edge_order, summarize_fit
lazy from hiddentree.output.option_syntax import FlagSyntax, translate_options
lazy from hiddentree.study.cached_table import open_dataset
lazy from hiddentree.study.dataset_comparison import (
    compare_dataset_groups,
    render_comparison_files,
)
lazy from hiddentree.study.dataset_fit import (
    fit_dataset,
    format_coefficients_and_pair_scores,
    format_imputations,
    format_scores_and_groups,
    format_trajectories,
    render_loadings_files,
    render_output_files,
)
lazy from hiddentree.study.jobs.provenance import format_public_path

_OUTPUT_FILE_NAMES = ("edges.csv", "tree.json", "tree.png", "tree.pdf", "tree.html")
_SUMMARY_FILE_NAMES = ("scores.csv", "groups.csv")
_COEFFICIENT_FILE_NAMES = ("coefficients.csv", "pair_scores.csv")
_LOADINGS_FILE_NAMES = ("loadings.csv", "loadings.png", "loadings.pdf")
_COMPARISON_FILE_NAMES = ("comparison.csv", "comparison.png", "comparison.pdf")


@add_option_flags(collect_dataset_options())
@click.command("learn")
@click.argument("path", type=click.Path())
@click.option(
    "--out",
    "output_path",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Also write the edges, the saved tree, its figure and its HTML page to this directory. "
    "Hidden nodes, factors, --states or --groups add the scores and the groups, factors add their "
    "loadings, and --group-column adds the comparison and its figure. --directed adds the "
    "coefficients, the pair scores and the scores of hidden processes.",
)
def run_learn_command(path: str, output_path: Path | None, **flag_values: Any) -> None:
    """Learn the dependency tree or graph of a table.

    PATH is a table, or a directory with one price file per ticker. The edges are written to
    standard output as CSV, and the notes and the verdict to standard error. With --group-column,
    the edges and the notes are those of the comparison of its groups.
    """
    settings = select_set_flags(flag_values)
    validate_applicable_options(settings)
    summary_options = SummaryOptions.from_mixed_settings(settings).get_non_default_options()
    if summary_options and not output_path:
        raise InputError(
            f"--{min(summary_options)} is written to a file, so it needs --out",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    file_names = list(_OUTPUT_FILE_NAMES)
    if has_summary_tables(settings):
        file_names += _SUMMARY_FILE_NAMES
    if has_coefficients(settings):
        file_names += _COEFFICIENT_FILE_NAMES
    if may_have_trajectories(settings):
        file_names.append("scores.csv")
    has_comparison = "group_column" in settings
    if has_comparison:
        file_names += _COMPARISON_FILE_NAMES
    if settings.get("imputations"):
        file_names.append("imputations.csv")
    possible_names = [*file_names, *(_LOADINGS_FILE_NAMES if may_have_factors(settings) else ())]
    output_directory = (
        OutputDirectory(output_path, "learn", possible_names, path) if output_path else None
    )

    comparison = compare_dataset_groups(path, settings) if has_comparison else None
    if comparison is None or output_directory is not None:
        dataset = open_dataset(path, exclude_group_column(settings))
        result = fit_dataset(dataset, settings)
    if comparison is None:
        syntax = FlagSyntax(path, settings, str(output_path) if output_path else None)
        notes = translate_options(result.fit_record, syntax).graph.notes
        summary = summarize_fit(result.fit_record, syntax)
        messages = [*map(str, notes), *describe_edge_order(result.graph), str(summary)]
    else:
        messages = comparison.notes
    for message in messages:
        print_message(message)
    if output_directory is not None:
        # A page may be shared, so it shows no directory outside the working directory.
        syntax = FlagSyntax(
            format_public_path(path), settings, format_public_path(str(output_path))
        )
        file_contents = render_output_files(result, Path(path).name, settings, syntax)
        if has_summary_tables(settings):
            file_contents += map(
                str.encode, format_scores_and_groups(result, dataset.table, settings)
            )
        if has_coefficients(settings):
            file_contents += map(str.encode, format_coefficients_and_pair_scores(result))
        if may_have_trajectories(settings):
            file_contents.append(format_trajectories(result, dataset.table).encode())
        if comparison is not None:
            file_contents += render_comparison_files(comparison.table)
        if settings.get("imputations"):
            file_contents.append(format_imputations(dataset, dataset.table, settings).encode())
        content_by_name = dict(zip(file_names, file_contents, strict=True))
        content_by_name |= render_loadings_files(result)
        output_directory.write_files(content_by_name)
        print_message(f"Wrote {', '.join(content_by_name)} in {output_path}.")
    write_stdout(to_escaped_csv(comparison.table if comparison else result.edges))
