"""Conversion of a table's columns to numeric or categorical, with one schema for all chunks."""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.chunks import MAX_CATEGORY_COUNT, is_numeric_dtype
from hiddentree.data.inference import numerals
from hiddentree.data.inference.column_profile import ColumnProfile, infer_decimal_mark
from hiddentree.data.inference.vocabulary import (
    TokenDictionary,
    TokenFlags,
    TokenizedColumn,
    format_as_token,
)
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, NumericArray
from hiddentree.options import ReadOptions

# The first rows of each chunk in which numeric columns are searched for a fractional value.
_FRACTION_SEARCH_ROW_COUNT = 100
_EXACT_INTEGER_LIMIT = 2**53  # A float64 represents every integer below this exactly.

# The categories of a fitted model, by the text of each column's name.
type CategoriesByColumn = Mapping[str, Collection[str]]


class InferredSchema(NamedTuple):
    """The decisions by which a table's text is decoded.

    Attributes
    ----------
    decimal_mark
        The decimal mark of the numeric columns: "." or ",".
    category_aliases
        For each categorical column, a mapping from variant spellings to canonical labels.
    """

    decimal_mark: str
    category_aliases: dict[Hashable, dict[str, str]]


class ChunkDecoder:
    """A converter of each chunk's columns to numeric or categorical dtypes, with one schema.

    The schema is inferred from the first chunk, and `revise_schema` infers it again from all
    chunks.

    Parameters
    ----------
    options
        The read options, of which ``missing``, ``genuine`` and ``decimal`` apply.
    known_categories
        The columns that are categorical whatever they hold, and whose spellings are not merged.
    discrete_columns
        The columns in which a label among numbers is a category, and not a typo.

    Attributes
    ----------
    text_columns
        The columns that are decoded from their text, even if the source could parse them.
    default_decimal_mark
        The decimal mark that is conventional for the source's format, if any.
    column_profiles
        The profile of each text column in the current pass.
    """

    def __init__(
        self,
        options: ReadOptions,
        known_categories: CategoriesByColumn | None = None,
        discrete_columns: Collection[str] = (),
    ) -> None:
        self._options = options
        self._known_categories = known_categories or {}
        self._discrete_columns = discrete_columns
        missing_codes = numerals.normalize_text(pa.array(options.missing, pa.string()))
        self._missing_keys = frozenset(numerals.compute_match_keys(missing_codes).to_pylist())
        self.text_columns = set(self._known_categories)
        self.default_decimal_mark: str | None = None
        self._schema: InferredSchema | None = None
        self.reset_profiles()

    def reset_schema(self) -> None:
        """Discard the schema, so that it is inferred from the next chunk."""
        self._schema = None

    def reset_profiles(self) -> None:
        """Discard the statistics of the columns, before a new pass."""
        self.column_profiles: dict[Hashable, ColumnProfile] = {}
        self._numeric_input_columns: set[Hashable] = set()
        self._declared_dtypes: dict[Hashable, pd.CategoricalDtype] = {}
        self._has_fractions = False

    def decode_chunk(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` with numeric and categorical columns, and NaN for missing values.

        This updates the column profiles, and infers the schema if there is none.
        """
        frame = _convert_to_numpy_dtypes(frame)
        is_text = np.array([not is_numeric_dtype(dtype) for dtype in frame.dtypes.tolist()], bool)
        is_text |= [str(name) in self.text_columns for name in frame.columns.tolist()]
        numeric_frame = frame.loc[:, ~is_text] if is_text.any() else frame
        self._numeric_input_columns.update(numeric_frame.columns.tolist())
        if is_text.any():
            self._declared_dtypes |= {
                name: dtype for name, dtype in frame.dtypes.items() if dtype == "category"
            }
            head_values = numeric_frame.iloc[:_FRACTION_SEARCH_ROW_COUNT].to_numpy(float)
            self._has_fractions |= bool((np.floor(head_values) < head_values).any())
            frame = self._decode_text_columns(frame.loc[:, is_text])
            if not is_text.all():
                original_order = np.argsort(np.argsort(is_text, kind="stable"))
                frame = pd.concat([numeric_frame, frame], axis=1).iloc[:, original_order]
        self._schema = self._schema or self._infer_schema()
        return self._mask_sentinels(frame) if self._options.missing else frame

    def revise_schema(self) -> bool:
        """Infer the schema from all chunks, and return whether they must be decoded again.

        A column that holds labels, but that the source parsed as numbers in some chunks, is added
        to ``text_columns``.
        """
        previous_schema = self._schema
        self._schema = self._infer_schema()
        # The profile of a column lacks the chunks in which the source parsed it as numbers.
        incomplete_names = {
            name
            for name, profile in self.column_profiles.items()
            if name in self._numeric_input_columns
            and (profile.label_count or self.is_categorical(name))
        }
        self.text_columns |= set(map(str, incomplete_names))
        return bool(incomplete_names) or previous_schema != self._schema

    def is_categorical(self, name: Hashable) -> bool:
        """Return whether the current schema decodes the column ``name`` as categorical."""
        return self._schema is not None and name in self._schema.category_aliases

    def validate_and_get_notes(self, names: Collection[Hashable]) -> list[Note]:
        """Raise if the columns ``names`` hold an ambiguous value, or else return their notes."""
        profiles = [profile for name, profile in self.column_profiles.items() if name in names]
        numeric_profiles = [
            profile for profile in profiles if not self.is_categorical(profile.name)
        ]
        for profile in numeric_profiles:
            profile.validate_numeric_values()
        notes = []
        decimal_mark = infer_decimal_mark(
            numeric_profiles, self.default_decimal_mark, self._has_fractions
        )
        if decimal_mark == ",":
            notes.append(Note("Read the comma as the decimal mark.", NoteCode.INPUT_READ))
        for profile in profiles:
            if self.is_categorical(profile.name):
                notes += self._make_categorical_column_notes(profile)
        return notes

    def _make_categorical_column_notes(self, profile: ColumnProfile) -> list[Note]:
        """Return the notes on a column's missing values, aliases and numeric codes."""
        assert self._schema is not None
        notes = [
            Note(f"Read {token!r} as missing.", NoteCode.MISSING_VALUES)
            for token in sorted(profile.missing_tokens)
            if token
        ]
        notes += [
            Note(f"Read {alias!r} as {canonical_label!r}.", NoteCode.INPUT_READ)
            for alias, canonical_label in self._schema.category_aliases[profile.name].items()
        ]
        if not profile.label_count and (collision := profile.find_numeric_collision()):
            text = f"Read {profile.name!r} as categorical: it has both {' and '.join(collision)}."
            notes.append(Note(text, NoteCode.INPUT_READ))
        return notes

    def _infer_schema(self) -> InferredSchema:
        """Return the schema that the current profiles imply."""
        aliases: dict[Hashable, dict[str, str]] = {}
        numeric_profiles = []
        for name, profile in self.column_profiles.items():
            if str(name) in self._known_categories:
                aliases[name] = {}
            elif (
                name in self._declared_dtypes
                or profile.is_categorical()
                or (profile.label_count and str(name) in self._discrete_columns)
            ):
                aliases[name] = profile.build_category_aliases(self._options.genuine)
            else:
                numeric_profiles.append(profile)
        decimal_mark = "."
        with suppress(InputError):  # `validate_and_get_notes` raises if it remains ambiguous.
            decimal_mark = infer_decimal_mark(
                numeric_profiles, self.default_decimal_mark, self._has_fractions
            )
        return InferredSchema(decimal_mark, aliases)

    def _decode_text_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Add the text columns ``frame`` to their profiles, and return them decoded."""
        dictionary = TokenDictionary(
            frame, self._missing_keys, self._options.decimal, self._options.genuine
        )
        for column in dictionary:
            profile = self.column_profiles.setdefault(column.name, ColumnProfile(column.name))
            profile.add_chunk(column, dictionary)
        self._schema = self._schema or self._infer_schema()
        token_values = dictionary.values_by_decimal_mark[self._schema.decimal_mark]
        decoded_columns = {
            j: self._decode_categorical_column(column, dictionary)
            if self.is_categorical(column.name)
            else _decode_numeric_column(column, token_values)
            for j, column in enumerate(dictionary)
        }
        return pd.DataFrame(decoded_columns, frame.index).set_axis(frame.columns, axis=1)

    def _decode_categorical_column(
        self, column: TokenizedColumn, dictionary: TokenDictionary
    ) -> pd.Categorical:
        """Return ``column`` as a categorical, with each variant spelling made canonical.

        The categories are in the order of the input's categorical dtype, if any, or else sorted.
        """
        assert self._schema is not None
        aliases = self._schema.category_aliases[column.name]
        known_categories = self._known_categories.get(str(column.name), ())
        labels = [
            aliases.get(token, token) for token in dictionary.get_tokens(column.token_indices)
        ]
        missing_flags = dictionary.token_flags[column.token_indices] & TokenFlags.MISSING
        categories = sorted(
            {
                label
                for label, is_missing in zip(labels, missing_flags, strict=True)
                if not is_missing or label in known_categories
            }
        )
        is_ordered = False
        if (declared_dtype := self._declared_dtypes.get(column.name)) is not None:
            tokens = (format_as_token(category).strip() for category in declared_dtype.categories)
            declared_labels = dict.fromkeys(aliases.get(token, token) for token in tokens)
            rank_by_label = {label: rank for rank, label in enumerate(declared_labels)}
            categories.sort(key=lambda label: rank_by_label.get(label, len(rank_by_label)))
            is_ordered = bool(declared_dtype.ordered)
        code_by_label = {label: code for code, label in enumerate(categories)}
        token_codes = np.array(
            [code_by_label.get(label, -1) for label in labels], np.min_scalar_type(-len(labels))
        )
        if len(categories) <= MAX_CATEGORY_COUNT:
            dtype = get_categorical_dtype(is_ordered, *categories)
        else:
            dtype = pd.CategoricalDtype(categories)
        return pd.Categorical.from_codes(
            token_codes.take(column.codes), dtype=dtype, validate=False
        )

    def _mask_sentinels(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` with NaN for the numbers in the option ``missing``.

        An entry ``"name=value"`` applies to the column ``name``, and any other to all columns.
        """
        entries = [entry.rpartition("=") for entry in self._options.missing]
        target_names = [name.strip() for name, _, _ in entries]
        texts = numerals.normalize_text(pa.array([text for _, _, text in entries]))
        sentinels = numerals.parse_by_decimal_mark(texts)[self._options.decimal or "."]
        sentinels = np.where(  # pandas also parses "inf".
            np.isnan(sentinels), pd.to_numeric(texts.to_pylist(), errors="coerce"), sentinels
        )
        frame = frame.copy(deep=False)
        for j, (name, column) in enumerate(frame.items()):
            if column.dtype.kind not in "iuf":
                continue
            column_sentinels = sentinels[[target in ("", str(name)) for target in target_names]]
            if column.dtype.kind == "f":  # -99.9 differs between float32 and float64.
                column_sentinels = column_sentinels.astype(column.dtype)
            is_sentinel = np.isin(column.to_numpy(), column_sentinels)
            if is_sentinel.any():
                frame.isetitem(j, column.astype(float).mask(is_sentinel))
        return frame


def _decode_numeric_column(column: TokenizedColumn, token_values: FloatArray) -> NumericArray:
    """Return the number in each row of ``column``, given the dictionary's ``token_values``."""
    # The last token, that of missing values, must not prevent an integer dtype if it is unused.
    used_token_indices = column.token_indices[: column.codes.max(initial=0) + 1]
    return _downcast_integers(token_values[used_token_indices])[column.codes]


def _convert_to_numpy_dtypes(frame: pd.DataFrame) -> pd.DataFrame:
    """Return ``frame`` with NumPy dtypes for numbers of object, extension or categorical dtype.

    Durations become seconds. An ordered categorical whose categories do not ascend is unchanged.
    Raise if a column holds complex numbers or collections.
    """
    frame = frame.copy(deep=False)
    for j, dtype in enumerate(frame.dtypes.tolist()):
        if is_numeric_dtype(dtype) or isinstance(dtype, pd.StringDtype):
            continue
        column = frame.iloc[:, j]
        if isinstance(dtype, pd.CategoricalDtype):
            if pd.api.types.infer_dtype(dtype.categories) in ("string", "interval"):
                continue
            if dtype.ordered and not dtype.categories.is_monotonic_increasing:
                continue
            column = pd.Series(np.asarray(column), frame.index, name=column.name)
        value_type = pd.api.types.infer_dtype(column)
        if value_type == "complex":
            raise InputError(
                f"column {column.name!r} holds complex numbers", ErrorCode.INVALID_DATA
            )
        if value_type.startswith("mixed") and not all(map(pd.api.types.is_hashable, column)):
            raise InputError(
                f"column {column.name!r} holds more than one value per row", ErrorCode.INVALID_DATA
            )
        if value_type.startswith("timedelta"):
            frame.isetitem(j, pd.to_timedelta(column).dt.total_seconds())
        elif value_type in ("integer", "floating", "mixed-integer-float", "decimal", "boolean"):
            values = column.to_numpy(float, na_value=np.nan)
            is_boolean = value_type == "boolean" and not column.hasnans
            frame.isetitem(j, values > 0 if is_boolean else _downcast_integers(values))
    return frame


@lru_cache(maxsize=64)
def get_categorical_dtype(is_ordered: bool, *categories: str) -> pd.CategoricalDtype:
    """Return the dtype of ``categories``, cached because creating one is slower than decoding."""
    return pd.CategoricalDtype(categories, is_ordered)


def _downcast_integers(values: FloatArray) -> NumericArray:
    """Return ``values`` in the smallest integer dtype if all are integers, or else unchanged."""
    is_integral = (np.abs(values) < _EXACT_INTEGER_LIMIT).all() and (values % 1 == 0).all()
    return pd.to_numeric(values.astype(np.int64), downcast="integer") if is_integral else values
