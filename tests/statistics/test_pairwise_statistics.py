"""Pair counts, correlations, mutual information and p-values, against direct computations."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from brute_force import compute_maximum_spanning_tree, compute_mutual_information
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hiddentree._native.counting import count_pairs
from hiddentree.data.chunks import Chunk
from hiddentree.learners.spanning import span
from hiddentree.statistics.families import encode_table


def compute_statistics(*arrays, model="auto"):
    """Return the ``model`` family's pairwise statistics of the row chunks ``arrays``."""
    chunks = [Chunk(array, list(range(array.shape[1]))) for array in arrays]
    return encode_table(chunks, model, is_resamplable=True).compute_pairwise_statistics()


@given(st.integers(1, 30), st.integers(1, 450), st.integers(0, 99))
def test_count_pairs_random_bits_matches_matrix_product(column_count, word_count, seed):
    planes = np.random.default_rng(seed).integers(
        2**64, size=(column_count, word_count), dtype=np.uint64
    )
    bits = np.unpackbits(planes.view(np.uint8), axis=1).astype(np.float32)
    assert (count_pairs([(planes, np.arange(column_count))]) == bits @ bits.T).all()


def test_count_pairs_without_vector_popcount_gives_same_counts():
    program = """
import numpy as np
from hiddentree._native import counting
assert not counting.HAS_VECTOR_POPCOUNT
planes = np.random.default_rng(0).integers(2**64, size=(51, 403), dtype=np.uint64)
expected = np.bitwise_count(planes[:, None] & planes).sum(axis=2)
assert (counting.count_pairs([(planes, np.arange(51))]) == expected).all()
"""
    generic_cpu_environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    process = subprocess.run([sys.executable, "-c", program], env=generic_cpu_environment)
    assert process.returncode == 0


@given(
    st.integers(2, 3000),
    st.integers(2, 19),
    st.sampled_from(["bool", "int8", "int16", "float32", "int64", "float64"]),
    st.sampled_from("CF"),
)
def test_joint_high_counts_any_dtype_and_memory_order_match_matrix_product(
    row_count, column_count, dtype, order
):
    rng = np.random.default_rng(row_count)
    bits = rng.random((row_count, column_count)) < rng.choice([0.002, 0.5, 0.97], column_count)
    bits[:2] = [[False], [True]]
    pairs = compute_statistics(np.array(bits, dtype, order=order))
    assert (pairs.joint_high_counts == bits.T.astype(int) @ bits).all()


def test_joint_high_counts_multithreaded_match_matrix_product():
    bits = (np.random.default_rng(0).random((9001, 600)) < 0.3).astype(np.float32)
    pairs = compute_statistics(bits)
    assert (pairs.joint_high_counts == bits.T @ bits).all()
    assert pairs.correlation == pytest.approx(np.corrcoef(bits.T), abs=1e-9)


@pytest.mark.parametrize(("category_count", "missing_rate"), [(2, 0), (2, 0.3), (5, 0), (5, 0.3)])
def test_information_discrete_columns_matches_definition(category_count, missing_rate):
    rng = np.random.default_rng(category_count)
    shared_codes = rng.integers(category_count, size=(700, 1))
    rows = ((shared_codes + (rng.random((700, 5)) < 0.3)) % category_count).astype(float)
    rows[rng.random(rows.shape) < missing_rate] = np.nan
    expected_information = [[compute_mutual_information(x, y) for y in rows.T] for x in rows.T]
    pairs = compute_statistics(rows, model="categorical" if category_count > 2 else "auto")
    assert pairs.information == pytest.approx(np.array(expected_information), abs=1e-11)


@pytest.mark.parametrize("missing_rate", [0, 0.3])
@pytest.mark.parametrize("offset", [0, 1e8])
def test_correlation_chunked_table_matches_pandas(missing_rate, offset):
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(9000, 6)) @ rng.normal(size=(6, 6))
    rows[:5000][rng.random((5000, 6)) < missing_rate] = np.nan
    pairs = compute_statistics(rows[:3000] + offset, rows[3000:] + offset, model="gaussian")
    assert pairs.correlation == pytest.approx(pd.DataFrame(rows).corr().to_numpy(), abs=1e-7)
    assert (pairs.n == np.isfinite(rows).T.astype(int) @ np.isfinite(rows)).all()


@pytest.mark.parametrize("missing_rate", [0.001, 0.2])
def test_correlation_1100_columns_with_missing_values_matches_pandas(missing_rate):
    rng = np.random.default_rng(4)
    rows = rng.normal(size=(80, 1100)) + rng.normal(size=(80, 1))
    rows[rng.random(rows.shape) < missing_rate] = np.nan
    rows[:40, 0] = 0.1  # Constant on the rows that it shares with column 1.
    rows[40:, 1] = np.nan
    rows[:40, 2] = np.nan  # Columns 1 and 2 share no rows.
    pairs = compute_statistics(rows[:30], rows[30:], model="gaussian")
    expected_correlation = pd.DataFrame(rows).corr().fillna(0).to_numpy()
    assert abs(pairs.correlation - expected_correlation).max() < 1e-9
    assert (pairs.n == np.isfinite(rows).T.astype(int) @ np.isfinite(rows)).all()


def test_joint_counts_category_first_seen_in_later_chunk_match_single_chunk():
    rows = np.random.default_rng(2).integers(3, size=(900, 4)) * 1.0
    rows[:300] = np.minimum(rows[:300], [0, 1, 1, 1])
    rows[800, 2] = np.nan
    rows[400, 1] = -0.0
    chunked_statistics = compute_statistics(
        rows[:300].astype(np.int8), rows[300:], model="categorical"
    )
    expected_statistics = compute_statistics(rows + 0.0, model="categorical")
    assert (chunked_statistics.joint_counts == expected_statistics.joint_counts).all()


def test_compute_p_values_matches_pearson_and_fisher_tests():
    rng = np.random.default_rng(3)
    edges = np.array([[0, 1], [1, 2], [0, 3]])
    rows = rng.normal(size=(60, 4)) + rng.normal(size=(60, 1)) * [1, -1, 0.3, 0]
    expected_p_values = [stats.pearsonr(rows[:, u], rows[:, v]).pvalue for u, v in edges]
    gaussian_statistics = compute_statistics(rows, model="gaussian")
    assert gaussian_statistics.compute_p_values(edges) == pytest.approx(expected_p_values)
    binary_statistics = compute_statistics(rows > 0.7)
    one_sided_p_values = [
        min(stats.fisher_exact(table, side).pvalue for side in ("less", "greater"))
        for table in binary_statistics.get_contingency_tables(edges)
    ]
    assert binary_statistics.compute_p_values(edges) == pytest.approx(
        np.minimum(1, 2 * np.array(one_sided_p_values))
    )


@given(st.integers(2, 12), st.integers(0, 999), st.sampled_from([2, 1000]))
def test_span_with_zeros_ties_and_negatives_is_optimal(column_count, seed, max_weight):
    rng = np.random.default_rng(seed)
    weights = rng.integers(-max_weight, max_weight, size=(column_count, column_count)) * 1e-300
    weights += weights.T
    edges = span(weights)
    assert sorted([0, *edges[:, 1]]) == list(range(column_count))
    expected_weight = sum(weights[edge] for edge in compute_maximum_spanning_tree(weights))
    assert weights[*edges.T].sum() * 1e300 == pytest.approx(expected_weight * 1e300)
