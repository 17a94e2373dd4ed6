"""Statistics of the contingency table of every two mixed columns, at any number of columns.

Columns are counted in blocks, and only the pairs that may be significant are kept, so memory does
not grow with the square of the number of bins.

*Folding* an ordered column merges each bin with its mirror image, which leaves the distance from
the median. By the chain rule of information, G is the folded table's G plus a remainder. If two
columns depend only in scale, the remainder is chi-square on the remaining degrees of freedom.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement

import numpy as np

from hiddentree._native.kernels import compile_kernel_above, compile_subroutine
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.noise.deconvolution import compute_deconvolved_information
from hiddentree.statistics.categorical_dataset import CategoricalDataset
from hiddentree.statistics.measures import compute_x_log_x, get_x_log_x_table
from hiddentree.statistics.mixed.marginal_moments import MarginalMoments
from hiddentree.statistics.sampling_design import SamplingDesign

_BLOCK_BIN_COUNT = 1024  # The counts of two blocks then take 16 MB.
# Standard deviations of chi-square. The most lenient test of a table, that of two columns alone,
# is at the level 0.002, whose critical value is over 2.87 of them at any degrees of freedom.
_SCREENING_Z_THRESHOLD = 2.87
_VARIATION_TOLERANCE = 1e-9  # A smaller sum of squares is the rounding error of a constant column.

# The indices of a record's fields: two column indices, then those of `ContingencyTableSummaries`.
_FIELD_COUNT = 10
(
    _FIRST_COLUMN,
    _SECOND_COLUMN,
    _STATISTIC,
    _G_STATISTIC,
    _DEGREES_OF_FREEDOM,
    _FOLDED_G_STATISTIC,
    _FOLDED_DEGREES_OF_FREEDOM,
    _EXPLAINED_VARIANCE_RATIO,
    _GROUP_COUNT,
    _INFORMATION,
) = range(_FIELD_COUNT)


@dataclass(frozen=True, eq=False)
class ContingencyTableSummaries:
    """Statistics of contingency tables, as arrays with one row per retained pair of columns.

    A pair is retained if it has a nominal column or may be significant, or if there is any noise.

    Attributes
    ----------
    edges
        The pairs' column indices. A nominal column precedes an ordered one.
    statistic
        The smaller of ``g_statistic`` and Pearson's statistic.
    g_statistic, degrees_of_freedom
        The G test of independence, over the nonempty bins.
    folded_g_statistic, folded_degrees_of_freedom
        The G test with each ordered column folded about its median; 0 if both columns are nominal.
    explained_variance_ratio
        If the first column is nominal, the proportion of the second's variance that it explains.
    group_count
        The number of the first column's bins that are occupied.
    information
        The mutual information in nats, corrected for bias or for noise.
    inflation
        The factor by which clusters inflate the statistics and the explained variance of
        independent columns.
    """

    edges: IndexArray
    statistic: FloatArray
    g_statistic: FloatArray
    degrees_of_freedom: FloatArray
    folded_g_statistic: FloatArray
    folded_degrees_of_freedom: FloatArray
    explained_variance_ratio: FloatArray
    group_count: FloatArray
    information: FloatArray
    inflation: FloatArray

    def find_rows(self, edges: IndexArray) -> IndexArray:
        """Return the row index of each pair in ``edges``, or -1 if it has none."""
        sorted_keys, row_indices = self._sorted_pair_index
        keys = _encode_pair_keys(edges)
        key_indices = np.searchsorted(sorted_keys[:-1], keys)
        return np.where(sorted_keys[key_indices] == keys, row_indices[key_indices], -1)

    @cached_property
    def _sorted_pair_index(self) -> tuple[IndexArray, IndexArray]:
        """The pairs' sorted keys and their row indices, each followed by a sentinel of -1."""
        keys = _encode_pair_keys(self.edges)
        row_indices = np.argsort(keys, kind="stable")
        return np.append(keys[row_indices], -1), np.append(row_indices, -1)


def _encode_pair_keys(edges: IndexArray) -> IndexArray:
    """Return a 64-bit key for each of ``edges`` that does not depend on its direction."""
    u, v = edges.T.astype(np.int64)
    return np.asarray(np.minimum(u, v) << 32 | np.maximum(u, v))


def compute_table_summaries(
    binned_dataset: CategoricalDataset,
    moments: MarginalMoments,
    design: SamplingDesign,
    row_multiplicities: NumericArray | None,
) -> ContingencyTableSummaries:
    """Summarize the tables of ``binned_dataset``, in the resample ``row_multiplicities`` if any."""
    block_numbers = np.cumsum(list(map(len, binned_dataset.categories))) // _BLOCK_BIN_COUNT
    blocks = [np.flatnonzero(block_numbers == number) for number in np.unique(block_numbers)]
    has_noise = bool(moments.channel_joints)
    edge_arrays, field_arrays = [], []
    for first_block, second_block in combinations_with_replacement(blocks, 2):
        column_indices = np.union1d(first_block, second_block)
        pairs = binned_dataset.compute_subset_statistics(column_indices, row_multiplicities)
        joint_counts = np.ascontiguousarray(pairs.joint_counts)
        records = _summarize_tables(
            joint_counts,
            pairs.category_offsets,
            len(first_block),
            len(column_indices) - len(second_block),
            np.concatenate([moments.bin_scores[j] for j in column_indices]),
            moments.nominal_mask[column_indices],
            has_noise,
            get_x_log_x_table(),
        )
        edges = records[:, :_STATISTIC].astype(np.int64)
        if has_noise:
            channel_joints = [moments.channel_joints[j] for j in column_indices]
            records[:, _INFORMATION] = compute_deconvolved_information(
                joint_counts, pairs.category_offsets, channel_joints
            )[*edges.T]
        edge_arrays.append(column_indices[edges])
        field_arrays.append(records[:, _STATISTIC:].copy())  # A view would retain the unused rows.
    edges = np.concatenate(edge_arrays)
    fields = [*np.concatenate(field_arrays).T, design.compute_table_inflation(edges)]
    return ContingencyTableSummaries(edges, *fields)


@compile_kernel_above(joint_counts=40_000)
def _summarize_tables(
    joint_counts: NumericArray,
    offsets: IndexArray,
    first_stop: int,
    second_start: int,
    bin_scores: FloatArray,
    nominal_mask: BoolArray,
    keep_all: bool,
    x_log_x_table: FloatArray,
) -> FloatArray:
    """Return a record of the fields of `ContingencyTableSummaries` for each pair that is kept.

    The pairs are those i < j with i < ``first_stop`` and j ≥ ``second_start``. Unless ``keep_all``,
    an ordered pair is kept only if its Pearson z-score exceeds `_SCREENING_Z_THRESHOLD`. Column j
    has the bins ``offsets[j]`` up to ``offsets[j + 1]`` in ``joint_counts`` and ``bin_scores``.
    """
    column_count = len(offsets) - 1
    records = np.empty((first_stop * (column_count - second_start), _FIELD_COUNT))
    column_sum_reciprocals = np.zeros(len(joint_counts))
    scratch_sums = np.zeros(len(joint_counts), np.int64)
    record_count = 0
    for i in range(first_stop):
        for j in range(max(i + 1, second_start), column_count):
            u, v = (j, i) if nominal_mask[j] and not nominal_mask[i] else (i, j)
            table = joint_counts[offsets[u] : offsets[u + 1], offsets[v] : offsets[v + 1]]
            height, width = table.shape
            total_count = occupied_row_count = occupied_column_count = 0
            for column_index in range(width):
                column_sum = 0
                for row_index in range(height):
                    column_sum += int(table[row_index, column_index])
                column_sum_reciprocals[column_index] = 1 / max(column_sum, 1)
                occupied_column_count += int(column_sum > 0)
                total_count += column_sum
            ratio_sum = 0.0
            for row_index in range(height):
                row_sum = 0
                square_sum = 0.0
                for column_index in range(width):
                    row_sum += int(table[row_index, column_index])
                    square_sum += (
                        float(table[row_index, column_index]) ** 2
                        * column_sum_reciprocals[column_index]
                    )
                occupied_row_count += int(row_sum > 0)
                ratio_sum += square_sum / max(row_sum, 1)
            degrees_of_freedom = max(occupied_row_count - 1, 0) * max(occupied_column_count - 1, 0)
            pearson_statistic = (
                max(total_count * (ratio_sum - 1), 0.0) if degrees_of_freedom else 0.0
            )
            null_deviation = math.sqrt(2 * degrees_of_freedom)
            threshold = degrees_of_freedom + _SCREENING_Z_THRESHOLD * null_deviation
            if pearson_statistic <= threshold and not (keep_all or nominal_mask[u]):
                continue
            g_statistic, _ = _compute_g_statistic(table, False, False, x_log_x_table, scratch_sums)
            folded_g_statistic = 0.0
            folded_degrees = 0
            if degrees_of_freedom and not nominal_mask[v]:
                folded_g_statistic, folded_degrees = _compute_g_statistic(
                    table, not nominal_mask[u], True, x_log_x_table, scratch_sums
                )
            explained_ratio = 0.0
            if degrees_of_freedom and nominal_mask[u]:
                explained_ratio = _compute_explained_variance_ratio(table, bin_scores[offsets[v] :])
            record = records[record_count]
            record[_FIRST_COLUMN] = u
            record[_SECOND_COLUMN] = v
            record[_STATISTIC] = min(g_statistic, pearson_statistic)
            record[_G_STATISTIC] = g_statistic
            record[_DEGREES_OF_FREEDOM] = degrees_of_freedom
            record[_FOLDED_G_STATISTIC] = folded_g_statistic
            record[_FOLDED_DEGREES_OF_FREEDOM] = folded_degrees
            record[_EXPLAINED_VARIANCE_RATIO] = explained_ratio
            record[_GROUP_COUNT] = occupied_row_count
            record[_INFORMATION] = max(g_statistic - degrees_of_freedom, 0.0) / (
                2 * max(total_count, 1)
            )
            record_count += 1
    return records[:record_count]


@compile_subroutine
def _compute_g_statistic(
    table: NumericArray,
    fold_rows: bool,
    fold_columns: bool,
    x_log_x_table: FloatArray,
    column_sums: IndexArray,
) -> tuple[float, int]:
    """Return the G statistic of independence of ``table``, and its degrees of freedom.

    ``fold_rows`` and ``fold_columns`` first merge each row or column with its mirror image.
    ``column_sums`` is scratch space.
    """
    height, width = table.shape
    row_count = (height + 1) // 2 if fold_rows else height
    column_count = (width + 1) // 2 if fold_columns else width
    column_sums[:column_count] = 0
    half_g = 0.0
    total_count = occupied_row_count = occupied_column_count = 0
    for i in range(row_count):
        mirror_i = height - 1 - i if fold_rows else i
        row_sum = 0
        for j in range(column_count):
            mirror_j = width - 1 - j if fold_columns else j
            count = int(table[i, j])
            if mirror_i != i:
                count += int(table[mirror_i, j])
            if mirror_j != j:
                count += int(table[i, mirror_j])
            if mirror_i != i and mirror_j != j:
                count += int(table[mirror_i, mirror_j])
            half_g += compute_x_log_x(count, x_log_x_table)
            row_sum += count
            column_sums[j] += count
        half_g -= compute_x_log_x(row_sum, x_log_x_table)
        occupied_row_count += int(row_sum > 0)
        total_count += row_sum
    for j in range(column_count):
        half_g -= compute_x_log_x(column_sums[j], x_log_x_table)
        occupied_column_count += int(column_sums[j] > 0)
    half_g += compute_x_log_x(total_count, x_log_x_table)
    degrees_of_freedom = max(occupied_row_count - 1, 0) * max(occupied_column_count - 1, 0)
    return max(2 * half_g, 0.0) if degrees_of_freedom else 0.0, degrees_of_freedom


@compile_subroutine
def _compute_explained_variance_ratio(table: NumericArray, scores: FloatArray) -> float:
    """Return the between-group proportion of variance, as in a one-way analysis of variance.

    Each row of ``table`` is a group, and counts the observations at each of ``scores``. The result
    is 0 if the observations are constant.
    """
    total_count = score_sum = square_sum = between_square_sum = 0.0
    for i in range(table.shape[0]):
        group_size = group_score_sum = 0.0
        for j in range(table.shape[1]):
            group_size += table[i, j]
            group_score_sum += table[i, j] * scores[j]
            square_sum += table[i, j] * scores[j] ** 2
        between_square_sum += group_score_sum**2 / max(group_size, 1.0)
        total_count += group_size
        score_sum += group_score_sum
    total_variation = square_sum - score_sum**2 / total_count
    # Round-off can make it negative if the groups have equal means, as in a balanced design.
    between_variation = max(between_square_sum - score_sum**2 / total_count, 0.0)
    return between_variation / total_variation if total_variation > _VARIATION_TOLERANCE else 0.0
