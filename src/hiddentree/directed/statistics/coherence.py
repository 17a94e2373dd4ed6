"""The coherence of every pair of processes, estimated by prewhitening and recolouring.

A sparse vector autoregression removes the strong structure, including delays and sharp spectral
peaks. The short-lag covariances of its residuals hold the remainder. Passing their spectrum
through the inverse filter gives the processes' spectrum, without the bias of a spectral window.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array
lazy from scipy.sparse.linalg import splu

from hiddentree._native.kernels import limit_blas_to_one_thread, map_in_threads
from hiddentree.directed.statistics.innovations import CrossCorrelation, remove_gaussian_inflation
from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.time_series import (
    TimeSeries,
    compute_history_lengths,
    compute_max_feasible_lag,
)
from hiddentree.graph import FloatArray, IndexArray

# The familywise error rate for each process. Empirical: it is high because a spurious term only
# adds variance, and an omitted one adds bias.
TERM_SELECTION_ALPHA = 0.4
# Limits on cost: the nearest processes whose terms are tested, with few and many missing values.
_MAX_NEIGHBORHOOD_SIZE = 128
_MAX_INCOMPLETE_NEIGHBORHOOD_SIZE = 11
MIN_WINDOWS_PER_TERM = 15  # Empirical: it trades omitted terms against overfitting.
_MIN_THREADED_PROCESS_COUNT = 100  # Empirical, and affects only time.
_MIN_FREQUENCY_COUNT = 8  # Empirical: it trades spectral resolution against time.
# Empirical: pairwise deletion is used if listwise deletion would shrink the sample by more.
_MAX_LISTWISE_REDUCTION_FACTOR = 3
# Empirical: a correlation from fewer steps is mostly noise, and is shrunk toward 0 in proportion.
_MIN_SHARED_STEP_COUNT = 50


class CoherenceEstimate(NamedTuple):
    """The spectra of p processes, at equally spaced frequencies between 0 and π.

    Attributes
    ----------
    frequencies
        In radians per step.
    coherence
        The complex coherency, of shape (frequencies, p, p).
    effective_sample_sizes
        Shape (p, p): the number of independent Gaussian steps that give the same precision.
    parameters_per_pair
        The number of lags, of both signs, that were estimated for each pair.
    power_spectra
        Shape (frequencies, p).
    uses_pairwise_deletion
        Whether so many values are missing that each pair uses the steps at which it is observed.
    """

    frequencies: FloatArray
    coherence: NDArray[np.complex128]
    effective_sample_sizes: FloatArray
    parameters_per_pair: int
    power_spectra: FloatArray
    uses_pairwise_deletion: bool


class AutoregressionTerm(NamedTuple):
    """The coefficient of one process at one lag, in the equation of another or of itself."""

    lag: int
    source: int
    coefficient: float


def fit_sparse_var(
    moments: LaggedMoments, similarities: FloatArray
) -> list[list[AutoregressionTerm]]:
    """Fit a sparse vector autoregression, and return the terms of each process's equation.

    A process's candidate regressors are its nearest neighbours by the matrix ``similarities``.
    """
    processes = np.arange(len(similarities))
    centralities = similarities.sum(axis=1)
    return [
        _select_autoregression_terms(
            moments, _list_nearest_processes(similarities, target), processes, centralities
        )
        for target in range(len(similarities))
    ]


def fit_sparse_var_with_missing(
    series: TimeSeries, max_lag: int, similarities: FloatArray
) -> list[list[AutoregressionTerm]]:
    """Fit a sparse vector autoregression to a ``series`` with many missing values.

    Each process is regressed on only as many of its nearest neighbours by ``similarities`` as leave
    enough complete windows of ``max_lag`` lags. Return the terms of each process's equation. If
    even its own lags leave too few windows, its order is reduced.
    """
    centralities = similarities.sum(axis=1)
    equations = []
    for target in range(len(similarities)):
        neighborhood = _list_nearest_processes(similarities, target)[
            :_MAX_INCOMPLETE_NEIGHBORHOOD_SIZE
        ]
        complete_masks = np.logical_and.accumulate(~np.isnan(series.values[neighborhood]))
        window_counts = np.array(
            [
                np.count_nonzero(compute_history_lengths(mask, series.step_indices) >= max_lag)
                for mask in complete_masks
            ]
        )
        term_counts = max_lag * np.arange(1, len(neighborhood) + 1)
        feasible_mask = window_counts >= MIN_WINDOWS_PER_TERM * term_counts
        neighborhood = neighborhood[: max(1, np.count_nonzero(feasible_mask))]
        local_series = series.select_processes(neighborhood)
        order = max_lag
        if not feasible_mask[0]:
            order = compute_max_feasible_lag(local_series.complete_history_lengths, max_lag)
        moments = LaggedMoments.from_time_series(local_series, order)
        equations.append(
            _select_autoregression_terms(
                moments, np.arange(len(neighborhood)), neighborhood, centralities[neighborhood]
            )
        )
    return equations


def _list_nearest_processes(similarities: FloatArray, target: int) -> IndexArray:
    """Return ``target``, followed by its neighbours in descending order of ``similarities``.

    The result is truncated to `_MAX_NEIGHBORHOOD_SIZE` processes.
    """
    ranking = np.argsort(-similarities[target], kind="stable")
    return np.append(target, ranking[ranking != target])[:_MAX_NEIGHBORHOOD_SIZE]


def _select_autoregression_terms(
    moments: LaggedMoments,
    neighborhood: IndexArray,
    process_indices: IndexArray,
    centralities: FloatArray,
) -> list[AutoregressionTerm]:
    """Select and fit the terms of the first process of ``neighborhood``.

    ``neighborhood`` and ``centralities`` are indexed as ``moments`` is, and ``process_indices``
    maps that index to the whole series. Processes of higher centrality are candidates at lag 0
    too, so that the residuals are uncorrelated.
    """
    target = int(neighborhood[0])
    process_count = len(process_indices)
    term_grid = process_count * np.arange(moments.max_lag + 1)[:, None] + neighborhood
    is_lagged = term_grid >= process_count
    candidate_mask = is_lagged | (centralities[neighborhood] > centralities[target])
    candidates = term_grid[candidate_mask]
    terms, coefficients = moments.select_terms_at_alpha(target, candidates, TERM_SELECTION_ALPHA)
    return [
        AutoregressionTerm(
            term // process_count, int(process_indices[term % process_count]), coefficient
        )
        for term, coefficient in zip(terms, coefficients, strict=True)
    ]


def estimate_spectra(
    series: TimeSeries, equations: list[list[AutoregressionTerm]], residual_max_lag: int
) -> CoherenceEstimate:
    """Estimate the coherences and power spectra of ``series``, by prewhitening and recolouring.

    The autoregression in ``equations`` is the whitening filter. The residuals' spectrum is
    estimated from their covariances at lags up to ``residual_max_lag``.
    """
    process_count, step_count = series.values.shape
    order = max((term.lag for terms in equations for term in terms), default=0)
    residuals = np.where(series.step_indices >= order, series.values, np.nan)
    for target, terms in enumerate(equations):
        for lag, source, coefficient in terms:
            residuals[target, lag:] -= coefficient * series.values[source, : step_count - lag]

    covariances, effective_sample_sizes, uses_pairwise_deletion = _estimate_lagged_covariances(
        residuals, series, residual_max_lag
    )
    covariances[0] /= 2  # Lag 0 is in both the one-sided transform and its conjugate transpose.
    frequency_count = max(_MIN_FREQUENCY_COUNT, residual_max_lag + 2)
    frequencies = (np.arange(frequency_count) + 0.5) * np.pi / frequency_count
    # The tree search reads all frequencies of a few pairs, so those are adjacent in memory.
    coherence = np.empty((process_count, process_count, frequency_count), np.complex128).T
    power_spectra = np.empty((frequency_count, process_count))
    responses = list(_compute_filter_responses(equations, frequencies))

    def fill_frequency(index: int) -> None:
        """Fill ``coherence`` and ``power_spectra`` at the frequency ``index``."""
        # The filter's pattern is nearly symmetric, and these options give it the sparsest factors.
        whitening_filter = splu(responses[index], permc_spec="MMD_AT_PLUS_A", relax=1)
        phases = np.exp(-1j * frequencies[index] * np.arange(len(covariances)))
        cosine_part, sine_part = np.tensordot([phases.real, phases.imag], covariances, 1)
        residual_spectrum = cosine_part + cosine_part.T + 1j * (sine_part - sine_part.T)
        spectrum = whitening_filter.solve(whitening_filter.solve(residual_spectrum).conj().T)
        amplitudes = np.sqrt(np.maximum(np.abs(spectrum.diagonal()), 1e-150))
        power_spectra[index] = amplitudes**2
        spectrum *= 1 / np.maximum(np.abs(spectrum), np.outer(amplitudes, amplitudes).T)
        np.fill_diagonal(spectrum, 1)
        coherence[index] = spectrum

    use_threads = process_count >= _MIN_THREADED_PROCESS_COUNT
    with limit_blas_to_one_thread():
        list(map_in_threads(fill_frequency, range(frequency_count), use_threads))
    return CoherenceEstimate(
        frequencies=frequencies,
        coherence=coherence,
        effective_sample_sizes=effective_sample_sizes,
        parameters_per_pair=2 * residual_max_lag + 1,
        power_spectra=power_spectra,
        uses_pairwise_deletion=uses_pairwise_deletion,
    )


def _estimate_lagged_covariances(
    residuals: FloatArray, series: TimeSeries, max_lag: int
) -> tuple[FloatArray, FloatArray, bool]:
    """Return covariances by lag, effective sample sizes, and whether deletion was pairwise.

    Under listwise deletion, the incomplete steps of ``residuals`` are set to NaN in place.
    """
    observed_mask = ~np.isnan(residuals)
    complete_mask = observed_mask.all(axis=0)
    step_count = max(int(observed_mask.any(axis=0).sum()), 1)
    is_pairwise = _MAX_LISTWISE_REDUCTION_FACTOR * np.count_nonzero(complete_mask) < step_count
    if not is_pairwise:
        residuals[:, ~complete_mask] = np.nan
    cross_correlation = CrossCorrelation.from_series(residuals, series, max_lag)
    sample_counts = cross_correlation.sample_counts
    stds = cross_correlation.standard_deviations
    divisors = np.maximum(sample_counts, min(_MIN_SHARED_STEP_COUNT, sample_counts.max()))
    correlations = (cross_correlation.product_sums / divisors).astype(np.float64)
    inflation = np.maximum(
        remove_gaussian_inflation(cross_correlation.variance_inflation, correlations),
        1 / series.residual_dof_fraction,
    )
    effective_sizes = sample_counts.mean(axis=0) / np.maximum(
        inflation, inflation.swapaxes(1, 2)
    ).max(axis=0)
    return (
        correlations * np.outer(stds, stds),
        (effective_sizes + effective_sizes.T) / 2,
        bool(is_pairwise),
    )


def _compute_filter_responses(
    equations: list[list[AutoregressionTerm]], frequencies: FloatArray
) -> Iterator[csc_array]:
    """Yield the response at each of ``frequencies`` of the filter from processes to residuals."""
    entries = [
        (target, source, lag, -coefficient)
        for target, terms in enumerate(equations)
        for lag, source, coefficient in [(0, target, -1.0), *terms]
    ]
    targets, sources, lags, weights = map(np.array, zip(*entries, strict=True))
    for frequency in frequencies:
        yield csc_array((weights * np.exp(-1j * frequency * lags), (targets, sources)))
