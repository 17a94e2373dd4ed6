"""A kernel with size limits is interpreted or compiled according to its arguments."""

import numpy as np
import pytest

from hiddentree._native.kernels import compile_kernel, compile_kernel_above, skip_interpretation


@pytest.fixture
def sum_values():
    """A new kernel, which is interpreted on up to three values."""

    @compile_kernel_above(values=3)
    def sum_values(initial_value, values):
        for value in values:
            initial_value += value
        return initial_value

    return sum_values


def test_compile_kernel_above_compiles_only_above_the_size_limit(sum_values):
    assert sum_values(1, np.arange(3)) == sum_values(values=np.arange(3), initial_value=1) == 4
    assert not sum_values.dispatcher.signatures
    assert sum_values(1, values=np.arange(4)) == 7
    assert sum_values.dispatcher.signatures


def test_compile_kernel_above_called_from_compiled_code_returns_its_result(sum_values):
    @compile_kernel
    def double_sum(values):
        return 2 * sum_values(0, values)

    assert double_sum(np.arange(3)) == 6


def test_skip_interpretation_below_the_size_limit_compiles(sum_values):
    skip_interpretation(sum_values)
    assert sum_values(1, np.arange(3)) == 4
    assert sum_values.dispatcher.signatures


def test_compile_kernel_allocated_arrays_equal_those_of_numpy():
    def allocate_arrays(values):
        np.empty(len(values))[:] = 1  # The allocator may reuse this memory.
        return np.zeros(len(values)), np.zeros((2, 3), np.int32), np.zeros(0, dtype=values.dtype)

    values = np.arange(500, dtype=np.uint8)
    arrays = compile_kernel(allocate_arrays)(values)
    for array, expected_array in zip(arrays, allocate_arrays(values), strict=True):
        np.testing.assert_array_equal(array, expected_array, strict=True)


def test_compile_kernel_above_with_an_unknown_parameter_name_raises():
    with pytest.raises(TypeError, match="no parameter 'table'"):
        compile_kernel_above(table=3)(lambda values: values)
