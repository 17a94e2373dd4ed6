"""Advised options and commands, in the syntax of Python, of the command line or of a config."""

import ast
import csv
import io
import json
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

lazy import yaml

from hiddentree.dataset_settings import collect_dataset_options, find_graph_option
from hiddentree.diagnostics import NoteCode
from hiddentree.fit_record import FitRecord
from hiddentree.options import DirectedOptions, FitOptions, ReadOptions, TransformOptions
from hiddentree.provenance import is_array_placeholder

type OptionValues = Mapping[str, Any]

_NOTE_CODES = (NoteCode.MODEL_ADVICE, NoteCode.MODEL_SELECTION)
_OPTIONS_PATTERN = re.compile(r"(?:(?<=fit it with )|(?<=\())(?:\w+='?\w+'?(?:, )?)+(?=[.)])")
_DEFAULT_OUTPUT_DIRECTORY = "fit"
# The options that select a class of model. Some values of each conflict with those of another.
_MODEL_OPTIONS = frozenset(
    {"method", "structure", "factor_count", "states", "noise", "epsilon", "given", "hidden"}
)


class OptionSyntax(ABC):
    """The interface through which a user ran a fit, and in which advice is written."""

    @abstractmethod
    def format_name(self, name: str) -> str:
        """Format the name of the option ``name``, for a sentence."""

    @abstractmethod
    def format_options(self, values: OptionValues) -> str:
        """Format the options ``values``, for a sentence."""

    @abstractmethod
    def format_fit_command(self, fit_record: FitRecord, changes: OptionValues) -> str:
        """Return the code that repeats the fit ``fit_record``, with the options ``changes``."""

    @abstractmethod
    def format_plan_command(self) -> str:
        """Return the code that plans a study from the fit; "" if it has already been planned."""


class PythonSyntax(OptionSyntax):
    """Python code, in which ``data`` is the fitted table and ``result`` is its fit."""

    def format_name(self, name: str) -> str:
        return name

    def format_options(self, values: OptionValues) -> str:
        return ", ".join(
            f"{name}={name if is_array_placeholder(name, value) else repr(value)}"
            for name, value in values.items()
        )

    def format_fit_command(self, fit_record: FitRecord, changes: OptionValues) -> str:
        arguments = self.format_options(select_python_arguments(fit_record, changes))
        function_name = "learn_directed" if fit_record.graph.is_directed else "learn"
        return f"result = ht.{function_name}(data{', ' if arguments else ''}{arguments})"

    def format_plan_command(self) -> str:
        return "print(ht.plan_study(result).description)"


@dataclass(frozen=True)
class FlagSyntax(OptionSyntax):
    """Shell commands, for a run of ``hiddentree learn`` on ``path`` with the flags ``settings``.

    ``output_directory`` is the value of its flag ``--out``.
    """

    path: str
    settings: OptionValues
    output_directory: str | None

    def format_name(self, name: str) -> str:
        return f"--{name.replace('_', '-')}"

    def format_options(self, values: OptionValues) -> str:
        """Format ``values`` as flags. A value that is None or True is set by omitting a flag.

        >>> FlagSyntax("a.csv", {}, None).format_options({"states": None, "factor_count": 1})
        '--factor-count 1 without --states'
        """
        flags = []
        omissions = []
        for name, value in values.items():
            if value is None or value is True:
                omissions.append(f"without {self.format_name(f'no_{name}' if value else name)}")
            else:
                flags.append(shlex.join(self._iter_arguments(name, value)))
        return " ".join(flags + omissions)

    def format_fit_command(self, fit_record: FitRecord, changes: OptionValues) -> str:
        return self._format_learn_command(changes, self.output_directory)

    def format_plan_command(self) -> str:
        directory = self.output_directory or _DEFAULT_OUTPUT_DIRECTORY
        tree_path = _format_path_argument(PurePath(directory, "tree.json").as_posix())
        command = shlex.join(["hiddentree", "plan", tree_path])
        if self.output_directory:
            return command
        return f"{self._format_learn_command({}, directory)}\n{command}"

    def _format_learn_command(self, changes: OptionValues, output_directory: str | None) -> str:
        """Return the quoted command of this run, with ``changes`` and ``output_directory``."""
        options = collect_dataset_options()
        arguments = ["hiddentree", "learn", _format_path_argument(self.path)]
        for name, value in {**self.settings, **changes}.items():
            default = options[name].default
            # A flag that also takes "auto" holds its default 0 as text.
            if value not in (None, default) and (value, default) != ("0", 0):
                arguments += self._iter_arguments(name, value)
        if output_directory:
            arguments += ["--out", output_directory]
        return shlex.join(arguments)

    def _iter_arguments(self, name: str, value: Any) -> Iterator[str]:
        """Yield the unquoted arguments that give the option ``name`` its non-default ``value``."""
        if isinstance(value, bool):
            yield self.format_name(name if value else f"no_{name}")
            return
        format_item = _format_kind if name == "kinds" else _format_scalar_or_matrix
        if isinstance(value, Mapping):
            value = [f"{column}={format_item(item)}" for column, item in value.items()]
        elif name == "noise" or not isinstance(value, list | tuple):
            value = [format_item(value)]
        for item in value:
            yield self.format_name(name)
            yield from map(str, item if isinstance(item, list | tuple) else [item])


@dataclass(frozen=True)
class ConfigSyntax(OptionSyntax):
    """Keys of the dataset ``entry_name`` in a config.

    ``simulation_keys`` are those of "plan" and "copies" that the entry enables, and
    ``swept_options`` are the keys of its ``sweep``.
    """

    entry_name: str
    simulation_keys: Sequence[str] = ()
    swept_options: Sequence[str] = ()

    def format_name(self, name: str) -> str:
        return name

    def format_options(self, values: OptionValues) -> str:
        """Format ``values`` as the entries of a YAML mapping.

        >>> ConfigSyntax("a").format_options({"structure": "graph", "states": None})
        'structure: graph, states: null'
        """
        return yaml.safe_dump(dict(values), default_flow_style=True, sort_keys=False).strip("{}\n")

    def format_fit_command(self, fit_record: FitRecord, changes: OptionValues) -> str:
        if find_graph_option(changes):  # Only a plain tree is simulated.
            changes = {**changes, **dict.fromkeys(self.simulation_keys, False)}
        # A swept value that conflicts with ``changes`` would stop the run.
        changed_options = _MODEL_OPTIONS.intersection(changes)
        removed_options = [
            name
            for name in self.swept_options
            if name in _MODEL_OPTIONS and changed_options - {name}
        ]
        if not removed_options:
            return self._format_entry(changes)
        is_empty = len(removed_options) == len(self.swept_options)
        sweep = None if is_empty else dict.fromkeys(removed_options)
        text = self._format_entry({**changes, "sweep": sweep})
        return f"{text}  # A sweep of {', '.join(removed_options)} may conflict with this model."

    def format_plan_command(self) -> str:
        return "" if "plan" in self.simulation_keys else self._format_entry({"plan": True})

    def _format_entry(self, values: OptionValues) -> str:
        """Return the YAML that sets ``values`` in the entry, after a comment on how to use it."""
        config = {"datasets": {self.entry_name: dict(values)}}
        text = yaml.safe_dump(config, sort_keys=False, allow_unicode=True)
        return f"# Set these keys in your config, and run snakemake again.\n{text.rstrip()}"


PYTHON_SYNTAX = PythonSyntax()


def select_python_arguments(fit_record: FitRecord, changes: OptionValues) -> dict[str, Any]:
    """Return the non-default keyword arguments that repeat ``fit_record``, with ``changes``."""
    is_directed = fit_record.graph.is_directed
    groups = TransformOptions, ReadOptions, DirectedOptions if is_directed else FitOptions
    defaults: dict[str, Any] = {
        name: [] if option.default == () else option.default
        for group in groups
        for name, option in group.get_option_specs().items()
    }
    defaults |= {"names": None} if is_directed else {"check": False}
    if not fit_record.preprocessing.allows_unit_roots:
        defaults["transform"] = "none"  # The provenance records the default as this.
    values = {**fit_record.preprocessing.options, **fit_record.options, **changes}
    values.setdefault("structure", fit_record.structure)
    return {name: value for name, value in values.items() if value != defaults.get(name, value)}


def _format_path_argument(path: str) -> str:
    """Return ``path`` in a form that a command does not read as a flag."""
    return f"./{path}" if path.startswith("-") else path


def _format_scalar_or_matrix(value: object) -> str:
    """Format a flag's ``value``: a matrix as JSON, and anything else as its string."""
    return json.dumps(value) if isinstance(value, list) else str(value)


def _format_kind(kind: str | list[str]) -> str:
    """Format a column's ``kind`` for the flag ``--kinds``: a list of categories as a CSV row."""
    if isinstance(kind, str):
        return kind
    with io.StringIO() as row:
        csv.writer(row, lineterminator="").writerow(kind)
        return row.getvalue()


def translate_options(fit_record: FitRecord, syntax: OptionSyntax) -> FitRecord:
    """Return ``fit_record``, with the options that its notes give written in ``syntax``."""

    def translate_match(match: re.Match[str]) -> str:
        """Return the keyword arguments in ``match``, in the other syntax."""
        assignments = re.findall(r"(\w+)=('?\w+'?)", match[0])
        try:
            values = {name: ast.literal_eval(text) for name, text in assignments}
        except ValueError, SyntaxError:  # It is part of a column's name.
            return match[0]
        return syntax.format_options(values)

    notes = tuple(
        replace(note, text=_OPTIONS_PATTERN.sub(translate_match, note.text))
        if note.code in _NOTE_CODES
        else note
        for note in fit_record.graph.notes
    )
    return replace(fit_record, graph=replace(fit_record.graph, notes=notes))
