"""The density estimator."""

from typing import Any

import pandas as pd
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from hiddentree.estimators.base import TreeEstimator
from hiddentree.graph import FloatArray
from hiddentree.predictions import compute_log_likelihoods


class TreeDensity(DensityMixin, TreeEstimator):
    """The joint distribution of columns of any kinds, as a scikit-learn density estimator.

    Its parameters are the options of `hiddentree.learn`, except those that read, transform or
    exclude data. After `fit`, ``result_`` is the `hiddentree.Result`.

    Examples
    --------
    >>> rows = [[0, 0], [1, 1]] * 50
    >>> TreeDensity().fit(rows).score_samples([[1, 1], [1, float("nan")]]).round(1).tolist()
    [-0.7, -0.7]
    """

    def score_samples(self, X: Any) -> FloatArray:
        """Compute the log-likelihood of each row, as `hiddentree.Result.log_likelihood` does.

        Parameters
        ----------
        X : DataFrame or array_like of shape (row count, column count)
            The fitted columns, in the same order.

        Returns
        -------
        ndarray of shape (row count,)
            In nats. A row with no values has 0.
        """
        rows = self._select_model_columns(self._encode_columns(self._validate_frame(X)))
        return compute_log_likelihoods(self.result_.fit_record, rows)

    def score(self, X: Any, y: object = None) -> float:
        """Compute the mean of `score_samples`.

        Parameters
        ----------
        X, y
            As in `fit`.

        Returns
        -------
        float
            In nats per row.
        """
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: int | None = None) -> pd.DataFrame:
        """Draw independent rows, as `hiddentree.Result.sample` does.

        Parameters
        ----------
        n_samples : int, default 1
            The number of rows.
        random_state : int, optional
            The random seed; by default, the parameter ``seed``.

        Returns
        -------
        DataFrame
            The modeled columns. Labels are strings, and dates are seconds since 1970.
        """
        check_is_fitted(self)
        return self.result_.sample(n_samples, self.seed if random_state is None else random_state)
