"""Integer codes for the values of a table's rows, in one column or in several together."""

import numpy as np
import pandas as pd

from hiddentree.graph import IndexArray


def combine_codes(code_arrays: list[IndexArray]) -> IndexArray:
    """Return a code from 0 for each row's combination of the values in ``code_arrays``."""
    combined_codes = np.zeros(len(code_arrays[0]), np.int64)
    for codes in code_arrays:
        combined_codes = pd.factorize(combined_codes * (codes.max() + 2) + codes + 1)[0]
    return combined_codes


def to_hashable(column: pd.Series) -> pd.Series:
    """Return ``column``, as text if it holds collections, which cannot be factorized."""
    may_have_collections = column.dtype == object and pd.api.types.infer_dtype(column) != "string"
    if may_have_collections and not all(map(pd.api.types.is_hashable, column)):
        return column.map(str, na_action="ignore")
    return column
