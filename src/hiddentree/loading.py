"""Loading a saved tree as the result of its fit."""

import os
from typing import Any

from hiddentree.directed.result import DirectedResult
from hiddentree.fit_record import FitRecord
from hiddentree.output.serialization import read_fit_record
from hiddentree.result import Result
from hiddentree.structure import Structure


def wrap_fit_record(fit_record: FitRecord) -> Structure:
    """Return a `Result` if ``fit_record`` has a distribution, and else a `DirectedResult`."""
    return DirectedResult(fit_record) if fit_record.model is None else Result(fit_record)


# Only the file determines the class. `Result | Any` lets an editor offer all members with no cast.
def load(path: str | os.PathLike[str]) -> Result | Any:
    """Load a tree that `Structure.save` wrote, in this or any earlier format version.

    Parameters
    ----------
    path : str or path-like
        The JSON file.

    Returns
    -------
    Result or DirectedResult
        A `DirectedResult` if the saved graph is directed.

    Raises
    ------
    InputError
        If the file is unreadable, is not a saved tree, has a later version, or is damaged.
    """
    return wrap_fit_record(read_fit_record(path))
