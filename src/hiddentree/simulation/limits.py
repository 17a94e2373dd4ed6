"""Limits on the size and cost of a simulation. The checks import no compiled code, to fail fast."""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_count
from hiddentree.graph import IndexArray

MAX_SAMPLE_SIZE = 2_000_000_000  # Counts must fit in an int32.
MAX_SIMULATED_CATEGORY_COUNT = 26  # The categories are the letters a to z.
MAX_SAMPLE_SIZE_COUNT = 1_000_000
MAX_TRIAL_COUNT = 10_000_000
MAX_TRIAL_STATISTIC_COUNT = 100_000_000  # The matrix elements of one trial, over all its sizes.
MAX_INSPECTION_VALUE_COUNT = 10_000_000  # Of a trial whose rows are stored: 40 MB as float32.
MAX_SCORED_TREE_COUNT = 200_000_000
MAX_OPERATION_COUNT = 10**13  # About three hours on one core.
_OPERATIONS_PER_CORE_HOUR = 3.6e12  # An operation takes about a nanosecond.

# The cost of one fit for each ordered pair of nodes, from the benchmarks.
_OPERATIONS_PER_PAIR_BY_METHOD = {"refined": 100, "latent": 20_000}
_DEFAULT_OPERATIONS_PER_PAIR = 10
_REFINED_CUBIC_COST_NODE_COUNT = 100  # Above it, the cost of "refined" is modeled as cubic.


def validate_sample_sizes(
    sample_sizes: Sequence[int], node_count: int, trial_count: int, family: str, block_size: int = 1
) -> IndexArray:
    """Return the sorted unique ``sample_sizes``, or raise `InputError` if invalid or over a limit.

    ``block_size`` is the maximum number of rows that a node has in a matrix of statistics: its
    number of categories if ``family`` is categorical, and otherwise 1.
    """
    # `len` overflows on a range longer than sys.maxsize, so iterate past the limit instead.
    if np.iterable(sample_sizes) and any(
        True for _ in islice(sample_sizes, MAX_SAMPLE_SIZE_COUNT, None)
    ):
        raise InputError(
            f"the number of sizes exceeds the limit of {MAX_SAMPLE_SIZE_COUNT:,}",
            ErrorCode.LIMIT_EXCEEDED,
        )
    if np.ndim(sample_sizes) != 1 or not len(sample_sizes):
        raise InputError(
            f"sizes must be a nonempty list of sample sizes, got {sample_sizes!r}",
            ErrorCode.INVALID_OPTION,
        )
    for size in sample_sizes:
        is_integral_float = isinstance(size, float) and float(size).is_integer()
        require_count("a sample size", int(size) if is_integral_float else size, 1, MAX_SAMPLE_SIZE)
    require_count("trials", trial_count, 1, MAX_TRIAL_COUNT)
    unique_sizes = np.unique(np.asarray(sample_sizes, np.int64))
    matrix_label = "(nodes x levels)²" if block_size > 1 else "nodes²"
    statistic_count = len(unique_sizes) * (node_count * block_size) ** 2
    require_count(f"sizes x {matrix_label}", statistic_count, 1, MAX_TRIAL_STATISTIC_COUNT)
    require_count("sizes x trials", len(unique_sizes) * int(trial_count), 1, MAX_SCORED_TREE_COUNT)
    trial_cost = estimate_simulation_cost(family, unique_sizes, node_count)
    validate_operation_count(int(trial_count) * trial_cost)
    return unique_sizes


def validate_learning_cost(fit_count: int, node_count: int, method: str) -> None:
    """Raise `InputError` if ``fit_count`` fits by ``method`` would exceed `MAX_OPERATION_COUNT`."""
    operations_per_pair = _OPERATIONS_PER_PAIR_BY_METHOD.get(method, _DEFAULT_OPERATIONS_PER_PAIR)
    operation_count: float = fit_count * (operations_per_pair * node_count**2)
    if method == "refined":
        operation_count *= max(1, node_count / _REFINED_CUBIC_COST_NODE_COUNT)
    validate_operation_count(operation_count)


def validate_operation_count(operation_count: float) -> None:
    """Raise `InputError` if ``operation_count`` exceeds `MAX_OPERATION_COUNT`."""
    if operation_count > MAX_OPERATION_COUNT:
        core_hours = operation_count / _OPERATIONS_PER_CORE_HOUR
        max_core_hours = MAX_OPERATION_COUNT / _OPERATIONS_PER_CORE_HOUR
        raise InputError(
            f"the simulation would take about {core_hours:,.0f} core-hours, which exceeds the "
            f"limit of {max_core_hours:.0f}. Use fewer trials, sizes or nodes, a larger delta, or "
            "a faster method",
            ErrorCode.LIMIT_EXCEEDED,
        )


def estimate_simulation_cost(
    family: str, sample_sizes: Sequence[int] | IndexArray, node_count: int
) -> float:
    """Estimate the operations, of about a nanosecond each, of one trial at all ``sample_sizes``.

    The coefficients are empirical. A term in the largest size is the cost of drawing rows, and a
    term in the number of sizes that of computing statistics. Raise ValueError for an unknown
    ``family``.
    """
    size_count = len(sample_sizes)
    match family:
        case "ising":
            draw_cost = int(max(sample_sizes)) * node_count * (0.15 + node_count / 800)
            return draw_cost + size_count * node_count**2 * 3
        case "categorical":
            draw_cost = int(max(sample_sizes)) * node_count * (12 + node_count / 2)
            return draw_cost + size_count * (5e5 + node_count**2 * 500)
        case "gaussian":
            return size_count * node_count**2 * (8 + node_count / 25)
        case "mixed":  # Each size is a separate fit.
            return sum(node_count * (5e5 + int(size) * (150 + node_count)) for size in sample_sizes)
    raise ValueError(f"no simulation cost is known for family={family!r}")
