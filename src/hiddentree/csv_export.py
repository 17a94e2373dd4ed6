"""CSV output that is escaped against formula injection in spreadsheet programs."""

import re

lazy import pandas as pd

from hiddentree.progress import report_progress

FORMULA_PREFIX_PATTERN = re.compile(r"\s*[-=+@＝＋－＠]|[\t\r]")
NUMBER_PATTERN = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


@report_progress("Writing")
def to_escaped_csv(frame: pd.DataFrame) -> str:
    """Return ``frame`` as CSV without its index, with an apostrophe before formula-like text.

    >>> print(to_escaped_csv(pd.DataFrame({"=1+1": ["@home", "-2"], "r": [-0.5, 1.0]})), end="")
    '=1+1,r
    '@home,-0.5
    -2,1.0
    """
    escaped_frame = frame.set_axis([_escape_formula(name) for name in frame.columns], axis=1)
    for column_index, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            values = frame.iloc[:, column_index].to_numpy(object, copy=True)
            values[:] = [_escape_formula(value) for value in values]
            escaped_frame.isetitem(column_index, values)
    return escaped_frame.to_csv(index=False, lineterminator="\n")


def unescape_formula(text: str) -> str:
    """Return a cell's ``text`` without any apostrophe that `to_escaped_csv` put before it.

    >>> unescape_formula("'=1+1"), unescape_formula("'twas")
    ('=1+1', "'twas")
    """
    return text[1:] if text and _escape_formula(text[1:]) == text else text


def _escape_formula(value: object) -> object:
    """Return ``value``, prefixed with an apostrophe if a spreadsheet would run it as a formula."""
    if (
        isinstance(value, str)
        and FORMULA_PREFIX_PATTERN.match(value)
        and not NUMBER_PATTERN.fullmatch(value)
    ):
        return f"'{value}"
    return value
