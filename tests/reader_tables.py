"""Tables of independent columns, and conversions, for the tests of the reader."""

import numpy as np
import pandas as pd

_RNG = np.random.default_rng(0)
CONTINUOUS_TABLE = pd.DataFrame(_RNG.normal(50, 5, (300, 3)).round(2), columns=list("abc"))
ORDINAL_TABLE = pd.DataFrame(_RNG.integers(1, 6, (300, 5)), columns=list("abcde"))
BINARY_TABLE = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (3000, 3)), columns=list("abc"))


def format_column_as_csv(tokens):
    """Return CSV text whose column ``x`` holds ``tokens``, and whose column ``y`` is constant."""
    return pd.DataFrame({"x": tokens, "y": 1}).to_csv(index=False)


def to_optional_list(column):
    """Return the values of ``column`` as a list, with None for a missing value."""
    return [None if pd.isna(value) else value for value in column]
