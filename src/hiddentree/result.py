"""The result of an undirected fit."""

import os
from collections.abc import Hashable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
lazy import pandas as pd

from hiddentree.atomic_files import write_text
from hiddentree.column_groups import MAX_STORED_CORRELATION_COLUMNS, SpectralEmbedding
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, make_index_lookup, require_count
from hiddentree.fit_check import FitCheck
from hiddentree.graph import FloatArray
from hiddentree.models.base import TreeModel
from hiddentree.models.discretization import to_discrete_model
from hiddentree.models.graph.model import GraphModel
from hiddentree.models.hidden_states import HiddenStateModel
from hiddentree.output import export
from hiddentree.prediction_input import make_name_index, read_prediction_rows
from hiddentree.predictions import (
    PosteriorSummarizer,
    compute_log_likelihoods,
    draw_posterior_values,
    fill_missing_values,
    sample_rows,
    tabulate_category_probabilities,
    tabulate_factor_scores,
    tabulate_posterior_summaries,
)
from hiddentree.structure import Structure

_MAX_UNGROUPED_COLUMN_COUNT = 40  # A drawing of more columns is colored by `Result.groups`.
_MAX_SAMPLED_VALUE_COUNT = 10**9  # 8 GB in double precision.


class Result(Structure):
    """An undirected graph with its fitted distribution, as `hiddentree.learn` returns it.

    Parameters
    ----------
    fit_record : FitRecord
        The record of the fit, which must have a model.
    """

    @property
    def model(self) -> str:
        """The model family.

        Returns
        -------
        str
            ``"ising"``, ``"mixed"``, ``"gaussian"`` or ``"categorical"``.
        """
        if isinstance(self._model, GraphModel):
            return self._model.column_family
        return self._model.base_model.family

    @property
    def method(self) -> str:
        """The structure learner that found the edges.

        Returns
        -------
        str
            The name, such as ``"chow-liu"``. For ``method="auto"``, the learner that was selected.
        """
        return self.fit_record.method

    @property
    def noise(self) -> pd.Series:
        """The noise of each column, as specified or estimated.

        Returns
        -------
        Series
            By column: the probability of a wrong category, the relative noise variance of a
            continuous column, or a confusion matrix as nested lists.
        """
        noise_rates, confusion_matrices = self._model.column_noise
        column_noise = [
            confusion_matrices[node].tolist() if node in confusion_matrices else noise_rates[node]
            for node in self._column_node_indices
        ]
        return pd.Series(column_noise, make_name_index(self.fit_record.column_names), name="noise")

    @property
    def states(self) -> int | None:
        """The number of states of each column's hidden node.

        Returns
        -------
        int or None
            None if the fit has no hidden states, or if ``states="auto"`` rejected them.
        """
        return self._model.hidden_state_count if isinstance(self._model, HiddenStateModel) else None

    @property
    def noise_interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of the noise that ``noise="estimate"`` estimated.

        Returns
        -------
        tuple of (float, float) or None
            The lower and the upper limit; None if the noise was not estimated.
        """
        return self.fit_record.noise_interval

    @property
    def pruned(self) -> list[tuple[Hashable, Hashable]]:
        """The edges that were removed because independence or autocorrelation explains them.

        Returns
        -------
        list of tuple
            The names of each edge's two nodes.
        """
        return list(self.fit_record.pruned_edges)

    @cached_property
    def pruned_edges(self) -> pd.DataFrame:
        """The edge table of the edges in `pruned`.

        Returns
        -------
        DataFrame
            The columns of `edges`, by decreasing absolute strength. A value that a saved tree of
            format version 1 or 2 lacks is NaN.
        """
        return self.fit_record.to_pruned_edge_table()

    @property
    def check(self) -> FitCheck | None:
        """The goodness-of-fit test of ``learn(check=True)``: does the fit explain every pair?

        Returns
        -------
        FitCheck or None
            ``passed``, the Bonferroni-adjusted ``p_value``, and the ``worst`` pairs. None if the
            test was not requested, or the table was too large for it.
        """
        return self.fit_record.fit_check

    @property
    def explained_fraction(self) -> float:
        """The fraction of the columns' pairwise dependence that the model explains.

        It is the model's gain in normal log-likelihood over independent columns, as a fraction of
        the gain of a model with a parameter for every pair. Both gains are corrected for
        overfitting. With ``given``, they are of the dependence that the covariates leave.

        Returns
        -------
        float
            From 0 to 1. It is 1 if there is no significant dependence to explain. It is NaN for a
            tree of more than 2,000 columns, for more than 3,000 categories in all, and for a tree
            that was saved without it.
        """
        return self.fit_record.explained_fraction

    @property
    def swappable(self) -> dict[Hashable, list[Hashable]]:
        """The observed leaves of each hidden node.

        Under unknown noise, any of these leaves may be a noisy measurement of the hidden node.

        Returns
        -------
        dict
            The names of the leaves, for each hidden node that has any.
        """
        return self.graph.find_leaves_by_hidden_node()

    @property
    def kinds(self) -> pd.Series:
        """The measurement scale of each column.

        Returns
        -------
        Series
            By column: ``"binary"``, ``"ordinal"``, ``"continuous"`` or ``"nominal"``. These are
            the values of the option ``kinds``, so ``"binary"`` means at most two values: `notes`
            names the constant columns.
        """
        node_kinds = self._model.node_kinds
        column_kinds = [node_kinds[node] for node in self._column_node_indices]
        return pd.Series(column_kinds, make_name_index(self.fit_record.column_names), name="kind")

    @property
    def loadings(self) -> pd.DataFrame:
        """The loading of each column on each hidden factor of the option ``factor_count``.

        Returns
        -------
        DataFrame
            A row per column, and a column per factor: F1, F2, ... A loading is the correlation of
            the factor with the column's noise-free normal score, or with its value if
            ``model="gaussian"``. A nominal column has no direction, so its loading is the
            correlation ratio, from 0 to 1.
        """
        names = make_name_index(self.fit_record.column_names)
        if not isinstance(self._model, GraphModel):
            return pd.DataFrame(index=names)
        loadings = self._model.summarize_loadings()[self._column_node_indices]
        return pd.DataFrame(loadings, names, self._model.factor_names)

    def log_likelihood(self, data: Any, *, transformed: bool | None = None) -> FloatArray:
        """Compute the log-likelihood of each row, given its covariates if the fit has any.

        Missing values, noise, hidden nodes and factors are marginalized out: for a tree, by the
        sum-product algorithm [1]_. For a fit with further edges, factors or covariates, the result
        is exact for continuous columns, and a normalized approximation for discrete ones.

        Parameters
        ----------
        data : path, DataFrame or array_like
            Rows in the form that `hiddentree.learn` received. They are read with the same options
            and transformed alike. Columns match by name, or by position in an array. A category
            that the fit did not see is treated as missing, with an `UnknownLevelWarning`.
        transformed : bool, optional
            True if ``data`` already had the fit's `transform` applied, as samples have; False if
            not. By default, data that appear to be transformed raise `InputError`.

        Returns
        -------
        ndarray of shape (row count,)
            In nats, for each row after the transform.

        References
        ----------
        .. [1] Kschischang, Frey and Loeliger (2001). Factor graphs and the sum-product algorithm.
           IEEE Transactions on Information Theory 47, 498-519.
        """
        rows = read_prediction_rows(self.fit_record, data, transformed)
        return compute_log_likelihoods(self.fit_record, rows)

    def sample(self, n: int, seed: int = 0, given: Mapping[Any, Any] | None = None) -> pd.DataFrame:
        """Draw independent rows from the distribution of the observed columns, noise included.

        Parameters
        ----------
        n : int
            The number of rows.
        seed : int, default 0
            The seed of the random number generator.
        given : dict, optional
            Observed values to condition on, by column, such as ``{"age": 40}``.

        Returns
        -------
        DataFrame
            ``n`` rows of the fitted columns and then any covariates, on the scale of the
            transformed data.

        Raises
        ------
        InputError
            If ``given`` has an unknown column or category.
        """
        require_count("n", n, 0, _MAX_SAMPLED_VALUE_COUNT // len(self.fit_record.model_node_names))
        require_count("seed", seed, 0)
        return sample_rows(self.fit_record, n, np.random.default_rng(seed), given)

    def denoise(self, data: Any, *, transformed: bool | None = None) -> pd.DataFrame:
        """Compute the posterior mean of each noise-free value, missing values included.

        Parameters
        ----------
        data, transformed
            As in `log_likelihood`.

        Returns
        -------
        DataFrame
            One column per fitted column. The two labels of a binary column count as 0 and 1, low
            before high. Other labels are not averaged: they are as `predict` returns them.
        """
        rows = read_prediction_rows(self.fit_record, data, transformed)
        return tabulate_posterior_summaries(
            self.fit_record, rows, self.fit_record.column_names, self._model.compute_expected_values
        )

    def impute(self, data: Any, *, transformed: bool | None = None) -> pd.DataFrame:
        """Replace each missing value by its prediction from the rest of its row, as in `predict`.

        Parameters
        ----------
        data, transformed
            As in `log_likelihood`.

        Returns
        -------
        DataFrame
            The table after any transform. A DataFrame that needs none keeps its columns and, where
            they can hold the predictions, its dtypes. A column that had no values in the fit stays
            missing.
        """
        return self._complete_table(data, transformed, self._model.predict_values)

    def sample_missing(
        self, data: Any, seed: int = 0, *, transformed: bool | None = None
    ) -> pd.DataFrame:
        """Replace each row's missing values by one joint draw, given the row's observed values.

        Call it with several seeds for multiple imputation [1]_. Unlike the predictions of `impute`,
        the draws vary as observed values do, noise included, so they do not inflate correlations.

        Parameters
        ----------
        data, transformed
            As in `log_likelihood`.
        seed : int, default 0
            The seed of the random number generator.

        Returns
        -------
        DataFrame
            The completed table, in the form that `impute` returns.

        Notes
        -----
        The draws have only the dependence that the model has, so they weaken a correlation that it
        underestimates. They treat the fitted parameters as known, and the rows as independent.

        References
        ----------
        .. [1] Rubin (1987). Multiple Imputation for Nonresponse in Surveys. Wiley.
        """
        require_count("seed", seed, 0)
        # With the stream of `sample`, the draws could repeat the values deleted from a sample.
        rng = np.random.default_rng([seed, *b"sample_missing"])
        draw_values = partial(draw_posterior_values, self._model, rng)
        return self._complete_table(data, transformed, draw_values, is_sampling=True)

    def predict(self, data: Any, column: Hashable, *, transformed: bool | None = None) -> pd.Series:
        """Predict one column from the other columns.

        Parameters
        ----------
        data, transformed
            As in `log_likelihood`. ``data`` need not have ``column``, whose values are ignored.
        column : hashable
            The name of the column to predict.

        Returns
        -------
        Series
            By row: the posterior mean of a continuous column, the median of an ordinal column, or
            else the most probable category.
        """
        name = self._resolve_column_name(column)
        rows = read_prediction_rows(self.fit_record, data, transformed, excluded_columns=[name])
        predictions = tabulate_posterior_summaries(
            self.fit_record, rows, [name], self._model.predict_values
        )
        return predictions.iloc[:, 0]

    def predict_proba(
        self, data: Any, column: Hashable, *, transformed: bool | None = None
    ) -> pd.DataFrame:
        """Compute the probability of each category of a discrete column, given the other columns.

        Parameters
        ----------
        data, transformed
            As in `log_likelihood`. ``data`` need not have ``column``, whose values are ignored.
        column : hashable
            The name of a binary, ordinal or nominal column.

        Returns
        -------
        DataFrame
            One column per category. Each row sums to 1.

        Raises
        ------
        InputError
            If ``column`` is unknown, is continuous, or had no values in the fit.
        """
        name = self._resolve_column_name(column)
        rows = read_prediction_rows(self.fit_record, data, transformed, excluded_columns=[name])
        if name in self.fit_record.empty_columns:
            raise InputError(
                f"column {column!r} had no values in the fit, so it has no categories",
                ErrorCode.UNSUPPORTED_OPERATION,
            )
        return tabulate_category_probabilities(self.fit_record, rows, name)

    def scores(self, data: Any, *, transformed: bool | None = None) -> pd.DataFrame:
        """Compute each row's posterior mean of each hidden node or factor.

        Parameters
        ----------
        data, transformed
            As in `log_likelihood`.

        Returns
        -------
        DataFrame
            One column per hidden node: the probability that a binary node is high, or else a mean
            in standard deviations. With `states`, each node has its column's name and units.
            The factors are named as in `loadings`.
        """
        rows = read_prediction_rows(self.fit_record, data, transformed)
        if isinstance(self._model, GraphModel):
            return tabulate_factor_scores(self.fit_record, rows)
        if isinstance(self._model, HiddenStateModel):
            names = self.fit_record.column_names
        else:
            names = self.graph.hidden_nodes
        if not names:
            return rows.iloc[:, :0]
        return tabulate_posterior_summaries(
            self.fit_record, rows, names, self._model.compute_hidden_scores
        )

    def groups(self, k: int | None = None) -> pd.Series:
        """Partition the columns by spectral clustering [1]_ of their absolute correlations.

        With ``given``, these are conditional on the covariates.

        Parameters
        ----------
        k : int, optional
            The number of groups. By default it is estimated by parallel analysis [2]_ and the
            largest eigengap, and is 1 for a single factor.

        Returns
        -------
        Series
            Each column's group, numbered from 1 in order of first appearance.

        References
        ----------
        .. [1] Ng, Jordan and Weiss (2001). On spectral clustering: analysis and an algorithm.
           Advances in Neural Information Processing Systems 14, 849-856.
        .. [2] Horn (1965). A rationale and test for the number of factors in factor analysis.
           Psychometrika 30, 179-185.
        """
        if self.fit_record.lazy_embedding is None:
            is_in_nats = bool(self._model.base_model.strength_unit)
            embedding = SpectralEmbedding.from_graph(self.graph, None, is_in_nats)
        else:
            embedding = self.fit_record.lazy_embedding.embedding
        group_count = embedding.group_count if k is None else k
        require_count("the number of groups", group_count, 1, len(self._column_node_indices))
        assignments = embedding.cluster_columns(group_count)[self._column_node_indices]
        group_numbers = pd.factorize(assignments)[0] + 1
        return pd.Series(group_numbers, make_name_index(self.fit_record.column_names), name="group")

    def compute_default_labels(self, group_count: int | None = None) -> dict[Hashable, str] | None:
        """Return the group labels that color a drawing if the user gives none.

        Parameters
        ----------
        group_count : int, optional
            The argument ``k`` of `groups`.

        Returns
        -------
        dict or None
            ``"group 1"``, ``"group 2"``, ... by column. Without ``group_count``, None for a fit of
            up to 40 columns, or of more than 2,000.
        """
        column_count = self.graph.observed_count
        is_grouped = _MAX_UNGROUPED_COLUMN_COUNT < column_count <= MAX_STORED_CORRELATION_COLUMNS
        if group_count is None and not is_grouped:
            return None
        return {name: f"group {group}" for name, group in self.groups(group_count).items()}

    def covariance(self, shrinkage: float | str = 0) -> pd.DataFrame:
        """Compute the covariance matrix that the model implies for the columns, noise included.

        Parameters
        ----------
        shrinkage : float or "auto", default 0
            The weight of the sample covariance, from 0 to 1; the model's has the remainder.
            ``"auto"`` maximizes the held-out Gaussian likelihood in 5-fold cross-validation, which
            refits the model and keeps clusters and blocks of rows whole.

        Returns
        -------
        DataFrame
            A square table of all columns but the nominal ones, in their own units. Ordered labels
            count as 0, 1, 2, ...

        Raises
        ------
        InputError
            If ``shrinkage`` is not 0, and the fit has no sample covariance: it has over 2,000
            columns, or was saved with over 500, or by an earlier release.

        Notes
        -----
        The sample covariance respects weights and counts, and its divisor is n, not n - 1. With
        missing values it is computed by pair, and any negative eigenvalue is set to 0.
        """
        weight = self.fit_record.resolve_shrinkage(shrinkage)
        node_kinds = self._model.node_kinds
        nodes = [node for node in self._column_node_indices if node_kinds[node] != "nominal"]
        names = make_name_index([self.graph.nodes[node] for node in nodes])
        covariance = self._model.compute_covariance(nodes)
        if weight:
            node_ranks = np.argsort(np.argsort(nodes))
            matrix = self.fit_record.get_sample_covariance().matrix[np.ix_(node_ranks, node_ranks)]
            covariance = weight * matrix + (1 - weight) * covariance
        return pd.DataFrame(covariance, names, names)

    def to_bif(self, path: str | os.PathLike[str] | None = None) -> str:
        """Export a discrete model as a Bayesian network, in the Bayesian Interchange Format.

        Parameters
        ----------
        path : str or path-like, optional
            A file to write the text to.

        Returns
        -------
        str
            The BIF text. A noisy column is the child of its noise-free value, ``<name>_clean``.

        Raises
        ------
        InputError
            If a column is continuous, or the fit has further edges, factors or covariates.
        """
        self.fit_record.require_tree_model("to_bif")
        text = export.to_bif(self.graph, to_discrete_model(self._model))
        if path is not None:
            write_text(path, text)
        return text

    @property
    def _model(self) -> TreeModel:
        return self.fit_record.get_model()

    @cached_property
    def _column_node_indices(self) -> list[int]:
        """The node index of each column, in the order of the input table."""
        return self.graph.get_node_indices(self.fit_record.column_names)

    def _complete_table(
        self,
        data: Any,
        transformed: bool | None,
        compute_fill_values: PosteriorSummarizer,
        is_sampling: bool = False,
    ) -> pd.DataFrame:
        """Return ``data`` as `impute` does, with missing values from ``compute_fill_values``."""
        rows = read_prediction_rows(self.fit_record, data, transformed)
        fill_values = tabulate_posterior_summaries(
            self.fit_record, rows, self.fit_record.input_names, compute_fill_values, is_sampling
        )
        was_transform_applied = self.transform != "none" and not transformed
        return fill_missing_values(None if was_transform_applied else data, rows, fill_values)

    def _resolve_column_name(self, column: Hashable) -> Hashable:
        """Return the fitted name that matches ``column`` by value or by text, as "7" matches 7.

        Raise `InputError` if there is none, or if ``column`` is a covariate.
        """
        if str(column) in map(str, self.fit_record.covariate_names):
            raise InputError(
                f"column {column!r} is a covariate, which the model does not predict: fit again "
                "without it in given",
                ErrorCode.INVALID_OPTION,
            )
        column_names = self.fit_record.column_names
        return column_names[make_index_lookup(column_names, "column")(column)]
