"""Maximum likelihood for a state-space model, by EM on Whittle's likelihood.

The Fourier coefficients at different frequencies are nearly independent. So the E-step is a Wiener
filter, and the M-step is a regression for each process.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import product

import numpy as np
from scipy.fft import next_fast_len, rfft

from hiddentree.directed.dynamics.wiener_filter import (
    SparseSpectralMatrix,
    Spectrum,
    apply_wiener_filter,
)
from hiddentree.directed.statistics.smoothing import smooth_processes
from hiddentree.graph import BoolArray, FloatArray, IndexArray, root_forest
from hiddentree.process_dynamics import StateSpaceModel
from hiddentree.statistics.autocorrelation import replace_nan_with_zero

# Limits on cost. With all those steps, the coefficients have standard errors near 0.01.
_MAX_STEP_COUNT = 20_000
_MAX_VALUE_COUNT = 4_000_000  # In all candidate models together.
_MAX_ITERATION_COUNT = 100
# EM stops once an iteration lowers the deviance by less than this for each process. Empirical: the
# further gain is then about a tenth of the sampling variation.
_DEVIANCE_TOLERANCE = 0.03
_IMPUTATION_ROUND_COUNT = 4  # Each multiplies the bias by about the fraction of missing values.
_MIN_INNOVATION_VARIANCE = 1e-8  # Of a standardized process. It keeps the precision finite.
_RIDGE_PENALTY = 1e-12  # For standardized processes. It only guards against rounding error.
# Empirical: a longer taper leaks less of a steep spectrum, and discards more of the data.
_MAX_TAPER_LENGTH = 32
_TRIAL_STEPS_PER_TAPER_STEP = 3


def fit_state_space(
    initial_models: Sequence[StateSpaceModel], observed_values: FloatArray, step_indices: IndexArray
) -> StateSpaceModel:
    """Fit each of ``initial_models``, and return the one that BIC selects.

    The lags of each source of a target must be consecutive and ascending, and its own start at 1.
    The models may differ in their free parameters only by own lags. A later one must win by the
    penalty of a parameter, so the first of equivalent models is selected. Each hidden process is
    scaled to unit variance.

    ``observed_values`` has a standardized row for each observed process. Missing values are zero
    at first, and are then drawn from the first model's posterior, as in stochastic EM. Of a long
    series, only the window with the most observed values is used.
    """
    max_step_count = _MAX_VALUE_COUNT // (len(observed_values) * len(initial_models))
    step_count = min(len(step_indices), _MAX_STEP_COUNT, max_step_count)
    observed_counts = np.append(0, np.isfinite(observed_values).sum(axis=0).cumsum())
    start = int(np.argmax(observed_counts[step_count:] - observed_counts[:-step_count]))
    observed_values = observed_values[:, start : start + step_count]
    step_indices = np.minimum(step_indices[start : start + step_count], np.arange(step_count))
    taper = _build_taper(step_indices)
    values = replace_nan_with_zero(observed_values)
    model = initial_models[0]
    rng = np.random.default_rng(0)
    for _ in range(_IMPUTATION_ROUND_COUNT if np.isnan(observed_values).any() else 0):
        model, _ = _maximize_likelihood(model, values * taper)
        values = smooth_processes(model.whitening_matrices, observed_values, step_indices, rng)
        values = values[: len(observed_values)]
    min_criterion = np.inf
    candidate = model
    for initial_model in initial_models:
        start_model = _select_start(initial_model, candidate)
        max_deviance = min_criterion * np.log(step_count)
        candidate, deviance = _maximize_likelihood(start_model, values * taper, max_deviance)
        own_lag_count = np.count_nonzero(candidate.terms[:, 0] == candidate.terms[:, 1])
        criterion = deviance / np.log(step_count) + own_lag_count
        if criterion < min_criterion - 1:
            model, min_criterion = candidate, criterion
    return model


def _select_start(initial_model: StateSpaceModel, fitted_model: StateSpaceModel) -> StateSpaceModel:
    """Return ``initial_model``, with the values of ``fitted_model`` if that has all its terms."""
    index_by_term = {tuple(term): index for index, term in enumerate(fitted_model.terms.tolist())}
    indices = [index_by_term.get(tuple(term), -1) for term in initial_model.terms.tolist()]
    if -1 in indices:
        return initial_model
    return fitted_model._replace(
        terms=initial_model.terms, coefficients=fitted_model.coefficients[indices]
    )


def _build_taper(step_indices: IndexArray) -> FloatArray:
    """Return weights of unit norm that fall to zero at both ends of each trial, as a cosine."""
    trial_indices = np.cumsum(step_indices == 0) - 1
    lengths = np.bincount(trial_indices)[trial_indices]
    distances = np.minimum(step_indices, lengths - 1 - step_indices) + 0.5
    taper_lengths = np.minimum(lengths / _TRIAL_STEPS_PER_TAPER_STEP, _MAX_TAPER_LENGTH)
    taper = np.sin(np.pi / 2 * np.minimum(distances / taper_lengths, 1)) ** 2
    return np.asarray(taper / np.linalg.norm(taper))


def _maximize_likelihood(
    model: StateSpaceModel, tapered_values: FloatArray, max_deviance: float = np.inf
) -> tuple[StateSpaceModel, float]:
    """Iterate EM from ``model`` on complete observed processes, until it converges.

    Return the fit and its deviance, which is -2 times its log-likelihood, up to a constant. EM
    also stops if, at its current rate, the remaining iterations would not reach ``max_deviance``.

    The coefficients get Nesterov's momentum, which restarts whenever the deviance rises
    (O'Donoghue and Candès 2015).
    """
    observed_count, step_count = tapered_values.shape
    process_count = len(model.innovation_variances)
    fft_length = next_fast_len(step_count, real=True)
    spectra = np.zeros((process_count, fft_length // 2), complex)
    spectra[:observed_count] = rfft(tapered_values, fft_length)[:, 1:]
    equations = _Equations(model, 2 * np.pi * np.fft.rfftfreq(fft_length)[1:])
    edges = model.terms[model.terms[:, 0] != model.terms[:, 1], :2]
    preorder, _, _ = root_forest(process_count, edges)
    elimination_order = preorder[preorder >= observed_count][::-1].tolist()  # Leaves first.
    weights = previous_weights = equations.initial_weights
    variances = model.innovation_variances
    deviance = np.inf
    run_length = 0  # The iterations since the momentum restarted.
    for remaining_count in range(_MAX_ITERATION_COUNT, 0, -1):
        momentum = run_length / (run_length + 3) * (weights - previous_weights)
        previous_weights, previous_deviance = weights, deviance
        weights = weights + momentum
        filters = equations.compute_filters(weights / np.sqrt(variances)[:, None, None])
        covariance, step_deviance = apply_wiener_filter(filters, spectra, elimination_order)
        deviance = step_count * (step_deviance + np.log(variances).sum())
        moments = equations.compute_moments(spectra, covariance)
        weights = equations.update_weights(moments, weights)
        stds = np.sqrt(moments[:, 0, 0, 0, 0])
        stds[:observed_count] = 1
        variances = np.einsum("nuk,nukvl,nvl->n", weights, moments, weights) / stds**2
        variances = np.maximum(variances, _MIN_INNOVATION_VARIANCE)
        weights *= (stds[equations.processes] / stds[:, None])[..., None]
        gain = previous_deviance - deviance
        min_gain = max(
            _DEVIANCE_TOLERANCE * process_count, (deviance - max_deviance) / remaining_count
        )
        if gain < min_gain and (gain >= 0 or not run_length):
            break
        run_length = run_length + 1 if 0 < gain < np.inf else 0
    return StateSpaceModel(model.terms, -weights[equations.term_indices], variances), deviance


class _Equations:
    """The innovation of each process, as a weighted sum of itself and its parents at several lags.

    The weights are indexed [target, input, offset]. Input 0 is the target, and the offset counts
    from the input's first lag, so the weight at [target, 0, 0] is 1. Unused entries are 0.
    """

    def __init__(self, model: StateSpaceModel, frequencies: FloatArray) -> None:
        first_lags = [{target: 0} for target in range(len(model.innovation_variances))]
        indices = []
        for source, target, lag in model.terms.tolist():
            offset = lag - first_lags[target].setdefault(source, lag)
            indices.append((target, list(first_lags[target]).index(source), offset))
        self._inputs = [list(lag_by_source) for lag_by_source in first_lags]
        self.term_indices = tuple(np.transpose(indices))
        self.initial_weights = np.zeros(np.max(indices, axis=0) + 1)
        self.initial_weights[:, 0, 0] = 1
        self._term_mask = self.initial_weights > 0
        self._term_mask[self.term_indices] = True
        self.initial_weights[self.term_indices] = -model.coefficients
        self.processes = np.zeros(self._term_mask.shape[:2], np.int64)
        self.processes[self.term_indices[:2]] = model.terms[:, 0]
        self._lags = np.zeros(self._term_mask.shape, np.int64)
        self._lags[self.term_indices] = model.terms[:, 2]
        self._max_lag = self._lags.max()
        lags = np.arange(-self._max_lag, self._max_lag + 1)
        # As real numbers, so that a dot product is the real part of the complex inner product.
        self._lag_responses = np.exp(-1j * np.outer(lags, frequencies)).view(np.float64)

    def compute_filters(self, weights: FloatArray) -> Iterator[dict[int, Spectrum]]:
        """Yield the frequency response of each innovation to each of its inputs."""
        taps = np.einsum("nuk,nukl->nul", weights, np.eye(self._max_lag + 1)[self._lags])
        for inputs, rows in zip(self._inputs, taps, strict=True):
            responses = rows[: len(inputs)] @ self._lag_responses[self._max_lag :]
            yield dict(zip(inputs, responses.view(complex), strict=True))

    def compute_moments(self, spectra: Spectrum, covariance: SparseSpectralMatrix) -> FloatArray:
        """Return the posterior second moments, indexed [target, input, offset, input, offset]."""

        @cache
        def compute_covariances(u: int, v: int) -> FloatArray:
            """Return the expected product of u at t - lag and v at t, at every lag."""
            if u > v:
                return compute_covariances(v, u)[::-1]
            cross_spectrum = spectra[u].conj() * spectra[v] + covariance.get(v, {}).get(u, 0)
            return self._lag_responses @ cross_spectrum.view(np.float64) / len(cross_spectrum)

        shape = *self.processes.shape, self.processes.shape[1], 2 * self._max_lag + 1
        covariances = np.zeros(shape)
        for target, inputs in enumerate(self._inputs):
            for (i, u), (j, v) in product(enumerate(inputs), repeat=2):
                covariances[target, i, j] = compute_covariances(u, v)
        n, a, k, b, m = np.ix_(*map(np.arange, self._lags.shape + self._lags.shape[1:]))
        return covariances[n, a, b, self._lags[n, a, k] - self._lags[n, b, m] + self._max_lag]

    def update_weights(self, moments: FloatArray, weights: FloatArray) -> FloatArray:
        """Return the weights of least squares on ``moments``.

        If every input has as many lags as the target, the equation is a regression with
        autoregressive errors. It then gets one step of Cochrane and Orcutt's iteration from
        ``weights``.
        """
        mask = self._term_mask
        size = mask[0].size
        free_weights = _minimize_variances(moments.reshape(-1, size, size), mask.reshape(-1, size))
        input_moments = np.einsum("nk,nukvl,nl->nuv", weights[:, 0], moments, weights[:, 0])
        input_weights = _minimize_variances(input_moments, mask[:, :, 0])
        lag_moments = np.einsum("nu,nukvl,nv->nkl", input_weights, moments, input_weights)
        tied_weights = (
            input_weights[..., None] * _minimize_variances(lag_moments, mask[:, 0])[:, None]
        )
        is_tied = (mask == mask[:, :, :1] & mask[:, :1]).all(axis=(1, 2), keepdims=True)
        return np.where(is_tied, tied_weights, free_weights.reshape(mask.shape))


def _minimize_variances(moments: FloatArray, mask: BoolArray) -> FloatArray:
    """Return, for each matrix of ``moments``, the weights of its first variable's residual.

    The regressors are the other variables in that matrix's row of ``mask``.
    """
    masked_moments = moments * (mask[:, :, None] & mask[:, None])
    precisions = np.linalg.inv(masked_moments + _RIDGE_PENALTY * np.eye(mask.shape[1]))[:, 0]
    return np.asarray(precisions / precisions[:, :1])
