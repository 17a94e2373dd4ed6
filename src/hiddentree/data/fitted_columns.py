"""The fast path for new rows of a fitted model, if they already have the types of its columns.

Schema inference on such rows would take longer than their prediction.
"""

from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from hiddentree.data.chunks import is_numeric_dtype
from hiddentree.data.inference.decoding import get_categorical_dtype
from hiddentree.data.inference.vocabulary import factorize_as_text


def select_fitted_columns(
    table: Any, names: Sequence[Hashable], known_categories: Mapping[str, Collection[str]]
) -> pd.DataFrame | None:
    """Return the columns ``names`` of ``table``, or None if they may require schema inference.

    ``table`` must be a DataFrame that has each of ``names`` once. A column in ``known_categories``
    must hold only those labels and missing values, and becomes categorical. Any other column must
    have a numeric NumPy dtype.
    """
    if not isinstance(table, pd.DataFrame) or not table.columns.is_unique:
        return None
    index_by_name = {name: index for index, name in enumerate(table.columns.tolist())}
    if not all(name in index_by_name for name in names):
        return None
    indices = [index_by_name[name] for name in names]
    dtypes = table.dtypes.tolist()
    frame = table.copy(deep=False)
    for name, index in zip(names, indices, strict=True):
        if str(name) in known_categories:
            labels = _to_known_categorical(table[name], known_categories[str(name)])
            if labels is None:
                return None
            frame.isetitem(index, labels)
        elif not is_numeric_dtype(dtypes[index]):
            return None
    return frame if indices == list(range(len(dtypes))) else frame.take(indices, axis=1)


def _to_known_categorical(column: pd.Series, categories: Collection[str]) -> pd.Categorical | None:
    """Return ``column`` with ``categories``, or None if it has a value that is none of them."""
    if column.dtype.kind != "O":
        return None
    try:
        codes, tokens = factorize_as_text(column)
    except TypeError:  # A value is not hashable.
        return None
    code_by_label = {label: code for code, label in enumerate(sorted(categories))}
    label_codes = [code_by_label.get(token) for token in tokens.to_pylist()[:-1]]
    if None in label_codes:
        return None
    codes = np.array([*label_codes, -1], np.min_scalar_type(-len(categories) - 1)).take(codes)
    dtype = get_categorical_dtype(False, *code_by_label)
    return pd.Categorical.from_codes(codes, dtype=dtype, validate=False)
