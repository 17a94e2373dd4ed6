"""Reading new rows for a fitted model, with the read options and the transform of its fit."""

from collections.abc import Hashable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from hiddentree.data.preprocessing import PreprocessingRecord
from hiddentree.data.table import Table, open_table
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, UnknownColumnError, format_names
from hiddentree.fit_record import FitRecord
from hiddentree.options import ReadOptions, TransformOptions
lazy from hiddentree.data.carried_columns import append_carried_columns
lazy from hiddentree.data.transforms import (
    align_prices,
    compute_differences,
    compute_von_neumann_ratio,
)

_MAX_INSPECTED_ROW_COUNT = 10_000  # The rows from which data are judged to be differenced.
# Prices are positive, and about half of all returns are not. The threshold is empirical: a lower
# value misclassifies prices with a few zeros, and a higher value misclassifies returns.
_MAX_NONPOSITIVE_PRICE_PROPORTION = 0.1


class _MissingVariableError(InputError):
    """The data do not have a column for each of the fitted variables."""


def make_name_index(names: Sequence[Hashable]) -> pd.Index:
    """Return an Index of ``names`` that is not a MultiIndex, even if they are tuples."""
    return pd.Index(names, tupleize_cols=False)


def read_prediction_rows(
    fit_record: FitRecord,
    data: Any,
    transformed: bool | None,
    excluded_columns: Sequence[Hashable] = (),
) -> pd.DataFrame:
    """Read the fitted columns of ``data``, except ``excluded_columns``, in the fit's order.

    ``transformed`` is as in `Result.log_likelihood`. A model that was fitted with ``transpose``
    also accepts data whose variables are in columns, such as its own samples.
    """
    names = [name for name in fit_record.input_names if name not in excluded_columns]
    read_options = fit_record.preprocessing.prediction_read_options
    if transformed and fit_record.preprocessing.transform != "none":
        read_options = {}
    if read_options.get("transpose"):
        with suppress(_MissingVariableError):
            return _read_columns(fit_record, data, transformed, names, read_options)
        read_options = read_options | {"transpose": False}
    return _read_columns(fit_record, data, transformed, names, read_options)


def _read_columns(
    fit_record: FitRecord,
    data: Any,
    transformed: bool | None,
    names: Sequence[Hashable],
    read_options: dict[str, Any],
) -> pd.DataFrame:
    """Read and transform the columns ``names`` of ``data``, as input to a prediction.

    ``transformed`` is as in `Result.log_likelihood`, and ``read_options`` are fields of
    `ReadOptions`. Raise `_MissingVariableError` if a column is absent, and `InputError` if the
    reader drops one as non-numeric.
    """
    table = _open_prediction_table(fit_record, data, names, read_options)
    try:
        frame = _read_and_transform_table(fit_record, table, transformed)
    except UnknownColumnError as error:
        message = f"the data lack the tree's column {error.column_name!r}"
        if error.column_name in fit_record.covariate_names:
            message = (
                f"the data lack the covariate {error.column_name!r}, which the fit was given; "
                "add that column, with missing values where it is unknown"
            )
        raise _MissingVariableError(message, ErrorCode.UNKNOWN_COLUMN) from None
    except InputError as error:
        if error.code is not ErrorCode.AMBIGUOUS_TABLE or isinstance(data, Table):
            raise
        # The message names a read option, which a result's methods do not take.
        message = f"{error}. Pass it as hiddentree.read_table(data, ...)"
        raise InputError(message, error.code) from None
    if frame.shape[1] < len(names):
        read_names = set(map(str, frame))
        dropped_names = [name for name in names if str(name) not in read_names]
        raise InputError(
            f"the data have non-numeric values in the tree's column {format_names(dropped_names)}",
            ErrorCode.INVALID_DATA,
        )
    return frame.set_axis(make_name_index(names), axis=1)


def _open_prediction_table(
    fit_record: FitRecord, data: Any, names: Sequence[Hashable], read_options: dict[str, Any]
) -> Table:
    """Open the columns ``names`` of ``data``. A `Table`'s options override ``read_options``.

    Unnamed columns are matched by position, to ``names`` or to all fitted columns. Raise
    `_MissingVariableError` if an array's column count equals neither of those, nor that of the
    array that was fitted.
    """
    user_table = open_table(data)
    source = user_table.data
    read_options = read_options | user_table.options.get_non_default_options()
    is_table = isinstance(data, Table)
    if read_options.get("transpose") and isinstance(source, np.ndarray) and not is_table:
        source = source.T
        read_options["transpose"] = False
    if not (hasattr(data, "columns") or is_table or isinstance(source, Path)):
        column_count = source.shape[1]
        fitted_names = fit_record.input_names
        is_structured_array = bool(getattr(getattr(data, "dtype", None), "names", None))
        if fit_record.covariate_names and not is_structured_array:
            if column_count != fit_record.preprocessing.array_column_count:
                raise _MissingVariableError(
                    "a fit with given matches its covariates by name, or by index in an array as "
                    "wide as the fitted one; pass a DataFrame",
                    ErrorCode.INVALID_DATA,
                )
        elif column_count in (len(names), len(fitted_names)) and not is_structured_array:
            header = make_name_index(names if column_count == len(names) else fitted_names)
            source = pd.DataFrame(source, copy=False).set_axis(header, axis=1)
        elif (
            isinstance(source, np.ndarray)
            and column_count != fit_record.preprocessing.array_column_count
        ):
            raise _MissingVariableError(
                f"the tree has {len(fitted_names)} columns, and the data {column_count}",
                ErrorCode.INVALID_DATA,
            )
    table = Table(source, ReadOptions.from_settings(read_options | {"columns": names}))
    table.requires_named_columns = False
    return table


def _read_and_transform_table(
    fit_record: FitRecord, table: Table, transformed: bool | None
) -> pd.DataFrame:
    """Read ``table`` and, unless it is already ``transformed``, apply the transform of the fit.

    If ``transformed`` is None and the transform takes differences, raise `InputError` for data that
    appear to be differenced already.
    """
    preprocessing = fit_record.preprocessing
    model = fit_record.get_model()
    options = TransformOptions(
        transform=preprocessing.transform,
        weekly=preprocessing.weekly,
        unchanged=preprocessing.unchanged,
    )
    if transformed or not (options.has_differencing or options.weekly):
        return table.read_rows_in_input_order(
            model.get_category_labels(fit_record.model_node_names),
            reject_sentinels="continuous" in model.node_kinds,
        )
    frame = table.read_time_ordered_rows(keep_row_labels=True)
    carried_names = [name for name in frame if str(name) in preprocessing.carried_covariates]
    prices, _ = align_prices(frame.drop(columns=carried_names), options)
    must_check_differencing = transformed is None and options.has_differencing
    if must_check_differencing and _is_already_differenced(prices, preprocessing):
        raise InputError(
            "the data look already transformed, but the tree was fitted on raw values such as "
            f"prices, with transform={preprocessing.transform!r}. Pass transformed=True if they "
            "are transformed, or transformed=False if they are raw values",
            ErrorCode.INVALID_DATA,
        )
    differences, _ = compute_differences(prices, options)
    rows = append_carried_columns(differences, frame, carried_names, options)
    return table.restore_subject_labels(rows.loc[:, frame.columns.intersection(rows.columns)])


def _is_already_differenced(frame: pd.DataFrame, preprocessing: PreprocessingRecord) -> bool:
    """Return whether the first rows of ``frame`` appear to be transformed, and not raw values.

    For the transform "trend" in ``preprocessing``, all values must be 0 or 1. Otherwise, any of
    these suffices: fewer than two rows; for "returns", over 10% nonpositive values; or a von
    Neumann ratio above the fit's threshold. That ratio is near 0 for a series with a unit root, and
    near 2 for its differences.
    """
    frame = frame.iloc[:_MAX_INSPECTED_ROW_COUNT]
    values = frame.to_numpy()
    observed_values = values[~np.isnan(values)]
    if preprocessing.transform == "trend":
        return bool(np.isin(observed_values, (0, 1)).all())
    if len(values) < 2:
        return True
    if (
        preprocessing.transform == "returns"
        and (observed_values <= 0).mean() > _MAX_NONPOSITIVE_PRICE_PROPORTION
    ):
        return True
    return compute_von_neumann_ratio(frame) > preprocessing.von_neumann_threshold
