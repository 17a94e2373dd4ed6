"""Dictionary encoding of a chunk's text columns, so that each distinct token is parsed once."""

from collections.abc import Collection, Hashable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from hiddentree.data.inference import numerals
from hiddentree.graph import IndexArray, NumericArray

_EMPTY_TOKEN_ARRAY = pa.array([""], pa.large_string())
# A smaller dictionary is converted to a list once, which is faster than Arrow's `take` per column.
_CACHED_TOKEN_COUNT_LIMIT = 5000


class TokenFlags:
    """The bit flags that classify a token.

    A token with no flag, such as "-", is a missing value only in a numeric column.
    """

    MISSING = 1  # A missing value in any column.
    LABEL = 2  # Text that is neither a number nor a missing value.
    NUMBER = 4  # A number under either decimal mark.
    DECIMAL_POINT = 8  # A number only if the decimal mark is a point.
    DECIMAL_COMMA = 16  # A number only if the decimal mark is a comma.
    AMBIGUOUS_POINT = 32  # Its point may be a decimal mark or a thousands separator, as in 1.234.
    AMBIGUOUS_COMMA = 64  # Its comma may be either, as in 1,234.
    THREE_DIGIT_INTEGER = 128  # From 100 to 999, with no mark.


class TokenizedColumn(NamedTuple):
    """A column in which row ``i`` holds the dictionary's token ``token_indices[codes[i]]``."""

    name: Hashable
    codes: NumericArray
    token_indices: NumericArray


class TokenDictionary:
    """The distinct texts (tokens) of ``frame``, each classified and parsed once.

    Iteration yields a `TokenizedColumn` for each column.

    Parameters
    ----------
    frame
        The text columns of a chunk.
    missing_keys
        The match keys of the user's missing-value codes.
    decimal_mark
        The user's decimal mark, or None to parse under both.
    genuine_values
        The tokens that are never missing values.

    Attributes
    ----------
    row_labels
        The index of ``frame``.
    token_flags
        Each token's `TokenFlags`.
    units
        Each token's currency or physical unit, or the empty string.
    values_by_decimal_mark
        Each token's value under the marks "." and ","; NaN if it is not a number.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        missing_keys: frozenset[str],
        decimal_mark: str | None,
        genuine_values: Collection[str],
    ) -> None:
        self.row_labels = frame.index
        self._column_names = frame.columns.tolist()
        self._column_codes, column_tokens = zip(
            *(factorize_as_text(column) for _, column in frame.items()), strict=True
        )
        self._column_end_offsets = np.cumsum([len(tokens) for tokens in column_tokens])
        encoded_tokens = pa.concat_arrays(column_tokens).dictionary_encode()
        self._token_indices = encoded_tokens.indices.to_numpy()
        self._tokens = pc.utf8_normalize(pc.utf8_trim_whitespace(encoded_tokens.dictionary), "NFC")
        is_small = len(self._tokens) < _CACHED_TOKEN_COUNT_LIMIT
        self._cached_token_list = self._tokens.to_pylist() if is_small else None

        texts = numerals.normalize_text(self._tokens)
        self.units = numerals.extract_units(texts)
        values = numerals.parse_by_decimal_mark(numerals.remove_physical_units(texts))
        if decimal_mark:
            values = dict.fromkeys(".,", values[decimal_mark])
        self.values_by_decimal_mark = values

        match_keys = numerals.compute_match_keys(texts)
        may_be_missing = ~numerals.get_membership_mask(self._tokens, frozenset(genuine_values))
        is_missing = may_be_missing & numerals.get_membership_mask(
            match_keys, numerals.MISSING_TOKENS | missing_keys
        )
        is_missing_if_numeric = may_be_missing & numerals.get_membership_mask(
            match_keys, numerals.NUMERIC_MISSING_TOKENS | missing_keys
        )
        point_values = values["."]
        comma_values = values[","]
        point_values[is_missing_if_numeric] = np.nan
        comma_values[is_missing_if_numeric] = np.nan
        is_point_number = ~np.isnan(point_values)
        is_comma_number = ~np.isnan(comma_values)
        has_three_digits = (abs(point_values) >= 100) & (abs(point_values) < 1000)
        mask_by_flag = {
            TokenFlags.MISSING: is_missing,
            TokenFlags.LABEL: ~(is_missing_if_numeric | is_point_number | is_comma_number),
            TokenFlags.NUMBER: is_point_number | is_comma_number,
            TokenFlags.DECIMAL_POINT: is_point_number & ~is_comma_number,
            TokenFlags.DECIMAL_COMMA: is_comma_number & ~is_point_number,
            TokenFlags.AMBIGUOUS_POINT: abs(point_values) < abs(comma_values),
            TokenFlags.AMBIGUOUS_COMMA: abs(point_values) > abs(comma_values),
            TokenFlags.THREE_DIGIT_INTEGER: has_three_digits & (point_values == comma_values),
        }
        self.token_flags: NumericArray = np.sum(
            [flag * mask for flag, mask in mask_by_flag.items()], axis=0
        )

    def __iter__(self) -> Iterator[TokenizedColumn]:
        return map(
            TokenizedColumn,
            self._column_names,
            self._column_codes,
            np.split(self._token_indices, self._column_end_offsets[:-1]),
            strict=True,
        )

    def get_tokens(self, token_indices: NumericArray) -> list[str]:
        """Return the tokens at ``token_indices``, stripped and in Unicode's normal form C."""
        if self._cached_token_list is not None:
            return [self._cached_token_list[index] for index in token_indices.tolist()]
        return list(self._tokens.take(token_indices).to_pylist())


def factorize_as_text(column: pd.Series) -> tuple[NumericArray, pa.Array]:
    """Return each row's code, and the distinct tokens of ``column`` in order of appearance.

    An empty token is appended to represent the missing values.
    """
    if isinstance(column.dtype, pd.StringDtype):
        texts = pa.array(column.array)
        chunked_texts = pa.chunked_array(getattr(texts, "chunks", [texts]))
        encoded_texts = chunked_texts.dictionary_encode().combine_chunks()
        tokens = encoded_texts.dictionary.cast(pa.large_string())
        codes = (
            encoded_texts.indices.fill_null(len(tokens))
            if encoded_texts.null_count
            else encoded_texts.indices
        )
        return codes.to_numpy(), pa.concat_arrays([tokens, _EMPTY_TOKEN_ARRAY])
    if column.dtype == object:
        codes, distinct_values = _factorize_objects(column.to_numpy())
    else:
        codes, distinct_values = pd.factorize(column)
    tokens = pa.array([*map(format_as_token, distinct_values.tolist()), ""], pa.large_string())
    return np.where(codes < 0, len(distinct_values), codes).astype(np.int32), tokens


def _factorize_objects(objects: NDArray[np.object_]) -> tuple[IndexArray, NDArray[np.object_]]:
    """Return `pandas.factorize` of ``objects``.

    Rows usually share a few objects, whose addresses are several times as fast to hash as text.
    """
    object_codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp))
    row_indices = np.empty(len(addresses), np.intp)
    row_indices[object_codes] = np.arange(len(objects))
    codes, distinct_values = pd.factorize(objects[row_indices])
    return codes.take(object_codes), distinct_values


def format_as_token(value: object) -> str:
    """Return ``value`` as a text file would hold it. An integral float has no decimal part."""
    return repr(float(value)).removesuffix(".0") if isinstance(value, float) else str(value)
