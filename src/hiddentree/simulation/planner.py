"""The sample size that recovers a tree, estimated by simulation or bounded by theory."""

import math
from collections.abc import Callable
from numbers import Real

import numpy as np

from hiddentree import bounds
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, Graph, IndexArray
from hiddentree.learners.methods import Method, resolve_learner
from hiddentree.simulation.curves import (
    interpolate_required_sample_size,
    simulate_missed_edge_counts,
)
from hiddentree.simulation.draws import SeededTrialSource
from hiddentree.simulation.limits import (
    estimate_simulation_cost,
    validate_learning_cost,
    validate_operation_count,
)
from hiddentree.theorem_names import (
    GAUSSIAN_SUFFICIENT_THEOREM,
    ISING_NECESSARY_THEOREM,
    ISING_SUFFICIENT_THEOREM,
)

_MIN_DELTA = 1e-4  # The number of trials grows as 1 / delta.
# The last pass expects this many failed trials at an error rate of delta, so the rate's relative
# standard error is about 1 / sqrt(40), or 15%.
_EXPECTED_FAILURE_COUNT = 40
TARGET_DELTA_FRACTION = 0.85  # The target is below delta by that standard error.

# The schedule of the three passes is empirical: it trades running time against Monte Carlo and
# interpolation error. A ratio is that of consecutive sample sizes.
_MIN_TRIAL_COUNT = 400
_FITS_PER_FINAL_TRIAL = 3  # The approximate total of all passes, for the limit on their cost.
_COARSE_INITIAL_SIZE = 4
_COARSE_SIZE_RATIO = 2
_COARSE_TRIAL_COUNT = 8
_COARSE_TARGET_RATE = 0.5
_INTERMEDIATE_SIZE_RATIO = 1.3
_INTERMEDIATE_SIZE_COUNT = 4
_INTERMEDIATE_TRIAL_DIVISOR = 8
_FINAL_SIZE_RATIO = 1.21
_FINAL_SIZE_MARGIN = 1.1  # The square root of the ratio, which centers the first bracket.

_GAUSSIAN_BOUND_CONSTANT = 1  # R in Theorem 3, whose value the paper does not give.

# Maps sample sizes and a number of trials to the error rate at each size.
type _ErrorRateEstimator = Callable[[list[int], int], FloatArray]


def choose_trial_count(delta: float) -> int:
    """Return the trial count for an error rate of ``delta``; raise `InputError` if invalid."""
    if not isinstance(delta, Real) or not _MIN_DELTA <= delta < 1:
        raise InputError(
            f"delta must be at least {_MIN_DELTA:g} and below 1, got {delta!r}",
            ErrorCode.INVALID_OPTION,
        )
    return max(_MIN_TRIAL_COUNT, math.ceil(_EXPECTED_FAILURE_COUNT / delta))


def make_sample_size_error(max_sample_size: int) -> InputError:
    """Return the error for a plan that exceeds ``max_sample_size``."""
    return InputError(
        f"this tree needs about {max_sample_size:,} samples or more, the planner's limit "
        "for it. An edge's correlation may be too close to 0 or ±1, or the method may be "
        "inconsistent under unequal noise",
        ErrorCode.LIMIT_EXCEEDED,
    )


def estimate_success_rates(
    source: SeededTrialSource, method: Method, prune: bool, row_counts: IndexArray
) -> FloatArray:
    """Return the proportion of trials of ``source`` that find every edge, at ``row_counts``.

    ``method`` and ``prune`` are as in `estimate_required_sample_size`, whose extra rows count.
    """
    extra_counts = [prune * source.estimate_extra_row_count(count) for count in row_counts.tolist()]
    sizes, size_indices = np.unique(np.maximum(row_counts - extra_counts, 1), return_inverse=True)
    planning_source, _ = source.get_planning_source_and_limit(_MIN_TRIAL_COUNT)
    missed_edge_counts = simulate_missed_edge_counts(
        planning_source, sizes, range(_MIN_TRIAL_COUNT), method, prune
    )
    return np.asarray((missed_edge_counts == 0).mean(axis=0)[size_indices])


def estimate_required_sample_size(
    source: SeededTrialSource, delta: float, method: Method, prune: bool
) -> int:
    """Estimate the sample size at which the error rate of ``method`` falls below ``delta``.

    Three passes bracket the size, each with more trials of ``source`` and a finer grid. If
    ``prune``, the plan is for the default fit of `hiddentree.learn`, which prunes edges. Raise
    `InputError` if ``delta`` is out of range, or the sample size or cost exceeds its limit.
    """
    final_trial_count = choose_trial_count(delta)
    target_rate = TARGET_DELTA_FRACTION * delta
    _validate_planning_cost(source, method, _FITS_PER_FINAL_TRIAL * final_trial_count)
    planning_source, max_sample_size = source.get_planning_source_and_limit(final_trial_count)

    def estimate_error_rates(sample_sizes: list[int], trial_count: int) -> FloatArray:
        """Return the proportion of ``trial_count`` trials that fail at each of ``sample_sizes``.

        Raise `InputError` if the last size exceeds ``max_sample_size``.
        """
        if sample_sizes[-1] > max_sample_size:
            raise make_sample_size_error(max_sample_size)
        missed_edge_counts = simulate_missed_edge_counts(
            planning_source, np.array(sample_sizes), range(trial_count), method, prune
        )
        return np.asarray((missed_edge_counts > 0).mean(axis=0))

    coarse_size = _search_sample_size(
        estimate_error_rates,
        _COARSE_TARGET_RATE,
        initial_size=_COARSE_INITIAL_SIZE,
        initial_size_count=1,
        size_ratio=_COARSE_SIZE_RATIO,
        trial_count=_COARSE_TRIAL_COUNT,
    )
    intermediate_size = _search_sample_size(
        estimate_error_rates,
        target_rate,
        initial_size=coarse_size,
        initial_size_count=_INTERMEDIATE_SIZE_COUNT,
        size_ratio=_INTERMEDIATE_SIZE_RATIO,
        trial_count=final_trial_count // _INTERMEDIATE_TRIAL_DIVISOR,
    )
    final_size = _search_sample_size(
        estimate_error_rates,
        target_rate,
        initial_size=intermediate_size / _FINAL_SIZE_MARGIN,
        initial_size_count=2,
        size_ratio=_FINAL_SIZE_RATIO,
        trial_count=final_trial_count,
    )
    row_count = math.ceil(final_size)
    if prune:
        row_count += source.estimate_extra_row_count(row_count)
    return row_count


def _validate_planning_cost(source: SeededTrialSource, method: Method, fit_count: int) -> None:
    """Raise `InputError` if ``fit_count`` fits by ``method`` exceed the operation limit.

    The cost is that of one-row samples from ``source``, so it is a lower bound for any plan.
    """
    node_count = len(source.true_tree.nodes)
    min_trial_cost = estimate_simulation_cost(source.family_name, [1], node_count)
    validate_operation_count(fit_count * min_trial_cost)
    method_name, _ = resolve_learner(method, has_noise=bool(source.noise.noise_rates.any()))
    validate_learning_cost(fit_count, node_count, method_name)


def _search_sample_size(
    estimate_error_rates: _ErrorRateEstimator,
    target_rate: float,
    *,
    initial_size: float,
    initial_size_count: int,
    size_ratio: float,
    trial_count: int,
) -> float:
    """Return the sample size at which the error rate of ``trial_count`` trials is ``target_rate``.

    A geometric grid starts with ``initial_size_count`` sizes from ``initial_size``. It is extended
    by ``size_ratio`` until two sizes bracket the target, between which the result is interpolated.
    The result is 1 if the grid reaches that size with no rate above the target.
    """
    rate_by_size: dict[int, float] = {}
    new_sizes = sorted(
        {math.ceil(initial_size * size_ratio**exponent) for exponent in range(initial_size_count)}
    )
    while True:
        rate_by_size |= zip(new_sizes, estimate_error_rates(new_sizes, trial_count), strict=True)
        sizes = sorted(rate_by_size)
        rates = [rate_by_size[size] for size in sizes]
        if rates[-1] > target_rate:
            new_sizes = [math.ceil(sizes[-1] * size_ratio)]
        elif max(rates) > target_rate:
            return interpolate_required_sample_size(sizes, rates, target_rate)
        elif sizes[0] == 1:
            return 1
        else:
            new_sizes = [max(1, int(sizes[0] / size_ratio))]


def compute_sample_size_bounds(
    tree: Graph, family: str, noise_rate: float, delta: float
) -> dict[str, float]:
    """Return the sample sizes of `hiddentree.bounds` for ``tree``, by theorem name.

    The bounds depend on the weakest and strongest edges, ``noise_rate`` and the failure
    probability ``delta``. The result is empty if no theorem covers ``family``.
    """
    if family not in ("ising", "gaussian"):
        return {}
    node_count = len(tree.nodes)
    correlations = np.abs(tree.edge_attributes["strength"])
    min_correlation = float(correlations.min())
    max_correlation = float(correlations.max())
    if family == "gaussian":
        sufficient_size = bounds.gaussian_sufficient(
            node_count,
            min_correlation,
            max_correlation,
            noise_rate,
            delta,
            _GAUSSIAN_BOUND_CONSTANT,
        )
        return {GAUSSIAN_SUFFICIENT_THEOREM: sufficient_size}
    min_coupling = math.atanh(min_correlation)
    max_coupling = math.atanh(max_correlation)
    return {
        ISING_SUFFICIENT_THEOREM: bounds.ising_sufficient(
            node_count, min_coupling, max_coupling, noise_rate, delta
        ),
        ISING_NECESSARY_THEOREM: bounds.ising_necessary(
            node_count, min_coupling, max_coupling, noise_rate
        ),
    }
