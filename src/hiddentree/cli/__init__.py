"""The ``hiddentree`` command. It imports the numerical libraries only after parsing arguments."""

import click

from hiddentree.cli.learn import run_learn_command
from hiddentree.cli.model_comparison import run_compare_models_command
from hiddentree.cli.simulation import run_plan_command, run_simulate_command
from hiddentree.cli.streams import print_message
from hiddentree.program import configure_short_lived_process, print_font_warning_once
from hiddentree.version import __version__
lazy from hiddentree.study.scaffold import create_study


@click.command("init")
@click.argument("directory", metavar="DIR", type=click.Path(file_okay=False))
def run_init_command(directory: str) -> None:
    """Create a study directory for `snakemake --cores N`. No file is overwritten."""
    written_count, existing_paths = create_study(directory)
    for path in existing_paths:
        print_message(f"Kept your {path}.")
    print_message(f"Wrote {written_count} files. In {directory}, run: snakemake --cores 2")


@click.group(
    commands=[
        run_compare_models_command,
        run_init_command,
        run_learn_command,
        run_plan_command,
        run_simulate_command,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__)
def dispatch_command() -> None:
    """Recover the tree of dependencies behind noisy or partly hidden data."""
    click.get_current_context().with_resource(print_font_warning_once())


def main() -> None:
    """Run the command in ``sys.argv``. An error that the user can fix is reported in one line."""
    with configure_short_lived_process():
        dispatch_command(prog_name="hiddentree")
