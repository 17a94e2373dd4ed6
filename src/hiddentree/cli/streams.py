"""The command's two output streams: data on standard output, and messages on standard error."""

import click


def write_stdout(text: str) -> None:
    """Write ``text`` to standard output as UTF-8, whatever the terminal's encoding."""
    click.echo(text.encode(), nl=False)


def print_message(message: str) -> None:
    """Print ``message`` as a line on standard error."""
    click.echo(message, err=True)
