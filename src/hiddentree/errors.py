"""The exception that invalid input raises, and the validation helpers that raise it."""

import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from numbers import Integral
lazy from importlib.metadata import version

from hiddentree.diagnostics import ErrorCode

_MAX_LISTED_CHOICE_COUNT = 12


class InputError(ValueError):
    """An input or an option is invalid. The message names the cause and any remedy.

    Parameters
    ----------
    message : str
        The description of the error.
    code : ErrorCode
        The category of the error.

    Attributes
    ----------
    code : ErrorCode
        The category of the error, such as ``"invalid_option"``. Programs should branch on it, and
        not on the message.
    """

    def __init__(self, message: str, code: ErrorCode = ErrorCode.INVALID_DATA) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[type[InputError], tuple[str, ErrorCode]]:
        return InputError, (str(self), self.code)


class MissingFontWarning(UserWarning):
    """No installed font has some character of a figure. PNG and PDF show a box instead of it."""


class UnknownLevelWarning(UserWarning):
    """A column has a category that the fit did not see. It is treated as a missing value.

    Attributes
    ----------
    column_name : hashable
        The name of the column.
    value : object
        The column's first unknown category.
    categories : sequence
        The column's categories in the fit.
    """

    def __init__(self, column_name: Hashable, value: object, categories: Sequence[object]) -> None:
        super().__init__(column_name, value, categories)
        self.column_name = column_name
        self.value = value
        self.categories = categories

    def describe_cause(self) -> str:
        """Describe the unknown category, without the action taken.

        Returns
        -------
        str
            The column, the unknown value, and the column's fitted categories.
        """
        return (
            f"column {self.column_name!r} holds {self.value!r}, which the fit did not see: its "
            f"categories are {format_names(self.categories, 8)}"
        )

    def __str__(self) -> str:
        return f"{self.describe_cause()}. It is treated as a missing value."


class TooFewColumnsError(InputError):
    """A table has fewer than two variables."""


class UnknownColumnError(InputError):
    """The requested column ``name`` is not among a table's ``available_names``."""

    def __init__(self, name: Hashable, available_names: Collection[object]) -> None:
        message = _format_unknown_choice("column", name, available_names)
        super().__init__(message, ErrorCode.UNKNOWN_COLUMN)
        self.column_name = name


@contextmanager
def exit_on_user_error() -> Iterator[None]:
    """Exit with a one-line message on invalid input, an OS error, lack of memory or Ctrl-C."""
    try:
        yield
    except InputError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        path_suffix = f": {error.filename}" if error.filename else ""
        sys.exit(f"Error: {error.strerror or error}{path_suffix}")
    except MemoryError:
        sys.exit("Error: out of memory. Use fewer columns, or a machine with more memory")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


def require_private_api(library: str, owner: object, *attributes: str) -> None:
    """Raise ImportError if ``owner``, an object of ``library``, lacks one of ``attributes``.

    The attributes are private, so a new release may rename them. Assigning to the old name would
    then silently have no effect.
    """
    if missing_names := [name for name in attributes if not hasattr(owner, name)]:
        raise ImportError(
            f"{library} {version(library)} lacks the private attribute {missing_names[0]!r}, which "
            f"hiddentree uses: install the version of {library} in envs/requirements.txt"
        )


def format_names(names: Iterable[object], max_count: int = 5) -> str:
    """Return the first ``max_count`` of ``names``, quoted, and the number of omitted names.

    >>> format_names("abcd", max_count=2)
    "'a', 'b' and 2 more"
    """
    quoted_names = [repr(name) for name in names]
    omitted_count = len(quoted_names) - max_count
    suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
    return ", ".join(quoted_names[:max_count]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return ``count`` with ``noun``, in the plural unless ``count`` is 1."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def require_choice(label: str, value: object, choices: Collection[object]) -> None:
    """Raise `InputError` if ``value``, which the message calls ``label``, is not in ``choices``."""
    if value not in list(choices):
        raise InputError(_format_unknown_choice(label, value, choices), ErrorCode.INVALID_OPTION)


def _format_unknown_choice(label: str, value: object, choices: Collection[object]) -> str:
    """Return the error message for a ``value`` that is not in ``choices``.

    The message calls the value ``label``. It suggests the closest choice, or else lists the
    choices.
    """
    if matches := get_close_matches(str(value), [str(choice) for choice in choices], n=1):
        suggestion = f"did you mean {matches[0]!r}?"
    else:
        suggestion = f"choose from {format_names(choices, _MAX_LISTED_CHOICE_COUNT)}"
    return f"unknown {label} {value!r}: {suggestion}"


def make_index_lookup(names: Sequence[Hashable], label: str) -> Callable[[Hashable], int]:
    """Return a function that maps a column name to its index in ``names``.

    Names also match by their text, since a config or a command line may spell 7 as "7". For an
    unknown name the function raises `InputError`, whose message calls the name ``label``.
    """
    index_by_name = {name: index for index, name in enumerate(names)}
    index_by_text = {str(name): index for index, name in enumerate(names)}

    def get_index(name: Hashable) -> int:
        """Return the index of ``name``, matched by equality or by text, or raise `InputError`."""
        if name in index_by_name:
            return index_by_name[name]
        if str(name) in index_by_text:
            return index_by_text[str(name)]
        raise InputError(_format_unknown_choice(label, name, names), ErrorCode.UNKNOWN_COLUMN)

    return get_index


def require_count(label: str, value: object, minimum: int, maximum: int | None = None) -> None:
    """Raise `InputError` unless ``value`` is an integer from ``minimum`` to ``maximum``.

    Both bounds are inclusive, a ``maximum`` of None is unbounded, and booleans are rejected. The
    message calls the value ``label``. The code is ``LIMIT_EXCEEDED`` if ``value`` exceeds
    ``maximum``, and otherwise ``INVALID_OPTION``.
    """
    if not isinstance(value, (int, Integral)) or isinstance(value, bool) or int(value) < minimum:
        raise InputError(
            f"{label} must be an integer of at least {minimum}, got {value!r}",
            ErrorCode.INVALID_OPTION,
        )
    if maximum is not None and int(value) > maximum:
        raise InputError(
            f"{label} is {int(value):,}, which exceeds the limit of {maximum:,}",
            ErrorCode.LIMIT_EXCEEDED,
        )
