"""The imputer."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import OneToOneFeatureMixin, TransformerMixin

from hiddentree.estimators.base import TreeEstimator
from hiddentree.graph import FloatArray
from hiddentree.predictions import fill_missing_values, tabulate_posterior_summaries


class TreeImputer(OneToOneFeatureMixin, TransformerMixin, TreeEstimator):
    """A scikit-learn transformer that predicts each missing value from the rest of its row.

    Its parameters are the options of `hiddentree.learn`, except those that read, transform or
    exclude data. After `fit`, ``result_`` is the `hiddentree.Result`.

    Examples
    --------
    >>> rows = [[0, 0], [1, 1]] * 50
    >>> TreeImputer().fit(rows).transform([[1, float("nan")]]).tolist()
    [[1.0, 1.0]]
    """

    def transform(self, X: Any) -> FloatArray | pd.DataFrame:
        """Replace the missing values, as `hiddentree.Result.impute` does.

        Parameters
        ----------
        X : DataFrame or array_like of shape (row count, column count)
            The fitted columns, in the same order.

        Returns
        -------
        ndarray or DataFrame
            All rows and columns of ``X``: a DataFrame if any column is not numeric. A column of
            weights, counts or clusters is unchanged. A numeric column that had no values in the fit
            is filled with 0, as with scikit-learn's ``keep_empty_features=True``.
        """
        frame = self._validate_frame(X)
        table = frame.reset_index(drop=True)
        rows = self._select_model_columns(self._encode_columns(table))
        rows = rows[rows.isna().any(axis=1)]
        fit_record = self.result_.fit_record
        predictions = tabulate_posterior_summaries(
            fit_record, rows, rows.columns.tolist(), fit_record.get_model().predict_values
        )
        for name, values in predictions.items():
            dtype = table[name].dtype
            if name in self._values_by_column:
                predictions[name] = values.map(self._values_by_column[name])
            elif dtype.kind == "M":
                predictions[name] = pd.Timestamp(0, tz=table[name].dt.tz) + pd.to_timedelta(
                    values, unit="s"
                ).dt.as_unit(table[name].dt.unit)
            else:
                predictions[name] = values.astype(np.float64).fillna(0)
        table = fill_missing_values(table, table[rows.columns], predictions.reindex(table.index))
        if all(dtype.kind in "biuf" for dtype in table.dtypes):
            return np.asarray(table.to_numpy(np.float64, copy=True, na_value=np.nan))
        return table.set_axis(frame.index)
