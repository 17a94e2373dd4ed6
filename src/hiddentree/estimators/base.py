"""What the estimators share: the options of `hiddentree.learn`, and a fit that infers no layout."""

import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from hiddentree.data.chunks import Chunk
from hiddentree.data.verbatim import VerbatimTable
from hiddentree.errors import make_index_lookup
from hiddentree.learners.methods import Method
from hiddentree.prediction_input import make_name_index
from hiddentree.statistics.mixed.columns import MISSING_CODE
from hiddentree.undirected.api import learn
from hiddentree.undirected.constraints import NamedEdges


@dataclass(eq=False, repr=False, kw_only=True)
class TreeEstimator(BaseEstimator):
    """The base class of the estimators, whose parameters are options of `hiddentree.learn`.

    The options that read, transform or exclude data are omitted: that is the task of other steps
    of a pipeline. No column is taken for an identifier, a time or a cluster, and no row for totals.

    Attributes
    ----------
    result_ : Result
        The fit, with its edges and notes.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of str
        Their names, if the fitted table had any.
    """

    _accepts_labels: ClassVar[bool] = True

    structure: str = "tree"
    factor_count: int | str = 0
    given: Any = ()
    model: str = "auto"
    kinds: Mapping[Any, str | Sequence[Any]] | None = None
    weights: Any = None
    counts: Any = None
    noise: Any = 0.0
    epsilon: Any = None
    states: int | str | None = None
    method: Method = "auto"
    prune: bool = True
    level: float = 0.01
    bootstrap: int = 0
    seed: int = 0
    required: NamedEdges = ()
    forbidden: NamedEdges = ()
    check: bool = False
    block: int | None = None
    cluster_column: Hashable = None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: object = None) -> Self:
        """Learn the structure and the distribution of the columns of ``X``.

        Parameters
        ----------
        X : DataFrame or array_like of shape (row count, column count)
            Values may be missing. An ascending ``DatetimeIndex`` marks a time series.
        y : ignored
            Accepted, as pipelines require.

        Returns
        -------
        self
            The fitted estimator.
        """
        self._fit_rows(X)
        return self

    def _fit_rows(self, X: Any) -> pd.DataFrame:
        """Set ``result_``, and return ``X`` as `_encode_columns` does."""
        frame = self._validate_frame(X, is_fit=True)
        self._column_names = frame.columns
        # For each column of labels, the user's value of each label.
        self._values_by_column: dict[Hashable, dict[str, Any]] = {
            name: {str(value): value for value in column.dropna().unique()}
            for name, column in frame.items()
            if column.dtype.kind not in "biufmM"
        }
        rows = variables = self._encode_columns(frame)
        cluster_codes = None
        if self.cluster_column is not None:
            find_index = make_index_lookup(rows.columns.tolist(), "column in cluster_column")
            cluster_name = rows.columns[find_index(self.cluster_column)]
            variables = rows.drop(columns=[cluster_name])
            cluster_codes = pd.factorize(rows[cluster_name])[0]
            # A row without a cluster is a cluster of its own.
            missing_mask = cluster_codes < 0
            cluster_codes[missing_mask] = cluster_codes.max() + 1 + np.arange(missing_mask.sum())
        chunk = Chunk.from_frame(
            self._drop_high_cardinality_columns(variables).reset_index(drop=True)
        )
        chunk.cluster_codes = cluster_codes
        index = getattr(X, "index", None)
        is_dated = isinstance(index, pd.DatetimeIndex) and index.is_monotonic_increasing
        options = self.get_params(deep=False)
        for name in ("cluster_column", "shrinkage"):
            options.pop(name, None)
        self.result_ = learn(VerbatimTable(chunk, is_dated), **options)
        # The labels of the other columns, such as clusters and identifiers, must not be pickled.
        for column in self._values_by_column.keys() - self.result_.fit_record.input_names:
            self._values_by_column[column] = {}
        return rows

    def _drop_high_cardinality_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return ``rows`` without the columns that have more labels than a model can hold."""
        names = [
            name
            for name, values in self._values_by_column.items()
            if len(values) > MISSING_CODE and name in rows
        ]
        for name in names:
            warnings.warn(
                f"column {name!r} has over {MISSING_CODE} labels, so it is neither modeled nor "
                "imputed",
                stacklevel=4,
            )
        return rows.drop(columns=names)

    def _validate_frame(self, X: Any, is_fit: bool = False) -> pd.DataFrame:
        """Check ``X`` by scikit-learn's rules, and return it with the fitted column names."""
        if not is_fit:
            check_is_fitted(self)
        if hasattr(X, "to_pandas"):
            X = X.to_pandas()
        is_frame = isinstance(X, pd.DataFrame)
        if is_frame and (X.dtypes == np.object_).any():  # Such a column may hold only numbers.
            X = X.apply(_convert_numeric_objects)
        min_size = 2 if is_fit else 1
        has_labels = is_frame and any(dtype.kind not in "biuf" for dtype in X.dtypes)
        if has_labels and self._accepts_labels:
            frame = validate_data(self, X, reset=is_fit, skip_check_array=True)
        else:
            values = validate_data(
                self,
                X,
                reset=is_fit,
                dtype=np.float64,
                ensure_all_finite="allow-nan",
                ensure_min_samples=min_size,
                ensure_min_features=min_size,
            )
            frame = pd.DataFrame(values, columns=X.columns if is_frame else None)
        return frame if is_fit else frame.set_axis(self._column_names, axis=1)

    def _encode_columns(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` with labels as categorical strings, and all else as floats.

        A date or a duration is in seconds.
        """
        if not self._values_by_column and (frame.dtypes == np.float64).all():
            check_array(frame, ensure_all_finite="allow-nan", input_name="X")
            return frame
        columns = {}
        for name, column in frame.items():
            if name in self._values_by_column:
                columns[name] = column.astype("category").cat.rename_categories(str).array
                continue
            if column.dtype.kind == "M":
                column = column - pd.Timestamp(0, tz=column.dt.tz)
            if column.dtype.kind == "m":
                column = column.dt.total_seconds()
            columns[name] = check_array(
                column, dtype=np.float64, ensure_all_finite="allow-nan", ensure_2d=False
            )
        return pd.DataFrame(dict(enumerate(columns.values()))).set_axis(frame.columns, axis=1)

    def _select_model_columns(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Return the variables and the covariates of the encoded ``rows``."""
        names = self.result_.fit_record.input_names
        return rows.iloc[:, rows.columns.get_indexer(make_name_index(names))]


def _convert_numeric_objects(column: pd.Series) -> pd.Series:
    """Return ``column`` as floats if it has the dtype ``object`` and holds only numbers."""
    is_numeric = infer_dtype(column) in ("integer", "floating", "mixed-integer-float")
    return pd.to_numeric(column) if column.dtype == object and is_numeric else column
