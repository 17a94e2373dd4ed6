"""The columns that describe rows, such as weights or groups, and that a transform leaves as is."""

from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd

from hiddentree.data.column_selection import match_column_names
from hiddentree.data.time_index.timeline import get_continuation_mask
from hiddentree.data.transforms import align_prices
from hiddentree.options import TransformOptions


def find_discrete_covariates(
    frame: pd.DataFrame, given: tuple[Hashable, ...], is_discrete_by_name: Mapping[str, bool]
) -> list[Hashable]:
    """Return the covariates ``given`` of ``frame`` that are categories, and so have no changes.

    Such a covariate is text, has at most two values, or is true in ``is_discrete_by_name``.
    """
    return [
        name
        for name in match_column_names(given, frame.columns.tolist(), requires_match=False)
        if is_discrete_by_name.get(str(name))
        or frame[name].dtype.kind not in "iuf"
        or frame[name].nunique() <= 2
    ]


def append_carried_columns(
    changes: pd.DataFrame, frame: pd.DataFrame, names: list[Hashable], options: TransformOptions
) -> pd.DataFrame:
    """Return ``changes``, the transform of the other columns of ``frame``, with columns ``names``.

    A change has the values of its later row, and a week has its last values.
    """
    if not names:
        return changes
    nonempty_rows = frame[frame.drop(columns=names).notna().any(axis=1).to_numpy()]
    coded_rows = nonempty_rows.copy()
    distinct_values = {}
    for name in names:  # `align_prices` accepts only numbers.
        codes, distinct_values[name] = pd.factorize(nonempty_rows[name])
        coded_rows[name] = np.where(codes < 0, np.nan, codes)
    carried = align_prices(coded_rows, options)[0][names]
    if options.has_differencing:
        carried = carried.iloc[1:][get_continuation_mask(carried.index)]
    for name in names:
        carried[name] = carried[name].map(dict(enumerate(distinct_values[name])))
        if isinstance(frame[name].dtype, pd.CategoricalDtype):
            carried[name] = carried[name].astype(frame[name].dtype)
    return pd.concat([changes, carried.set_axis(changes.index)], axis=1)
