"""The NumPy version of a kernel gives the results of its compiled code."""

import numpy as np
import pytest

from hiddentree._native import counting, packing
from hiddentree._native.interpreting import interpret_kernel
from hiddentree.data.chunks import Chunk
from hiddentree.learners import spanning
from hiddentree.statistics.mixed import columns
from hiddentree.statistics.mixed.column_kinds import infer_column_encodings


@pytest.fixture
def call_both_versions(monkeypatch):
    """A function that makes a call with the kernels interpreted, and then with them compiled."""

    def call_with_kernels(module, kernel_names, function, *arguments):
        kernels = {name: getattr(module, name) for name in kernel_names}
        for name, kernel in kernels.items():
            monkeypatch.setattr(module, name, interpret_kernel(kernel.py_func))
        interpreted_result = function(*arguments)
        for name, kernel in kernels.items():
            monkeypatch.setattr(module, name, kernel.dispatcher)
        return interpreted_result, function(*arguments)

    return call_with_kernels


@pytest.mark.parametrize("absolute", [False, True])
def test_span_with_ties_and_infinities_is_equal_in_both_versions(call_both_versions, absolute):
    values = [-np.inf, -1.0, -0.0, 0.0, 1.0, np.inf]
    weights = np.random.default_rng(0).choice(values, (50, 7, 7), p=[0.5, *[0.1] * 5])
    weights = np.where(np.tri(7, dtype=bool), weights, weights.mT)
    results = call_both_versions(
        spanning, ["_run_prim_algorithm"], spanning.span, weights, absolute
    )
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("row_count", [5, 64, 1500])
def test_pack_bit_planes_with_rare_values_is_equal_in_both_versions(
    call_both_versions, monkeypatch, order, row_count
):
    monkeypatch.setattr(packing, "_MIN_THREADED_BYTE_COUNT", 0)
    monkeypatch.setattr(packing, "get_thread_count", lambda: 3)
    table = np.random.default_rng(0).poisson([0, 0.01, 0.3, 1], (row_count, 4))
    (planes, values), (expected_planes, expected_values) = call_both_versions(
        packing, ["_match_known_values"], packing.pack_bit_planes, table.astype("u1", order), 16
    )
    assert values == expected_values
    np.testing.assert_array_equal(planes, expected_planes)


def test_count_pairs_in_parts_with_empty_planes_is_equal_in_both_versions(
    call_both_versions, monkeypatch
):
    monkeypatch.setattr(counting, "_MIN_THREADED_WORD_PAIR_COUNT", 0)
    monkeypatch.setattr(counting, "get_thread_count", lambda: 3)
    rng = np.random.default_rng(0)
    chunks = [
        (rng.integers(2**64, size=(4, word_count), dtype=np.uint64), rng.integers(-1, 4, 35))
        for word_count in (3, 200)
    ]
    kernel_names = ["accumulate_pair_counts", "mirror_lower_triangle"]
    results = call_both_versions(counting, kernel_names, counting.count_pairs, chunks)
    np.testing.assert_array_equal(*results)


def test_encode_chunk_with_ties_and_missing_values_is_equal_in_both_versions(call_both_versions):
    values = np.random.default_rng(0).normal(size=(600, 3))
    values[:, 1] = values[:, 1].round(1)
    values[::7, 2] = np.nan
    chunk = Chunk(values, [0, 1, 2])
    encodings, _ = infer_column_encodings([chunk], {})
    results = call_both_versions(
        columns, ["_find_bin_codes"], columns.encode_chunk, chunk, encodings
    )
    np.testing.assert_array_equal(*results)
