"""A sparse vector autoregression with unobserved factors, fitted by EM (Watson and Engle 1983).

Each process has its own sparse terms, and loads on the current and past values of the factors,
which follow a vector autoregression of their own. Lagged loadings cover both a factor that enters
the dynamics and one that is added to the measurements.

With k factors at m lags, the w = k m *factor terms* come first, oldest first, and term j of the
design has the index w + j. The posterior precision of the factors is then a band matrix.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
lazy from scipy.linalg import cho_solve_banded, cholesky_banded
lazy from scipy.linalg.lapack import dtbtrs
lazy from scipy.sparse import csr_array

from hiddentree.directed.statistics.regression import LaggedMoments
from hiddentree.directed.var_graph.stepwise_regression import (
    LaggedRegressionFit,
    fit_least_squares,
    select_terms_stepwise,
)
from hiddentree.graph import BoolArray, FloatArray, IndexArray

# Loadings up to this lag are never removed. Empirical: without them, EM stops at local optima.
FORCED_LOADING_LAG = 3
FACTOR_AR_ORDER = 2  # The lowest order that can oscillate.
# Empirical limits on the cost of EM. The tolerance is on the deviance, per process and step.
_MAX_SELECTION_COUNT = 4
_MAX_ITERATIONS_PER_SELECTION = 12
_DEVIANCE_TOLERANCE = 2e-5
_MIN_INFORMATION_FRACTION = 0.05  # It keeps critical values finite if a factor copies a process.


class FactorModel(NamedTuple):
    """A fitted model, which may have no factor.

    Attributes
    ----------
    regressions
        The regression of each process.
    factor_moments
        The expected products of the w factor terms with all terms, in w rows.
    deviance
        Minus twice the variational lower bound on the log-likelihood, up to a constant.
    variance_inflation
        For each process, the reciprocal of the fraction of its innovation's variance that is not
        posterior variance of the factors. The chi-square statistics ignore that uncertainty.
    pair_share
        The largest share of the posterior precision of any combination of the factors that comes
        from the two most informative processes. It is near 1 if a factor copies an observed one.
    """

    regressions: list[LaggedRegressionFit]
    factor_moments: FloatArray
    deviance: float
    variance_inflation: FloatArray
    pair_share: float = 0

    def get_design_terms(self, process: int) -> IndexArray:
        """Return the terms of ``process`` other than the factors, indexed as in the design."""
        terms = self.regressions[process].term_indices - len(self.factor_moments)
        return terms[terms >= 0]

    def compute_innovation_correlations(self, moments: LaggedMoments) -> LaggedMoments:
        """Return the expected correlations of the residuals, given the design's ``moments``."""
        width = len(self.factor_moments)
        targets = width + np.arange(len(self.regressions))
        filters = _build_whitening_filters(self.regressions, targets, width + len(moments.matrix))
        loadings, process_filters = filters[:, :width].toarray(), filters[:, width:]
        cross_products = process_filters @ self.factor_moments[:, width:].T @ loadings.T
        matrix = process_filters @ (process_filters @ moments.matrix).T
        matrix += cross_products + cross_products.T
        matrix += loadings @ self.factor_moments[:, :width] @ loadings.T
        return LaggedMoments(matrix, moments.sample_count, max_lag=0)


class _FactorPosterior(NamedTuple):
    """The posterior of the factor terms, averaged over the windows.

    ``moments`` is `FactorModel.factor_moments`, ``covariance`` is the posterior covariance, and
    ``deviance`` is the part of `FactorModel.deviance` that the regressions do not hold.
    """

    moments: FloatArray
    covariance: FloatArray
    deviance: float


@dataclass(frozen=True, eq=False)
class FactorModelEstimator:
    """The data and the candidate terms of factor models.

    Attributes
    ----------
    moments, values, window_end_mask
        The design's moments, the processes with 0 where missing, and the steps in those moments.
    candidate_terms
        For each process, the terms of the design that it may select.
    critical_values
        Those of all terms of the design, indexed [target, lag, process].
    max_loading_lag
        The longest lag of a loading. Those beyond `FORCED_LOADING_LAG` are selected by BIC.
    """

    moments: LaggedMoments
    values: FloatArray
    window_end_mask: BoolArray
    candidate_terms: list[IndexArray]
    critical_values: FloatArray
    max_loading_lag: int = FORCED_LOADING_LAG

    def fit_model(self, initial_scores: FloatArray) -> FactorModel:
        """Alternate the selection of terms with EM, until that gains no likelihood.

        ``initial_scores`` holds the starting values of the factors, of shape (factors, steps).
        """
        factor_count = len(initial_scores)
        padding = factor_count * self.max_loading_lag
        means = np.pad(initial_scores.T.ravel(), (padding, 0))
        posterior = self._summarize_posterior(means, np.zeros_like(means), factor_count, np.inf)
        model = FactorModel([], posterior.moments, np.inf, np.ones(len(self.values)))
        for _ in range(_MAX_SELECTION_COUNT):
            previous_deviance = model.deviance
            model = self._run_em(self._select_terms(model, factor_count), model.factor_moments)
            if abs(previous_deviance - model.deviance) < self._tolerance:
                break
        return model

    def regress_process(
        self,
        factor_moments: FloatArray,
        target: int,
        terms: IndexArray,
        critical_values: FloatArray | None = None,
    ) -> LaggedRegressionFit:
        """Regress the process ``target`` on ``terms``, with the expected ``factor_moments``.

        The terms are selected stepwise if their ``critical_values`` are given.
        """
        width = len(factor_moments)
        all_terms = np.append(terms, width + target)
        design_terms = np.maximum(all_terms - width, 0)
        matrix = self.moments.matrix[design_terms[:, None], design_terms]
        factor_mask = all_terms < width
        factor_rows = factor_moments[all_terms[factor_mask, None], all_terms]
        matrix[factor_mask] = factor_rows
        matrix[:, factor_mask] = factor_rows.T
        moments = LaggedMoments(matrix, self.moments.sample_count, max_lag=0)
        if critical_values is None:
            fit = fit_least_squares(moments, len(terms), np.arange(len(terms)))
        else:
            fit = select_terms_stepwise(moments, len(terms), np.append(critical_values, np.inf))
        return fit._replace(term_indices=terms[fit.term_indices])

    @property
    def _tolerance(self) -> float:
        return _DEVIANCE_TOLERANCE * len(self.values) * self.moments.sample_count

    @cached_property
    def _excluded_windows(self) -> tuple[IndexArray, FloatArray]:
        """The ends of the windows outside `window_end_mask`, and the design's terms at those steps.

        They include the windows that extend beyond the series, where its values are 0. A sum over
        all windows depends on two lags only through their difference, which saves most products.
        So the E step sums over all windows, and subtracts these.
        """
        max_lag = self.moments.max_lag
        steps = np.flatnonzero(~np.pad(self.window_end_mask, (0, max_lag)))
        padded_values = np.pad(self.values, [(0, 0), (0, max_lag)])
        return steps, np.vstack([padded_values[:, steps - lag] for lag in range(max_lag + 1)])

    def _run_em(self, fits: list[LaggedRegressionFit], factor_moments: FloatArray) -> FactorModel:
        """Iterate EM on the terms of ``fits``, which were fitted on ``factor_moments``.

        Nesterov's momentum on the parameters shortens EM's slow convergence among few processes.
        """
        process_count = len(fits)
        width, term_count = factor_moments.shape
        factor_count = width // (self.max_loading_lag + 1)
        factor_targets = range(width - factor_count, width)
        factor_lag_terms = factor_targets[0] - 1 - np.arange(FACTOR_AR_ORDER * factor_count)
        targets = np.append(width + np.arange(process_count), factor_targets)

        def fit_factors(factor_moments: FloatArray) -> list[LaggedRegressionFit]:
            """Return the autoregression of each factor on all factors."""
            moments = replace(self.moments, matrix=factor_moments)
            return [fit_least_squares(moments, term, factor_lag_terms) for term in factor_targets]

        filters = _build_whitening_filters(fits + fit_factors(factor_moments), targets, term_count)
        extrapolated_filters = filters
        deviance = np.inf
        for iteration in range(1, _MAX_ITERATIONS_PER_SELECTION + 1):
            posterior = self._compute_posterior(extrapolated_filters, factor_count)
            fits = [
                self.regress_process(posterior.moments, target, fit.term_indices)
                for target, fit in enumerate(fits)
            ]
            all_fits = fits + fit_factors(posterior.moments)
            previous_deviance, previous_filters = deviance, filters
            deviance = compute_deviance(all_fits, self.moments.sample_count) + posterior.deviance
            filters = _build_whitening_filters(all_fits, targets, term_count)
            if previous_deviance - deviance < self._tolerance:
                break
            momentum = iteration / (iteration + 2)
            extrapolated_filters = filters + momentum * (filters - previous_filters)
        loadings = filters[:process_count, :width].toarray()
        shares = (loadings @ posterior.covariance * loadings).sum(axis=1)
        inflation = 1 / np.maximum(1 - shares, _MIN_INFORMATION_FRACTION)
        pair_loadings = loadings[shares.argsort()[-2:]]
        pair_share = np.linalg.eigvalsh(pair_loadings @ posterior.covariance @ pair_loadings.T)[-1]
        return FactorModel(fits, posterior.moments, deviance, inflation, pair_share)

    def _select_terms(self, model: FactorModel, factor_count: int) -> list[LaggedRegressionFit]:
        """Regress each process stepwise on its candidate terms and the factors of ``model``."""
        width = len(model.factor_moments)
        loading_thresholds = np.full(width, np.log(self.moments.sample_count))
        loading_thresholds[-factor_count * (FORCED_LOADING_LAG + 1) :] = 0
        fits = []
        for target, candidates in enumerate(self.candidate_terms):
            is_own_lag = candidates % len(self.values) == target
            inflation = np.where(is_own_lag, 1, model.variance_inflation[target])
            thresholds = inflation * self.critical_values[target].take(candidates)
            terms = np.append(np.arange(width), width + candidates)
            fits.append(
                self.regress_process(
                    model.factor_moments, target, terms, np.append(loading_thresholds, thresholds)
                )
            )
        return fits

    def _compute_posterior(self, filters: csr_array, factor_count: int) -> _FactorPosterior:
        """Run the E step, given the whitening ``filters`` of the processes and the factors.

        A factor's values outside the steps of `window_end_mask` have a standard normal prior.
        """
        width = filters.shape[1] - len(self.moments.matrix)
        products = filters[:, :width].toarray().T @ filters
        information = self._compute_information(-products[:, width:], factor_count)
        initial_mask = ~np.pad(self.window_end_mask.repeat(factor_count), (width - factor_count, 0))
        window_bands = np.zeros((width, width))
        for term in range(width):
            window_bands[term, : width - term] = products[term, term:width]
        # Entry [t, m] is 1 if the step t has the position m in a window, oldest first.
        padded_mask = np.pad(self.window_end_mask * 1.0, self.max_loading_lag)
        memberships = sliding_window_view(padded_mask, self.max_loading_lag + 1)[:, ::-1]
        precision_bands = memberships @ window_bands.reshape(self.max_loading_lag + 1, -1)
        precision_bands = precision_bands.reshape(-1, width).T
        precision_bands[0] += initial_mask
        cholesky = cholesky_banded(
            precision_bands, overwrite_ab=True, lower=True, check_finite=False
        )
        means = cho_solve_banded((cholesky, True), information, check_finite=False)
        # One draw from the posterior estimates its covariance. Fixed signs in place of normal
        # variates keep EM deterministic, and make their sum of squares exact.
        signs = np.random.default_rng(0).choice([-1.0, 1.0], len(means))
        deviations, _ = dtbtrs(cholesky, signs, uplo="L", trans="T")
        deviance = 2 * np.log(cholesky[0]).sum()
        deviance += (means**2 + deviations**2 - 1)[initial_mask].sum()
        return self._summarize_posterior(means, deviations, factor_count, deviance)

    def _compute_information(self, weights: FloatArray, factor_count: int) -> FloatArray:
        """Return the posterior precision times the posterior mean, for every value of the factors.

        Each window adds ``weights`` times its terms of the design to its w factor terms.
        """
        process_count, step_count = self.values.shape
        width, padding = len(weights), factor_count * self.moments.max_lag
        weights_by_offset = np.zeros((width + padding, process_count))
        for lag, block in enumerate(np.split(weights, self.moments.max_lag + 1, axis=1)):
            weights_by_offset[factor_count * lag :][:width] += block
        information = np.zeros(factor_count * (step_count - 1) + width + padding)
        for offset, row in enumerate(weights_by_offset @ self.values):
            information[offset::factor_count][:step_count] += row
        excluded_steps, excluded_terms = self._excluded_windows
        indices = factor_count * excluded_steps + np.arange(width)[:, None]
        np.subtract.at(information, indices.ravel(), (weights @ excluded_terms).ravel())
        return information[:-padding]

    def _stack_windows(self, factor_values: FloatArray, factor_count: int) -> FloatArray:
        """Return the factor terms of shape (w, steps), with 0 outside `window_end_mask`."""
        windows = sliding_window_view(factor_values, factor_count * (self.max_loading_lag + 1))
        return np.multiply(windows[::factor_count].T, self.window_end_mask, order="C")

    def _sum_design_products(self, factor_values: FloatArray, factor_count: int) -> FloatArray:
        """Sum the product of each factor term with each term of the design, over the windows."""
        width = factor_count * (self.max_loading_lag + 1)
        padding = factor_count * self.moments.max_lag
        padded_values = np.pad(factor_values, (0, padding))
        windows = sliding_window_view(padded_values, width + padding)[::factor_count]
        sums_by_offset = np.ascontiguousarray(windows).T @ self.values.T
        offsets = np.arange(width)[:, None] + np.arange(0, padding + 1, factor_count)
        excluded_steps, excluded_terms = self._excluded_windows
        excluded_values = padded_values[factor_count * excluded_steps + offsets[:, :1]]
        sums = sums_by_offset[offsets].reshape(width, -1)
        return np.asarray(sums - excluded_values @ excluded_terms.T)

    def _summarize_posterior(
        self, means: FloatArray, deviations: FloatArray, factor_count: int, deviance: float
    ) -> _FactorPosterior:
        """Average the posterior ``means`` and a draw's ``deviations`` over the windows."""
        window_count = self.window_end_mask.sum()
        mean_terms = self._stack_windows(means, factor_count)
        deviation_terms = self._stack_windows(deviations, factor_count)
        products = deviation_terms @ deviation_terms.T
        blocks = (
            mean_terms @ mean_terms.T + products,
            self._sum_design_products(means, factor_count),
        )
        return _FactorPosterior(
            moments=np.hstack(blocks) / window_count,
            covariance=products / window_count,
            deviance=deviance * self.moments.sample_count / window_count,
        )


def compute_deviance(fits: list[LaggedRegressionFit], sample_count: int) -> float:
    """Return minus twice the Gaussian log-likelihood of ``fits``, up to a constant."""
    return sample_count * float(np.log([fit.residual_variance for fit in fits]).sum())


def _build_whitening_filters(
    fits: list[LaggedRegressionFit], targets: IndexArray, term_count: int
) -> csr_array:
    """Return, for each of ``fits``, the weights of the terms in its standardized residual."""
    weights = [np.append(-fit.coefficients, 1) / np.sqrt(fit.residual_variance) for fit in fits]
    terms = [np.append(fit.term_indices, target) for fit, target in zip(fits, targets, strict=True)]
    row_starts = np.cumsum([0, *map(len, terms)])
    return csr_array(
        (np.concatenate(weights), np.concatenate(terms), row_starts), (len(fits), term_count)
    )
