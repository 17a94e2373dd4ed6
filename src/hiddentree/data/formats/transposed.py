"""The option ``transpose``: a source whose rows are the variables."""

import re
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from itertools import chain

import numpy as np
import pandas as pd

from hiddentree.data.chunks import MAX_COLUMN_COUNT, is_numeric_dtype
from hiddentree.data.formats.sources import InputSource, decode_bytes
from hiddentree.data.inference import numerals
from hiddentree.data.inference.column_names import matches_role
from hiddentree.data.inference.vocabulary import format_as_token
from hiddentree.data.table_shapes import parse_numeric_frame
from hiddentree.data.time_index.dates import YEAR_PATTERN
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import BoolArray
from hiddentree.options import ReadOptions


class TransposedSource(InputSource):
    """The transpose of ``source``, whose index or first column of labels names the variables."""

    def __init__(self, source: InputSource, options: ReadOptions) -> None:
        super().__init__()
        self._source = source
        self._options = options

    @contextmanager
    def prefix_errors_with_path(self) -> Iterator[None]:
        with self._source.prefix_errors_with_path():
            yield

    def iter_frames_and_notes(self) -> Iterator[pd.DataFrame | Note]:
        self._source.keeps_index = True
        notes: list[Note] = []
        frames = []
        for frame_or_note in self._source.iter_frames_and_notes():
            if isinstance(frame_or_note, Note):
                notes.append(frame_or_note)
            else:
                frames.append(decode_bytes(frame_or_note, self._options.encoding))
        if not frames or not frames[0].size:
            return iter(notes)
        self.default_decimal_mark = self._source.default_decimal_mark
        frame = pd.concat(frames)
        if index_names := self._source.index_names:
            frame = frame.set_index(index_names)
        require_count("the number of variables, with transpose,", len(frame), 1, MAX_COLUMN_COUNT)
        names, value_frame, label_notes = _split_names_and_values(
            self._drop_excluded_columns(frame)
        )
        notes += label_notes
        self.table = _transpose_values(value_frame, names)
        text = f"Transposed the table: its {len(names):,} rows are the variables."
        notes.append(Note(text, NoteCode.INPUT_READ))
        return chain(notes, super().iter_frames_and_notes())

    def _drop_excluded_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop the columns of the untransposed ``frame`` that the option ``exclude_columns`` names.

        A name that is also a row index is not dropped, since it may refer to a variable. The
        dropped names are stored in ``consumed_names``.
        """
        excluded_names = {str(name).strip() for name in self._options.exclude_columns}
        excluded_names -= {str(index) for index in range(len(frame))}
        is_excluded = np.array([str(name).strip() in excluded_names for name in frame], bool)
        self.consumed_names = {str(name).strip() for name in frame.columns[is_excluded]}
        return frame.loc[:, ~is_excluded]


def _transpose_values(frame: pd.DataFrame, variable_names: pd.Index) -> pd.DataFrame:
    """Return the transpose of ``frame``, with ``variable_names`` as its columns.

    If any column is not numeric, all values become text. Column names that are all years become an
    integer index named ``year``, unless a variable has that name.
    """
    dtypes = frame.dtypes.tolist()
    if all(map(is_numeric_dtype, dtypes)):
        values = frame.to_numpy(np.result_type(*set(dtypes)))
    else:
        values = frame.astype(object).map(format_as_token, na_action="ignore").to_numpy(object)
    row_labels = frame.columns
    has_year_labels = all(YEAR_PATTERN.fullmatch(str(label)) for label in row_labels)
    if has_year_labels and "year" not in variable_names:
        row_labels = row_labels.astype(int).rename("year")
    return pd.DataFrame(values.T, row_labels, variable_names)


def _split_names_and_values(frame: pd.DataFrame) -> tuple[pd.Index, pd.DataFrame, list[Note]]:
    """Return the variable name in each row of ``frame``, its columns of values, and notes.

    Blank rows are dropped, and rows without labels are numbered from 0. Raise if there is no column
    of values, or if the names are not unique.
    """
    is_blank = frame.isna().to_numpy() | frame.isin([""]).to_numpy()
    is_padding = is_blank.all(axis=0) & (frame.columns == "")
    frame = frame.iloc[~is_blank.all(axis=1), ~is_padding]
    has_labelled_index = frame.index.dtype.kind not in "iu" or frame.index.name is not None
    label_mask = _get_label_column_mask(frame, has_labelled_index)
    label_frame = frame.iloc[:, label_mask]
    value_frame = frame.iloc[:, ~label_mask]
    if not value_frame.shape[1]:
        raise InputError(
            "with transpose, the table needs columns of values in addition to its labels",
            ErrorCode.INSUFFICIENT_DATA,
        )
    name_candidates: list[tuple[Hashable, pd.Index]] = [
        (column_name, pd.Index(column.tolist(), tupleize_cols=False))
        for column_name, column in label_frame.items()
    ]
    if has_labelled_index:
        name_candidates.insert(0, (frame.index.name, frame.index.to_flat_index().rename(None)))
    if not name_candidates:
        return pd.RangeIndex(len(frame)), value_frame, []
    unique_candidates = ((name, labels) for name, labels in name_candidates if labels.is_unique)
    name_column, variable_names = next(unique_candidates, name_candidates[0])
    if not variable_names.is_unique:
        duplicate_names = variable_names[variable_names.duplicated()].unique()
        raise InputError(
            "with transpose, each row needs a unique name, but these repeat: "
            f"{format_names(duplicate_names)}. Rename those rows",
            ErrorCode.INVALID_DATA,
        )
    notes = []
    if unused_columns := [name for name in label_frame if name != name_column]:
        text = f"Left out {format_names(unused_columns)}, which describe the variables."
        notes.append(Note(text, NoteCode.INPUT_DROPPED))
    return variable_names, value_frame, notes


def _get_label_column_mask(frame: pd.DataFrame, has_labelled_index: bool) -> BoolArray:
    """Return the mask of the columns that describe the variables: those with text and no numbers.

    If no column has numbers, the first column names the variables, unless ``has_labelled_index``.
    The first column is also a label if it satisfies `_is_integer_label` or, without a labelled
    index, if under half of its texts are numbers.
    """
    label_mask = np.zeros(frame.shape[1], bool)
    if not frame.size:
        return label_mask
    text_indices = [i for i, dtype in enumerate(frame.dtypes.tolist()) if dtype.kind == "O"]
    text_frame = frame.iloc[:, text_indices]
    is_number = ~np.isnan(parse_numeric_frame(text_frame))
    is_present = text_frame.notna() & ~text_frame.isin(numerals.NUMERIC_MISSING_TOKENS | {"NA"})
    has_text = is_present.any().to_numpy(bool)
    label_mask[text_indices] = has_text & ~is_number.any(axis=0)
    if label_mask.all():
        first_value_column = 0 if has_labelled_index else 1
        label_mask[first_value_column:] = False
    elif text_indices[:1] == [0] and not has_labelled_index:
        label_mask[0] |= has_text[0] and is_number[:, 0].mean() < 0.5  # Some names may be numbers.
    label_mask[0] |= _is_integer_label(frame.columns[0], frame.iloc[:, 0], frame.columns[1:])
    return label_mask


def _is_integer_label(name: Hashable, column: pd.Series, other_names: pd.Index) -> bool:
    """Return whether ``column`` has distinct integer labels, such as gene identifiers.

    Its ``name`` must suggest an identifier, or differ from a pattern that ``other_names`` share.
    """
    patterns = {re.sub(r"\d+", "0", str(other_name)) for other_name in other_names}
    breaks_pattern = len(patterns) == 1 and re.sub(r"\d+", "0", str(name)) not in patterns
    return (
        column.dtype.kind in "iu"
        and column.is_unique
        and (breaks_pattern or matches_role("id", name))
    )
