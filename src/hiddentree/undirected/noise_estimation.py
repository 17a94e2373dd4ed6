"""Estimate the noise rate, or test a user-specified ``noise`` against the data.

A rate is estimated, or the user's is rejected as too low, only if a noisy tree fits the data. A
rate that is too high can be rejected in any table.
"""

from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.noisy_likelihood.noise_profile import NoiseProfileLikelihood
from hiddentree.noise.channels import ColumnNoise
from hiddentree.noise.feasibility import compute_feasibility_p_value
from hiddentree.noise.specification import parse_noise_options
from hiddentree.options import FitOptions
from hiddentree.statistics.base import PairwiseStatistics, compute_per_pair_alpha
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.undirected.noisy_tree_tests import (
    CONTRADICTION_ALPHA,
    CONTRADICTION_Z_THRESHOLD,
    UNIDENTIFIABLE_Z_THRESHOLD,
    compute_noise_bound_violations,
    estimate_inflation_and_lack_of_fit,
    has_mostly_perfect_edges,
)

_INTERVAL_CRITICAL_Z = 2  # For a 95% interval: 1.96, rounded.
# Empirical: above it, lack of fit is attributed to the tree, and not to the user's noise. A higher
# threshold gains power, but rejects the true noise of more tables that follow no tree.
_LACK_OF_FIT_Z_THRESHOLD = 2.0
# About log 2: a wider interval of -log c leaves the attenuation c uncertain by a factor of two.
_MAX_INTERVAL_WIDTH = 0.7
_MIN_ATTENUATION = 1e-4
_BISECTION_STEP_COUNT = 14  # Resolves c to 2 ** -14, which is below `_MIN_ATTENUATION`.

# Maps an initial log-attenuation -log c and the half width of its interval to a better estimate
# and the bounds of its 95% interval.
type NoiseEstimateRefiner = Callable[[float, float], tuple[float, float, float]]


class NoiseEstimate(NamedTuple):
    """Each column's noise rate, its 95% interval if it was estimated, and the notes on it."""

    noise_rates: FloatArray
    confidence_interval: tuple[float, float] | None = None
    notes: tuple[Note, ...] = ()


def resolve_user_noise(
    dataset: EncodedDataset, options: FitOptions, covariate_indices: Collection[int] = ()
) -> ColumnNoise | None:
    """Return the noise that ``options`` specify for each column, or None for "estimate".

    Raise `InputError` if ``noise`` is any other string, or if "estimate" is combined with
    ``epsilon``. One value for all columns does not apply at ``covariate_indices``.
    """
    noise = options.noise
    if isinstance(noise, ColumnNoise):
        return noise
    if not isinstance(noise, str):
        return parse_noise_options(
            noise,
            options.epsilon,
            dataset.sorted_names,
            dataset.noise_matrix_categories,
            dataset.channel,
            covariate_indices,
        )
    if noise != "estimate":
        raise InputError(
            f"noise must be a number, a matrix, a mapping by column or 'estimate', got {noise!r}",
            ErrorCode.INVALID_OPTION,
        )
    if options.epsilon is not None:
        raise InputError(
            "epsilon determines the noise, so it cannot be combined with noise='estimate': "
            "omit one of them",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return None


def check_user_noise(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    edges: IndexArray,
    noise_rates: FloatArray,
    is_observed_tree: bool = True,
) -> NoiseEstimate:
    """Return the user's ``noise_rates``, with a note if the tree ``edges`` rejects them.

    Unless the fit ``is_observed_tree``, its hidden nodes or further edges explain what more noise
    would, so only less is tested.
    """
    reason = _describe_infeasible_table(dataset, statistics, edges)
    if reason is None and noise_rates.any() and statistics.is_noise_estimable:
        noise = ColumnNoise(noise_rates, dataset.noise.confusion_matrices)
        violations = compute_noise_bound_violations(dataset.design, statistics, edges, noise)
        if violations.max() > 0:
            reason = describe_infeasible_columns(dataset, edges[violations.argmax()])
        elif is_observed_tree:
            reason = _describe_understated_noise(dataset, statistics, edges, noise_rates)
    if reason is None:
        return NoiseEstimate(noise_rates)
    return NoiseEstimate(noise_rates, notes=(describe_contradiction(reason),))


def describe_contradiction(reason: str) -> Note:
    """Return the note that the data rule out the user's noise, which ``reason`` completes."""
    text = (
        "The data contradict the noise given, at a significance level of "
        f"{CONTRADICTION_ALPHA:.1%}: {reason}. Strengths still assume it."
    )
    return Note(text, NoteCode.CONTRADICTION)


def _describe_understated_noise(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    edges: IndexArray,
    noise_rates: FloatArray,
) -> str | None:
    """Return a clause that reports noise significantly above ``noise_rates``, or else None.

    The clause completes the note of `check_user_noise`. The statistic is the root of the profile
    likelihood ratio, divided by the inflation factor from half-samples. It is referred to the
    standard normal distribution. The result is also None if a column has a confusion matrix, if
    most ``edges`` are nonsignificant or have a noise-free correlation near ±1, or if the noisy tree
    shows lack of fit.
    """
    if dataset.noise.confusion_matrices:
        return None
    if 2 * len(_select_significant_edges(dataset, statistics, edges)) < len(edges):
        return None  # A tree of mostly spurious edges is no evidence on the noise.
    attenuation = statistics.channel.compute_attenuation(noise_rates)
    profile = NoiseProfileLikelihood(statistics, edges, attenuation)
    likelihood_root = profile.compute_likelihood_root(profile.initial_log_attenuation)
    if (
        likelihood_root < CONTRADICTION_Z_THRESHOLD
        or profile.best_log_attenuation < profile.initial_log_attenuation
    ):
        return None
    inflation_factor, lack_of_fit_z = estimate_inflation_and_lack_of_fit(
        dataset, statistics, profile
    )
    if (
        likelihood_root / inflation_factor < CONTRADICTION_Z_THRESHOLD
        or lack_of_fit_z > _LACK_OF_FIT_Z_THRESHOLD
        or has_mostly_perfect_edges(dataset.design, statistics, edges, profile)
    ):
        return None
    lower_bound, upper_bound = profile.compute_confidence_interval(
        _INTERVAL_CRITICAL_Z * inflation_factor
    )
    rate, lower_rate, upper_rate = _convert_to_noise_rates(
        statistics, profile.best_log_attenuation, lower_bound, upper_bound
    )
    return (
        "they follow a tree whose noisiest column has "
        f"{_format_estimate(rate, lower_rate, upper_rate)}, not {noise_rates.max():g}"
    )


def _describe_infeasible_table(
    dataset: EncodedDataset, statistics: PairwiseStatistics, edges: IndexArray
) -> str | None:
    """Return a clause on the columns whose counts most significantly reject the discrete noise.

    The clause completes the note of `check_user_noise`. Return None if no contingency table or
    margin rejects the noise. ``edges`` were selected among all pairs, so the Bonferroni correction
    of `CONTRADICTION_ALPHA` counts all pairs and all margins. Counts are divided by their design
    effect (Rao and Scott 1981).
    """
    if not dataset.noise.noise_rates.any():
        return None
    noisy_edges = edges[dataset.noise.noise_rates[edges].any(axis=1)]
    tables = dataset.count_edge_tables(statistics, noisy_edges)
    p_values: dict[tuple[int, ...], float] = {}
    inflation = np.broadcast_to(dataset.design.residual_inflation_matrix, statistics.n.shape)
    for (u, v), table in zip(noisy_edges.tolist(), tables, strict=False):
        u_confusion_matrix = dataset.noise.get_confusion_matrix(u, table.shape[0])
        v_confusion_matrix = dataset.noise.get_confusion_matrix(v, table.shape[1])
        p_values[u, v] = compute_feasibility_p_value(
            table / inflation[u, v], u_confusion_matrix, v_confusion_matrix
        )
        for column_index, counts, confusion_matrix in (
            (u, table, u_confusion_matrix),
            (v, table.T, v_confusion_matrix),
        ):
            marginal_counts = (
                counts.sum(axis=1, keepdims=True) / inflation[column_index, column_index]
            )
            p_values.setdefault(
                (column_index,),
                compute_feasibility_p_value(marginal_counts, confusion_matrix, np.eye(1)),
            )
    test_count = statistics.column_count * (statistics.column_count + 1) / 2
    if min(p_values.values(), default=1) * test_count >= CONTRADICTION_ALPHA:
        return None
    return describe_infeasible_columns(dataset, min(p_values, key=p_values.__getitem__))


def describe_infeasible_columns(dataset: EncodedDataset, column_indices: Iterable[int]) -> str:
    """Return the clause that names the columns whose distribution the noise cannot produce."""
    names = [repr(dataset.sorted_names[index]) for index in column_indices]
    noun = "column" if len(names) == 1 else "columns"
    return (
        "with that much noise, no distribution of noise-free values could produce the "
        f"{noun} {' and '.join(names)}"
    )


def estimate_noise(
    dataset: EncodedDataset,
    statistics: PairwiseStatistics,
    edges: IndexArray,
    refine_estimate: NoiseEstimateRefiner | None,
) -> NoiseEstimate:
    """Estimate one noise rate for all columns, given the spanning tree ``edges``.

    The estimate maximises the Gaussian profile likelihood of the correlations. If the noise is
    identifiable, ``refine_estimate``, unless it is None, then improves the estimate. The rate is 0
    if no noisy tree fits, if the fit is equivalent to a common cause, if no node has two
    significant edges, or if the interval includes 0. It is the lower bound if the interval is wider
    than `_MAX_INTERVAL_WIDTH`.
    """
    column_count = statistics.column_count
    significant_edges = _select_significant_edges(dataset, statistics, edges)
    has_internal_node = np.bincount(significant_edges.ravel(), minlength=1).max() > 1
    profile = NoiseProfileLikelihood(statistics, edges, None)
    inflation_factor, lack_of_fit_z = estimate_inflation_and_lack_of_fit(
        dataset, statistics, profile
    )
    log_attenuation = profile.best_log_attenuation
    lower_bound, upper_bound = profile.compute_confidence_interval(
        _INTERVAL_CRITICAL_Z * inflation_factor
    )
    if lack_of_fit_z > UNIDENTIFIABLE_Z_THRESHOLD or (
        has_internal_node and has_mostly_perfect_edges(dataset.design, statistics, edges, profile)
    ):
        max_rate = _find_noise_upper_bound(dataset, statistics, edges)
        text = (
            "The data cannot identify the noise: it is confounded with dependence that a tree "
            f"lacks, such as a common cause. Any value from 0 to {max_rate:.3f} is possible. "
            "Strengths assume no noise, so set the option noise if you know it."
        )
        return NoiseEstimate(np.zeros(column_count), (0.0, max_rate), (Note(text, NoteCode.NOISE),))
    is_unidentified = not has_internal_node or upper_bound - lower_bound > _MAX_INTERVAL_WIDTH
    if refine_estimate is not None and not is_unidentified:
        log_attenuation, lower_bound, upper_bound = refine_estimate(
            log_attenuation, (upper_bound - lower_bound) / 2
        )
    rate, lower_rate, upper_rate = _convert_to_noise_rates(
        statistics, log_attenuation, lower_bound, upper_bound
    )
    if is_unidentified:
        if not has_internal_node:
            lower_rate = 0.0
        rate = lower_rate
        text = (
            f"The data cannot identify the noise: any value from {lower_rate:.3f} to "
            f"{upper_rate:.3f} fits. Identifying it needs more rows, or a column with two strong "
            "edges. Strengths assume the lower bound."
        )
    elif lower_rate == 0:
        rate = 0.0
        text = f"The data show no noise, or at most {upper_rate:.3f} if they follow a tree."
    else:
        text = (
            "Estimated the noise, assumed equal in all columns: "
            f"{_format_estimate(rate, lower_rate, upper_rate)}."
        )
    return NoiseEstimate(
        np.full(column_count, rate), (lower_rate, upper_rate), (Note(text, NoteCode.NOISE),)
    )


def _select_significant_edges(
    dataset: EncodedDataset, statistics: PairwiseStatistics, edges: IndexArray
) -> IndexArray:
    """Return the ``edges`` that pruning at the default level retains, under the sampling design."""
    p_values = dataset.design.compute_p_values(statistics, edges)
    return np.asarray(edges[p_values <= compute_per_pair_alpha(statistics.column_count)])


def _convert_to_noise_rates(
    statistics: PairwiseStatistics, *log_attenuations: float
) -> list[float]:
    """Convert each of ``log_attenuations`` (-log c) to a rate of the channel of ``statistics``."""
    attenuations = np.exp(np.negative(log_attenuations))
    return list(statistics.channel.invert_attenuation(attenuations).tolist())


def _format_estimate(estimate: float, lower_bound: float, upper_bound: float) -> str:
    """Format ``estimate`` with its 95% confidence interval."""
    return f"{estimate:.3f} (95% interval {lower_bound:.3f} to {upper_bound:.3f})"


def _find_noise_upper_bound(
    dataset: EncodedDataset, statistics: PairwiseStatistics, edges: IndexArray
) -> float:
    """Return the lowest common noise rate at which an edge is stronger than the noise allows.

    The attenuation is bisected between `_MIN_ATTENUATION` and 1, and the rate of the final
    bracket's lower attenuation is returned.
    """
    rejected_attenuation = _MIN_ATTENUATION
    accepted_attenuation = 1.0
    for _ in range(_BISECTION_STEP_COUNT):
        midpoint = (rejected_attenuation + accepted_attenuation) / 2
        rates = statistics.channel.invert_attenuation(np.full(statistics.column_count, midpoint))
        violations = compute_noise_bound_violations(
            dataset.design, statistics, edges, ColumnNoise(rates)
        )
        if violations.max() > 0:
            rejected_attenuation = midpoint
        else:
            accepted_attenuation = midpoint
    return float(statistics.channel.invert_attenuation(rejected_attenuation))
