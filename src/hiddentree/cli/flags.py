"""Command-line flags, derived from the declarations in `hiddentree.options`.

A flag's syntax is looked up by its option's type alias. Evaluating the alias for its JSON schema
would import pydantic, which a command with default options does not need.
"""

import csv
import json
import re
from collections.abc import Callable, Iterable
from typing import Any, get_args

import click

from hiddentree import option_types
from hiddentree.dataset_settings import collect_dataset_options
from hiddentree.option_group import OptionSpec

type _NoiseValue = float | list[Any]

# A flag of any other type takes one string.
_CLICK_TYPE_BY_NUMERIC_TYPE: dict[object, click.ParamType[Any]] = {
    option_types.NonNegativeInteger: click.INT,
    option_types.PermutationCount: click.INT,
    option_types.PositiveInteger: click.INT,
    option_types.ResampleCount: click.INT,
    option_types.RowNumber: click.INT,
    option_types.PositiveNumber: click.FLOAT,
    option_types.SignificanceLevel: click.FLOAT,
}
_ARGUMENT_COUNT_BY_REPEATABLE_TYPE: dict[object, int] = {
    option_types.ColumnKinds: 1,
    option_types.ColumnList: 1,
    option_types.ColumnOrList: 1,
    option_types.EdgeList: 2,
    option_types.EpsilonSetting: 1,
    option_types.NoiseSetting: 1,
    option_types.Periods: 1,
    option_types.StringList: 1,
}


def add_option_flags(option_names: Iterable[str]) -> Callable[[click.Command], click.Command]:
    """Return a decorator that appends a flag for each of ``option_names`` to a command."""

    def append_flags(command: click.Command) -> click.Command:
        options = collect_dataset_options()
        command.params += [_build_flag(options[name]) for name in option_names]
        return command

    return append_flags


def select_set_flags(flag_values: dict[str, Any]) -> dict[str, Any]:
    """Return ``flag_values`` without the omitted flags that have no default."""
    return {name: value for name, value in flag_values.items() if value not in (None, ())}


def _build_flag(option: OptionSpec) -> click.Option:
    """Return the flag of ``option``. It can be repeated if the value is a list or a mapping."""
    flag_name = option.name.replace("_", "-")
    if option.value_type is option_types.Boolean:
        return _build_boolean_flag(option, flag_name)
    if option.value_type in _ARGUMENT_COUNT_BY_REPEATABLE_TYPE:
        callback, syntax_help = _MAPPING_PARSERS.get(option.name, (None, ""))
        return click.Option(
            [f"--{flag_name}"],
            multiple=True,
            default=(),
            nargs=_ARGUMENT_COUNT_BY_REPEATABLE_TYPE[option.value_type],
            callback=callback,
            metavar=option.metavar,
            help=f"{option.help}{syntax_help} Can be repeated.",
        )
    click_type = _CLICK_TYPE_BY_NUMERIC_TYPE.get(option.value_type, click.STRING)
    match get_args(option.value_type):
        case (_, option_types.OneOf(choices)):
            click_type = click.Choice(choices)
    return click.Option(
        [f"--{flag_name}"],
        type=click_type,
        default=option.default,
        metavar=option.metavar,
        help=option.help,
    )


def _build_boolean_flag(option: OptionSpec, flag_name: str) -> click.Option:
    """Return ``--<flag_name>``, or ``--no-<flag_name>`` if ``option`` is true by default."""
    help_text = option.help
    if option.default:
        flag_name = f"no-{flag_name}"
        help_text = f"Do not {help_text[0].lower()}{help_text[1:]}"
    return click.Option(
        [f"--{flag_name}", option.name],
        flag_value=not option.default,
        default=option.default,
        help=help_text,
    )


def _parse_noise_flags(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> str | _NoiseValue | dict[str, _NoiseValue] | None:
    """Parse the ``values`` of the repeatable flag --noise or --epsilon; None if it is absent.

    The values are "estimate", one number or matrix for all columns, or COLUMN=VALUE assignments.
    """
    if values in ((), ("estimate",)):
        return values[0] if values else None
    try:
        if len(values) == 1 and "=" not in values[0]:
            return _parse_number_or_matrix(values[0])
        assignments = (value.rsplit("=", 1) for value in values)
        return {column: _parse_number_or_matrix(text) for column, text in assignments}
    except ValueError:
        raise click.BadParameter(
            "expected one number, or COLUMN=NUMBER for each noisy column. Write a confusion matrix "
            "as [[0.9,0.1],[0.2,0.8]]"
        ) from None


def _parse_number_or_matrix(text: str) -> _NoiseValue:
    """Parse ``text`` as a float or a JSON array, in which ".5" is allowed for "0.5"."""
    if not text.lstrip().startswith("["):
        return float(text)
    return json.loads(re.sub(r"(?<!\d)\.", "0.", text))


def _parse_kinds_flags(
    _context: click.Context, _option: click.Parameter, values: tuple[str, ...]
) -> dict[str, str | list[str]] | None:
    """Parse the ``values`` of --kinds into each column's variable kind or list of categories."""
    if not all("=" in value for value in values):
        raise click.BadParameter("expected COLUMN=KIND, or COLUMN=LOW,MIDDLE,HIGH")
    assignments = (value.split("=", 1) for value in values)
    return {
        column: next(csv.reader([text])) if "," in text else text for column, text in assignments
    } or None


# For each option that takes COLUMN=VALUE: its click callback, and the help on its syntax.
_MAPPING_PARSERS = {
    "noise": (_parse_noise_flags, " For one column, write COLUMN=X."),
    "epsilon": (_parse_noise_flags, " For one column, write COLUMN=X."),
    "kinds": (_parse_kinds_flags, " Separate categories with commas."),
}
