"""The command lines that rules run, quoted for a POSIX shell or for cmd.exe."""

import hashlib
import json
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

from hiddentree.atomic_files import write_text
from hiddentree.study.code_hash import PACKAGE_PARENT_DIRECTORY, hash_module_code
from hiddentree.study.jobs.base import Wildcards, WorkflowStep
from hiddentree.study.stages import Stage

# Returns the executable of the POSIX shell, or None for cmd.exe.
type ShellGetter = Callable[[], str | None]

_ARGUMENT_FILE_DIRECTORY = Path(".snakemake", "hiddentree", "arguments")
_MAX_COMMAND_LENGTH = 8000  # Characters. Linux limits one argument to 131,072.


class OutputPaths(Protocol):
    """A rule's ``output``: its paths in order, and by name if the rule names them."""

    def __iter__(self) -> Iterator[str]: ...

    def items(self) -> Iterable[tuple[str, str | list[str]]]: ...


class VersionedParameter(str):
    """A rule parameter that formats as ``text``, and reruns the rule when ``version`` changes.

    Snakemake records a parameter by its ``repr``.
    """

    version: str

    def __new__(cls, text: str, version: str) -> Self:
        parameter = super().__new__(cls, text)
        parameter.version = version
        return parameter

    def __repr__(self) -> str:
        return repr(self.version)

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)  # The environment of a rule's script may lack this package.


@dataclass(frozen=True)
class StageCommand:
    """The command that runs one job, in two equivalent forms.

    ``line`` is the quoted command line for a shell, and ``arguments`` are the stage and the job's
    JSON (or ``@FILE``) for a worker process. Snakemake's report prints each parameter, so ``str``
    returns only the stage, without any path.
    """

    line: str
    arguments: tuple[str, str]

    def __str__(self) -> str:
        return self.arguments[0]


class PackageLauncher:
    """A builder of command lines that run the Python ``package`` as a program.

    As a rule parameter, a launcher reruns the rule when the package's code changes. If
    ``use_conda``, the command uses the interpreter and dependencies of the rule's environment, and
    imports only this package from its current location. ``get_shell`` returns the POSIX shell, or
    None for cmd.exe.
    """

    def __init__(self, package: str, use_conda: bool, get_shell: ShellGetter) -> None:
        self.main_module = f"{package}.__main__"
        self._get_shell = get_shell
        if use_conda:
            script = (
                f"import runpy, sys; sys.path.append({PACKAGE_PARENT_DIRECTORY!r}); "
                f"runpy.run_module({package!r}, run_name='__main__')"
            )
            self.base_argv = ["python", "-P", "-c", script]
        else:
            self.base_argv = [sys.executable, "-P", "-m", package]

    def __call__(self, _wildcards: Wildcards) -> VersionedParameter:
        """Return the command line, versioned by the hash of the package's code."""
        return VersionedParameter(str(self), hash_module_code(self.main_module))

    def __str__(self) -> str:
        return self.format_command()

    @property
    def uses_cmd_exe(self) -> bool:
        """Whether the command runs in cmd.exe and not in a POSIX shell."""
        return not self._get_shell()

    def format_command(self, *arguments: str) -> str:
        """Return the quoted command line that runs the package with ``arguments``."""
        quote = quote_for_cmd_exe if self.uses_cmd_exe else shlex.quote
        return " ".join(map(quote, [*self.base_argv, *arguments]))


class StageLauncher(PackageLauncher):
    """A builder of command lines that run a stage through ``python -m hiddentree.study``."""

    def __init__(self, use_conda: bool, get_shell: ShellGetter) -> None:
        super().__init__("hiddentree.study", use_conda, get_shell)

    def build_rule_params(
        self, step: WorkflowStep, *, track_code: bool = True
    ) -> dict[str, Callable[..., object]]:
        """Return the ``params`` of the rule of ``step``, each a function that Snakemake calls.

        The parameter ``command`` is a job's `StageCommand`. A job reruns when the parameter
        ``settings`` changes. If ``track_code``, the parameter ``code``, a hash of the modules that
        the stage imports, also triggers a rerun.
        """
        params: dict[str, Callable[..., object]] = {
            "command": StageCommandBuilder(self, step.stage, step.serialize_settings),
            "settings": step.serialize_settings,
        }
        if track_code:
            params["code"] = lambda _: hash_module_code(self.main_module, step.stage.module_name)
        return params


@dataclass(frozen=True)
class StageCommandBuilder:
    """The rule parameter that builds the `StageCommand` of each job of ``stage``.

    ``launcher`` formats the command line, and ``serialize_settings`` maps a job's wildcards to its
    settings as JSON.
    """

    launcher: StageLauncher
    stage: Stage
    serialize_settings: Callable[[Wildcards], str]

    def __call__(
        self, wildcards: Wildcards, input: Iterable[str], output: OutputPaths
    ) -> StageCommand:
        """Return the command that passes a job's settings, ``output`` and ``input`` as JSON.

        The JSON goes through a file if it is long, and always in cmd.exe, which accepts neither a
        line break nor more than 8,191 characters. Snakemake passes the arguments by name.
        """
        job = {
            "settings": json.loads(self.serialize_settings(wildcards)),
            "outputs": [paths for _, paths in output.items()] or list(output),
            "inputs": list(input),
        }
        if entry_name := getattr(wildcards, "name", None):
            job["entry"] = entry_name
        arguments = self.stage.value, json.dumps(job)
        is_too_long = len(self.launcher.format_command(*arguments)) > _MAX_COMMAND_LENGTH
        if is_too_long or self.launcher.uses_cmd_exe:
            arguments = self.stage.value, f"@{_write_argument_file(arguments[1]).as_posix()}"
        return StageCommand(self.launcher.format_command(*arguments), arguments)


def _write_argument_file(job_json: str) -> Path:
    """Write ``job_json`` to a file named by its hash, unless that file exists; return its path."""
    path = _ARGUMENT_FILE_DIRECTORY / f"{hashlib.sha256(job_json.encode()).hexdigest()[:32]}.json"
    if not path.exists():
        write_text(path, job_json)
    return path


def quote_for_cmd_exe(argument: str) -> str:
    r"""Quote a one-line ``argument`` for cmd.exe, and for the C runtime that then splits the line.

    cmd.exe expands ``%`` even in quotes, and does not recognize ``\"``. The C runtime halves the
    backslashes before a quote.

    >>> print(quote_for_cmd_exe(r"C:\R&D\100%\python.exe"))
    "C:\R&D\100"^%"\python.exe"
    """
    if re.fullmatch(r"[\w@:./\\-]+", argument):
        return argument
    segments = (re.sub(r'(\\+)(?="|\Z)', r"\1\1", segment) for segment in argument.split("%"))
    return "^%".join('"{}"'.format(segment.replace('"', '""')) for segment in segments)
