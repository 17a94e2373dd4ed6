"""Posterior summaries, imputations and samples of a fitted model, as DataFrames."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy import pandas as pd

from hiddentree.data.chunks import Chunk
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, UnknownLevelWarning, make_index_lookup
from hiddentree.fit_record import FitRecord
from hiddentree.graph import FloatArray
from hiddentree.models.base import EncodedValues, TreeModel
from hiddentree.models.categories import ColumnValues
from hiddentree.models.graph.model import GraphModel
from hiddentree.progress import report_progress, track_progress
lazy from hiddentree.data.table import open_table

type PosteriorSummarizer = Callable[[EncodedValues, list[int]], list[ColumnValues]]


def encode_in_batches(
    fit_record: FitRecord, rows: pd.DataFrame, target_nodes: Sequence[int] | None = None
) -> Iterator[EncodedValues]:
    """Encode ``rows`` for the model, in batches of shape (node count, batch size).

    A fitted column that ``rows`` lacks, or that was empty in the fit, is encoded as missing. A
    table with no rows gives one empty batch. Batches may be longer with ``target_nodes``, which are
    as in `TreeModel.choose_batch_size`.
    """
    model = fit_record.get_model()
    if empty_columns := [name for name in fit_record.empty_columns if name in rows]:
        rows = rows.copy(deep=False)
        rows[empty_columns] = np.nan  # The model has no distribution for their values.
    chunk = Chunk.from_frame(rows)
    encoded_values = model.encode_chunk(
        chunk, fit_record.get_model_node_indices(chunk.column_names), fit_record.model_node_names
    )
    batch_size = model.batch_size
    if target_nodes is not None and len(rows) > batch_size:
        batch_size = model.choose_batch_size(encoded_values, target_nodes)
    batch_starts = range(0, max(len(rows), 1), batch_size)
    batches = [encoded_values[:, start : start + batch_size] for start in batch_starts]
    return track_progress(batches, "Evaluating rows")


def compute_log_likelihoods(fit_record: FitRecord, rows: pd.DataFrame) -> FloatArray:
    """Return the log-likelihood of each of ``rows``."""
    batches = encode_in_batches(fit_record, rows, range(len(fit_record.model_node_names)))
    return np.concatenate(list(map(fit_record.get_model().compute_log_likelihood, batches)))


def tabulate_posterior_summaries(
    fit_record: FitRecord,
    rows: pd.DataFrame,
    names: Sequence[Hashable],
    summarize_posterior: PosteriorSummarizer,
    is_sampling: bool = False,
) -> pd.DataFrame:
    """Return a summary of the posterior of each node in ``names``, for each of ``rows``.

    ``summarize_posterior`` maps a batch and node indices to one array per node. A column that was
    empty in the fit has no posterior: its values are copied from ``rows``, or are NaN if ``rows``
    lacks it. ``is_sampling`` says that the summary is a draw, which shares no work among rows.
    """
    node_indices = fit_record.get_model_node_indices(names)
    batches = encode_in_batches(fit_record, rows, None if is_sampling else node_indices)
    batch_summaries = [summarize_posterior(batch, node_indices) for batch in batches]
    columns = map(_concatenate_batches, zip(*batch_summaries, strict=True))
    summaries: dict[Hashable, Any] = dict(zip(names, columns, strict=True))
    for name in summaries.keys() & fit_record.empty_columns:
        summaries[name] = rows[name].to_numpy(copy=True) if name in rows else np.nan
    return pd.DataFrame(summaries, rows.index, copy=False)


def _concatenate_batches(batches: Sequence[ColumnValues]) -> ColumnValues:
    """Concatenate the ``batches`` of one column, keeping their dtype."""
    if isinstance(batches[0], np.ndarray):
        return np.concatenate(batches)
    return batches[0] if len(batches) == 1 else pd.concat(map(pd.Series, batches)).array


def tabulate_category_probabilities(
    fit_record: FitRecord, rows: pd.DataFrame, name: Hashable
) -> pd.DataFrame:
    """Return the posterior probability of each category of column ``name``, for each row."""
    (node,) = fit_record.get_model_node_indices([name])
    batch_probabilities = []
    for batch in encode_in_batches(fit_record, rows, [node]):
        categories, probabilities = fit_record.get_model().predict_probabilities(batch, node)
        batch_probabilities.append(probabilities)
    return pd.DataFrame(np.hstack(batch_probabilities).T, rows.index, categories)


def tabulate_factor_scores(fit_record: FitRecord, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the posterior mean of each factor of a `GraphModel`, for each of ``rows``."""
    model = fit_record.get_model()
    assert isinstance(model, GraphModel)
    scores = [model.compute_factor_scores(batch) for batch in encode_in_batches(fit_record, rows)]
    return pd.DataFrame(np.vstack(scores), rows.index, model.factor_names)


def draw_posterior_values(
    model: TreeModel, rng: np.random.Generator, values: EncodedValues, nodes: list[int]
) -> list[ColumnValues]:
    """Draw ``nodes`` jointly, given each row of ``values``; only missing values' draws are used."""
    samples = model.draw_samples(values.shape[1], rng, values)
    return [model.decode_values(node, samples[node]) for node in nodes]


def fill_missing_values(
    user_data: object, rows: pd.DataFrame, predictions: pd.DataFrame
) -> pd.DataFrame:
    """Return a copy of ``rows`` with its missing values taken from ``predictions``.

    ``rows`` was read from ``user_data``. If ``user_data`` is a DataFrame with the same index, it is
    copied instead of ``rows``, so that its other columns and its dtypes are kept.
    """
    table = rows
    if isinstance(user_data, pd.DataFrame) and user_data.index.equals(rows.index):
        table = user_data
    table = table.copy()
    find_column_index = make_index_lookup(table.columns.tolist(), "column")
    for index, (name, parsed_column) in enumerate(rows.items()):
        column_index = find_column_index(name)
        missing_mask = parsed_column.isna().to_numpy()
        fill_values = predictions.iloc[:, index].array[missing_mask]
        if fill_values.isna().all():
            continue
        column = table.iloc[:, column_index]
        filled_column = _fill_column(column, parsed_column, np.asarray(fill_values))
        table.isetitem(column_index, filled_column)
    return table


def _fill_column(
    column: pd.Series, parsed_column: pd.Series, fill_values: NDArray[Any]
) -> pd.Series:
    """Return a copy of the user's ``column`` with its missing values replaced by ``fill_values``.

    ``parsed_column`` is the same column after parsing, in which every missing-value code is NaN.
    ``fill_values`` has one entry per missing value. The dtype is preserved if it can hold them.
    """
    missing_mask = parsed_column.isna().to_numpy()
    if column.dtype.kind in "Ob":  # Spell each category as the user's column does.
        row_mask = ~(missing_mask | parsed_column.duplicated(keep="last").to_numpy())
        user_label_by_category = dict(zip(parsed_column[row_mask], column[row_mask], strict=True))
        fill_values = np.array(
            [user_label_by_category.get(value, value) for value in fill_values], object
        )
    elif column.dtype.kind == "m":
        fill_values = pd.to_timedelta(fill_values, unit="s").to_numpy()
    is_compatible = _is_dtype_compatible(column.dtype, fill_values)
    dtype = column.dtype if is_compatible else object
    parts = column.astype(dtype), pd.Series(list(fill_values), dtype=object).astype(dtype)
    row_indices = np.arange(len(column))
    row_indices[missing_mask] = len(column) + np.arange(len(fill_values))
    filled_column = pd.concat(parts, ignore_index=True).take(row_indices).set_axis(column.index)
    return filled_column if is_compatible else filled_column.infer_objects()


def _is_dtype_compatible(dtype: Any, values: NDArray[Any]) -> bool:
    """Return whether a column of the NumPy or pandas ``dtype`` can hold ``values``.

    A categorical dtype requires its own categories, a numeric dtype numbers, and an integer dtype
    integers. Any other dtype is accepted, and ranges are not checked.
    """
    if dtype == "category":
        return bool(set(values.tolist()) <= set(dtype.categories))
    if dtype.kind in "iuf":
        return values.dtype.kind != "O" and (dtype.kind == "f" or not (values % 1).any())
    return True


@report_progress("Sampling")
def sample_rows(
    fit_record: FitRecord,
    row_count: int,
    rng: np.random.Generator,
    given: Mapping[Hashable, Any] | None,
) -> pd.DataFrame:
    """Draw ``row_count`` rows of the columns and covariates, given the values in ``given``.

    A column in ``given`` is constant, and any other that was empty in the fit is NaN.
    """
    model = fit_record.get_model()
    names: Sequence[Any] = fit_record.input_names
    if fit_record.covariate_names and fit_record.preprocessing.array_column_count:
        names = sorted(names)  # The columns of an array are named by their indices.
    constant_by_column: dict[Hashable, Any] = dict.fromkeys(fit_record.empty_columns, np.nan)
    evidence = None
    if given:
        find_column_index = make_index_lookup(names, "column in given")
        given_values = {names[find_column_index(name)]: value for name, value in given.items()}
        evidence = _encode_conditioning_values(fit_record, given_values)
        constant_by_column |= given_values
    samples = model.draw_samples(row_count, rng, evidence)
    columns: dict[Hashable, Any] = {}
    for name, node in zip(names, fit_record.get_model_node_indices(names), strict=True):
        if name in constant_by_column:
            columns[name] = [constant_by_column[name]] * row_count
        else:
            columns[name] = model.decode_values(node, samples[node])
    return pd.DataFrame(columns, copy=False)


def _encode_conditioning_values(
    fit_record: FitRecord, values: Mapping[Hashable, Any]
) -> EncodedValues:
    """Encode ``values``, by column name, as one row for the model to condition on.

    Raise `InputError` for a missing value or an unknown category.
    """
    row = pd.DataFrame([list(values.values())], columns=pd.Index(values, tupleize_cols=False))
    category_labels = fit_record.get_model().get_category_labels(fit_record.model_node_names)
    table = open_table(row, columns=list(values))
    row = table.read_rows_in_input_order(category_labels, reject_sentinels=False)
    try:
        with warnings.catch_warnings(action="error", category=UnknownLevelWarning):
            (encoded_row,) = encode_in_batches(fit_record, row)
    except UnknownLevelWarning as warning:
        raise InputError(warning.describe_cause(), ErrorCode.INVALID_OPTION) from None
    for name, value in values.items():
        if name not in row or row[name].isna().any():
            raise InputError(
                f"given has the value {value!r} for {name!r}, which is not one of that column's",
                ErrorCode.INVALID_OPTION,
            )
    return encoded_row
