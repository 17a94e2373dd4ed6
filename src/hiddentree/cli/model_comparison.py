"""The command ``hiddentree compare-models``."""

from typing import Any

import click

from hiddentree.cli.flags import add_option_flags, select_set_flags
from hiddentree.cli.streams import write_stdout
from hiddentree.dataset_settings import MODEL_COMPARISON_IGNORED_OPTIONS
from hiddentree.options import FitOptions, ReadOptions, TransformOptions
lazy from hiddentree.csv_export import to_escaped_csv
lazy from hiddentree.undirected.model_comparison import compare_models


@add_option_flags(
    name
    for group in (TransformOptions, FitOptions, ReadOptions)
    for name in group.get_option_specs()
    if name not in MODEL_COMPARISON_IGNORED_OPTIONS
)
@click.command("compare-models")
@click.argument("path", type=click.Path())
def run_compare_models_command(path: str, **flag_values: Any) -> None:
    """Compare a tree, a latent tree, factors and a graph.

    PATH is a table, as for learn. Each model's cross-validated log-likelihood, explained fraction,
    edge count and options are written to standard output as CSV.
    """
    models = compare_models(path, **select_set_flags(flag_values))
    write_stdout(to_escaped_csv(models.reset_index()))
