"""A mixed table as a matrix of one-byte codes, and the passes over its rows.

A column has three resolutions. A *code* is a category or a fine quantile bin. Adjacent codes merge
into the *states* of the fitted model, and adjacent states into the *bins* of contingency tables.
"""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from hiddentree.data.chunks import ColumnBlock
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.memoization import memoize_by_contents
from hiddentree.statistics.categorical_dataset import CategoricalDataset
from hiddentree.statistics.categories import pack_chunk
from hiddentree.statistics.mixed.columns import (
    MISSING_CODE,
    ByteArray,
    ColumnEncoding,
    assign_equal_mass_groups,
    sum_by_group,
)
from hiddentree.statistics.moments import CorrelationSummary, correlate_columns
from hiddentree.statistics.weights import RowWeights

# Of an ordered column. Empirical: more bins resolve finer dependence, but add degrees of freedom.
_ORDERED_BIN_COUNT = 5
_MIN_CODE_PROBABILITY = 1e-12  # Keeps the normal score of an unused code defined.
# A block of recoded values takes about 16 MiB, as 8-byte scores or as 1-byte bins.
_SCORE_BLOCK_VALUE_COUNT = 1 << 21
_BIN_BLOCK_VALUE_COUNT = 1 << 24
_MIN_BLOCK_ROW_COUNT = 4096  # Amortizes the loop over the columns of a wide table.


class CodeMappings(NamedTuple):
    """Lookup arrays that are indexed by code, one array for each column.

    Attributes
    ----------
    probabilities
        The marginal probability of each code.
    states
        The state of the fitted model that contains each code.
    bins
        The bin of the contingency tables that contains each code.
    """

    probabilities: list[FloatArray]
    states: list[IndexArray]
    bins: list[IndexArray]


class CodeMatrix:
    """The ``codes`` of a table, of shape (columns, rows), and the ``weights`` of its rows."""

    def __init__(self, codes: ByteArray, weights: RowWeights | None) -> None:
        self.codes = codes
        self.weights = weights

    def compute_mappings(
        self, encodings: Sequence[ColumnEncoding], continuous_state_count: int
    ) -> CodeMappings:
        """Count the codes, and merge them into states and bins of about equal probability.

        A continuous column gets about ``continuous_state_count`` states, and any other keeps its
        codes as states.
        """
        row_weights = None if self.weights is None else self.weights.values
        mappings = CodeMappings([], [], [])
        for encoding, codes in zip(encodings, self.codes, strict=True):
            counts = np.bincount(codes, row_weights, MISSING_CODE + 1)
            state_count = continuous_state_count if encoding.kind == "continuous" else MISSING_CODE
            bin_count = MISSING_CODE if encoding.kind == "nominal" else _ORDERED_BIN_COUNT
            probabilities, states, bins = _merge_codes(
                counts, encoding.code_count, state_count, bin_count
            )
            mappings.probabilities.append(probabilities)
            mappings.states.append(states)
            mappings.bins.append(bins)
        return mappings

    def recode_column(self, column_index: int, new_codes: IndexArray) -> None:
        """Replace each code k of the column at ``column_index`` by ``new_codes[k]``, in place."""
        lookup = _build_code_lookup(new_codes, MISSING_CODE, np.uint8)
        self.codes[column_index] = lookup[self.codes[column_index]]

    def build_binned_dataset(self, code_bins: list[IndexArray]) -> CategoricalDataset:
        """Return a dataset in which each code is replaced by its bin in ``code_bins``.

        Its columns are named by their indices.
        """
        column_names: list[Hashable] = list(range(len(self.codes)))
        bin_counts = [int(bins.max()) + 1 for bins in code_bins]
        labels = [[*range(bin_count), np.nan] for bin_count in bin_counts]
        dtype = np.int8 if max(bin_counts) < np.iinfo(np.int8).max else np.int16
        blocks = self._iter_recoded_blocks(
            dict(enumerate(code_bins)), -1, dtype, _BIN_BLOCK_VALUE_COUNT
        )
        packed_chunks = [
            pack_chunk(
                [ColumnBlock(range(len(labels)), block.T, labels)],
                column_names,
                CategoricalDataset.category_limit,
            )
            for _, block in blocks
        ]
        # A constant column gets a second, empty bin.
        categories = [list(range(max(bin_count, 2))) for bin_count in bin_counts]
        dataset = CategoricalDataset(column_names, packed_chunks, categories)
        dataset.weights = self.weights
        return dataset

    def correlate_scores(
        self, code_scores: Mapping[int, FloatArray], row_multiplicities: NumericArray | None
    ) -> CorrelationSummary:
        """Return the correlations of the columns after replacing each code by its score.

        ``code_scores`` maps the index of each selected column to its codes' scores.
        ``row_multiplicities`` has the copies of each row in a resample, or is None for all rows.
        """
        row_mask = None if row_multiplicities is None else row_multiplicities > 0
        weights = None
        if self.weights is not None:
            weights = self.weights.compute_effective_weights(row_multiplicities)
        blocks = (
            ColumnBlock(
                range(len(block)), block.T, row_weights=None if weights is None else weights[rows]
            )
            for rows, block in self._iter_recoded_blocks(
                code_scores, np.nan, np.float64, _SCORE_BLOCK_VALUE_COUNT, row_mask
            )
        )
        return correlate_columns(blocks, list(code_scores), np.arange(len(code_scores)))

    def decode_scores(self, code_scores: list[FloatArray], rows: IndexArray) -> FloatArray:
        """Return the ``code_scores`` of ``rows``, of shape (columns, rows); NaN where missing."""
        lookups = (_build_code_lookup(scores, np.nan, np.float64) for scores in code_scores)
        return np.array(list(map(np.take, lookups, self.codes[:, rows], strict=True)))

    def count_state_pairs(
        self, u: int, v: int, code_states: list[IndexArray], row_multiplicities: NumericArray | None
    ) -> FloatArray:
        """Return the contingency table of the states of columns ``u``, ``v``, in effective rows.

        ``code_states`` has the state of each code of each column. ``row_multiplicities`` selects a
        resample, or all rows if None. Rows in which either value is missing are omitted.
        """
        u_state_count, v_state_count = (int(code_states[j][-1]) + 1 for j in (u, v))
        # Missing values are counted in an extra last row and column, which are then dropped.
        u_lookup = _build_code_lookup(code_states[u], u_state_count, np.int32)
        v_lookup = _build_code_lookup(code_states[v], v_state_count, np.int32)
        height, width = u_state_count + 1, v_state_count + 1
        row_weights = row_multiplicities
        if self.weights is not None:
            row_weights = self.weights.compute_effective_weights(row_multiplicities)
        flat_indices = (u_lookup * width).take(self.codes[u]) + v_lookup.take(self.codes[v])
        counts = np.bincount(flat_indices, row_weights, height * width)
        return counts.reshape(height, width)[:-1, :-1].astype(np.float64)

    def _iter_recoded_blocks(
        self,
        code_values: Mapping[int, NumericArray],
        missing_value: float,
        dtype: DTypeLike,
        block_value_count: int,
        row_mask: BoolArray | None = None,
    ) -> Iterator[tuple[IndexArray | slice, NumericArray]]:
        """Yield rows, and their block (columns, rows) with each code replaced by ``code_values``.

        The keys of ``code_values`` select the columns, and any ``row_mask`` the rows. Before that
        mask, a block has about ``block_value_count`` values of type ``dtype``, but at least
        `_MIN_BLOCK_ROW_COUNT` rows unless it is the last. `MISSING_CODE` becomes ``missing_value``.
        """
        lookups = {
            j: _build_code_lookup(values, missing_value, dtype) for j, values in code_values.items()
        }
        block_row_count = max(_MIN_BLOCK_ROW_COUNT, block_value_count // len(lookups))
        for start in range(0, self.codes.shape[1], block_row_count):
            rows: IndexArray | slice = slice(start, start + block_row_count)
            codes = self.codes[:, rows]
            if row_mask is not None:
                codes = codes.compress(row_mask[rows], axis=1)
                rows = start + np.flatnonzero(row_mask[rows])
            block = np.empty((len(lookups), codes.shape[1]), dtype)
            for (j, lookup), column_output in zip(lookups.items(), block, strict=True):
                lookup.take(codes[j], out=column_output, mode="wrap")
            yield rows, block


@memoize_by_contents
def _merge_codes(
    counts: NumericArray, code_count: int, state_count: int, bin_count: int
) -> tuple[FloatArray, IndexArray, IndexArray]:
    """Return the probability, state and bin of the first ``code_count`` codes of ``counts``.

    There are about ``state_count`` states and ``bin_count`` bins, unless there are fewer codes.
    """
    min_count = _MIN_CODE_PROBABILITY * max(counts.sum(), 1)
    probabilities = np.maximum(counts[:code_count], min_count)
    probabilities /= probabilities.sum()
    states = assign_equal_mass_groups(probabilities, state_count)
    bins = assign_equal_mass_groups(sum_by_group(probabilities, states), bin_count)[states]
    return probabilities, states, bins


def _build_code_lookup(
    code_values: NumericArray, missing_value: float, dtype: DTypeLike
) -> NumericArray:
    """Return ``code_values`` as ``dtype``, padded with ``missing_value`` to all 256 codes."""
    lookup = np.empty(MISSING_CODE + 1, dtype)
    lookup[: len(code_values)] = code_values
    lookup[len(code_values) :] = missing_value
    return lookup
