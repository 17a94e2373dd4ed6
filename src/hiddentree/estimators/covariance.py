"""The covariance estimator."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from scipy.linalg import pinvh
from scipy.stats import multivariate_normal

from hiddentree.data.chunks import Chunk
from hiddentree.estimators.base import TreeEstimator
from hiddentree.graph import FloatArray
from hiddentree.prediction_input import make_name_index
from hiddentree.sample_covariance import clip_eigenvalues, list_covariance_nodes, validate_shrinkage
from hiddentree.statistics.column_values import summarize_values
from hiddentree.statistics.weights import WeightedChunks


@dataclass(eq=False, repr=False, kw_only=True)
class TreeCovariance(TreeEstimator):
    """The covariance of a fitted tree or graph, as a scikit-learn covariance estimator.

    Parameters
    ----------
    shrinkage : float or "auto", default 0
        The weight of the sample covariance, as in `hiddentree.Result.covariance`.
    **options
        The options of `hiddentree.learn`, except those that read, transform or exclude data.

    Attributes
    ----------
    covariance_, precision_ : ndarray of shape (column count, column count)
        The covariance of all columns, covariates included, and its pseudo-inverse. In the model, a
        nominal column or one of weights, counts or clusters is uncorrelated with the others.
    location_ : ndarray of shape (column count,)
        The mean of each column.
    shrinkage_ : float
        The weight that was used.
    result_ : Result
        The fit, with its edges and notes.

    Examples
    --------
    >>> TreeCovariance(shrinkage=1).fit([[0, 0], [2, 4]] * 50).covariance_.round(2).tolist()
    [[1.0, 2.0], [2.0, 4.0]]
    """

    _accepts_labels: ClassVar[bool] = False

    shrinkage: float | str = 0

    def fit(self, X: Any, y: object = None) -> Self:
        """Estimate the mean and the covariance of the columns of ``X``.

        Parameters
        ----------
        X : DataFrame or array_like of shape (row count, column count)
            Numbers, which may be missing. An ascending ``DatetimeIndex`` marks a time series.
        y : ignored
            Accepted, as pipelines require.

        Returns
        -------
        self
            The fitted estimator.
        """
        validate_shrinkage(self.shrinkage)
        rows = self._fit_rows(X)
        values = rows.to_numpy()
        weights = None
        if self.weights is not None or self.counts is not None:
            (chunk,) = WeightedChunks(
                [Chunk.from_frame(rows)], self.weights, self.counts, len(rows)
            )
            values, weights = values[chunk.to_frame().index], chunk.row_weights
        summary = summarize_values(values, weights, rows.columns.tolist())
        self.location_ = summary.column_means

        fit_record = self.result_.fit_record
        model = fit_record.get_model()
        graph = fit_record.graph
        names = [*graph.nodes[: graph.observed_count], *fit_record.covariate_names]
        nodes = list_covariance_nodes(model, len(names))
        indices = rows.columns.get_indexer(make_name_index([names[node] for node in nodes]))
        self.covariance_ = np.diag(summary.standard_deviations**2)
        self.covariance_[np.ix_(indices, indices)] = model.compute_covariance(nodes)
        self.shrinkage_ = fit_record.resolve_shrinkage(self.shrinkage)
        if self.shrinkage_:
            if len(indices) == graph.observed_count == len(rows.columns):
                sample_covariance = self.result_.covariance(shrinkage=1).to_numpy()
            else:
                sample_covariance = clip_eigenvalues(summary.to_covariance())
            self.covariance_ += self.shrinkage_ * (sample_covariance - self.covariance_)
        # The pseudo-inverse of the correlations does not depend on the columns' units.
        scales = np.sqrt(self.covariance_.diagonal())
        scale_products = np.outer(*[np.where(scales > 0, scales, np.inf)] * 2)
        self.precision_ = pinvh(self.covariance_ / scale_products) / scale_products
        return self

    def score(self, X: Any, y: object = None) -> float:
        """Compute the mean log-density under a normal distribution with the fitted moments.

        Missing values are marginalized out, and so are the columns that were constant in the fit.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        float
            In nats per row.
        """
        deviations = self._validate_frame(X).to_numpy() - self.location_
        scales = np.sqrt(self.covariance_.diagonal())
        observed_mask = ~np.isnan(deviations) & (scales > 0)
        patterns, pattern_indices = np.unique(observed_mask, axis=0, return_inverse=True)
        total = 0.0
        for index, pattern in enumerate(patterns):
            if not pattern.any():
                continue
            z_scores = deviations[np.ix_(pattern_indices == index, pattern)] / scales[pattern]
            correlation = self.covariance_[np.ix_(pattern, pattern)] / np.outer(
                scales[pattern], scales[pattern]
            )
            log_densities = multivariate_normal(cov=correlation, allow_singular=True).logpdf(
                z_scores
            )
            total += np.sum(log_densities - np.log(scales[pattern]).sum())
        return float(total / len(deviations))

    def mahalanobis(self, X: Any) -> FloatArray:
        """Compute the squared Mahalanobis distance of each row from ``location_``.

        Parameters
        ----------
        X : DataFrame or array_like of shape (row count, column count)
            The fitted columns, in the same order.

        Returns
        -------
        ndarray of shape (row count,)
            NaN for a row with a missing value.
        """
        deviations = self._validate_frame(X).to_numpy() - self.location_
        return np.asarray((deviations @ self.precision_ * deviations).sum(axis=1))
