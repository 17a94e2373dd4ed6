"""The hidden Chow-Liu tree: each column is emitted by a hidden node with several states.

The hidden nodes form a tree. See Liu and Van den Broeck (2021), Tractable regularization of
probabilistic circuits, NeurIPS.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray, has_cycle
from hiddentree.models.base import TreeModel
from hiddentree.models.binned import DiscretizedModel
from hiddentree.models.categories import ColumnValues
from hiddentree.models.copula_network import CopulaEdge
from hiddentree.models.discrete import CategoricalModel, DiscreteModel
from hiddentree.models.discretization import discretize_columns
from hiddentree.models.linear_imputation import GaussianImputer, ImputationFeatures
from hiddentree.models.network import flatten_tables
from hiddentree.models.saved_fields import (
    parse_finite_array,
    parse_positive_array,
    require_condition,
    require_length,
)
from hiddentree.noise.channels import ColumnNoise

_IDENTITY_PROBABILITY_OFFSET = 1e-12  # It keeps every entry of an identity emission table positive.
_IDENTITY_TOLERANCE = 1e-6  # An emission table with less mass off its diagonal is the identity.
_SAVED_TABLE_FORMAT = "%.7g"  # EM runs in single precision, which has about seven digits.
_SAVED_ROW_SUM_TOLERANCE = 1e-4  # It allows for the rounding of saved conditional tables.


class HiddenChowLiuTree(CategoricalModel):
    """A model of p columns, nodes 0 to p - 1, in which column v has the hidden parent p + v."""

    @property
    def _unobserved_nodes(self) -> range:
        return range(len(self.categories) // 2, len(self.categories))


def build_hidden_chow_liu_tree(
    column_model: DiscreteModel, hidden_edges: IndexArray, state_counts: Sequence[int]
) -> DiscreteModel:
    """Build a `HiddenChowLiuTree` with uniform tables, for the columns of ``column_model``.

    ``state_counts`` has each hidden node's number of states, and ``hidden_edges`` joins the hidden
    nodes by their columns' indices. The result lists the p emission edges first.
    """
    column_count = len(state_counts)
    emission_edges = np.arange(column_count)[:, None] + [column_count, 0]
    edges = np.vstack([emission_edges, hidden_edges + column_count])
    node_categories = [*column_model.categories, *(list(range(count)) for count in state_counts)]
    marginals = [np.full(len(categories), 1 / len(categories)) for categories in node_categories]
    return HiddenChowLiuTree(
        edges=edges,
        noise_rates=np.append(column_model.noise_rates, np.zeros(column_count)),
        categories=node_categories,
        marginal_probabilities=marginals,
        joint_probabilities=[np.outer(marginals[u], marginals[v]) for u, v in edges],
        confusion_matrices=column_model.confusion_matrices,
    )


def build_identity_emission_tree(column_model: DiscreteModel) -> DiscreteModel:
    """Express ``column_model`` as a `HiddenChowLiuTree` whose hidden nodes equal their columns.

    `_IDENTITY_PROBABILITY_OFFSET` is added to the emission tables, so that they are positive.
    """
    marginals = column_model.marginal_probabilities
    category_counts = list(map(len, column_model.categories))
    emission_tables = [np.diag(marginal) + _IDENTITY_PROBABILITY_OFFSET for marginal in marginals]
    return replace(
        build_hidden_chow_liu_tree(column_model, column_model.edges, category_counts),
        marginal_probabilities=[*marginals, *marginals],
        joint_probabilities=[*emission_tables, *column_model.joint_probabilities],
    )


def _parse_hidden_tree(column_model: DiscreteModel, saved: dict[str, Any]) -> DiscreteModel:
    """Build the hidden tree from ``saved``, the entry ``model.states``, or raise ValueError."""
    column_count = len(column_model.categories)
    key = "model.states.links"
    saved_edges = parse_finite_array(
        saved["links"] or np.empty((0, 2)), (len(saved["links"]), 2), key
    )
    require_condition(
        np.isin(saved_edges, np.arange(column_count)).all(),
        f"{key} has a node index outside 0 to {column_count - 1}",
    )
    hidden_edges = saved_edges.astype(np.int64)
    require_condition(
        not has_cycle(column_count, hidden_edges), f"{key} has a cycle, expected a forest"
    )
    key = "model.states.tables"
    require_length(saved["tables"], 2 * column_count, key, "column and hidden node")
    state_counts = [len(table) for table in saved["tables"][:column_count]]
    require_condition(min(state_counts) > 0, f"{key} has an empty table, expected a row per state")
    uniform_tree = build_hidden_chow_liu_tree(column_model, hidden_edges, state_counts)
    tables = []
    for node, uniform_table in enumerate(uniform_tree.rooted_factorization.tables):
        table = parse_positive_array(saved["tables"][node], uniform_table.shape, f"{key}.{node}")
        require_condition(
            np.allclose(table.sum(axis=1), 1, atol=_SAVED_ROW_SUM_TOLERANCE),
            f"{key}.{node} is not normalized, expected each row to sum to 1",
        )
        tables.append(table)
    return uniform_tree.replace_conditional_tables(flatten_tables(tables))


@dataclass(frozen=True, eq=False)
class HiddenStateModel(DiscretizedModel):
    """A model that gives each column a discrete hidden node, and joins these nodes in a tree.

    ``hidden_tree``, a `HiddenChowLiuTree`, is used for inference. ``observed_model`` is the tree
    without hidden states. A finite number of states is too coarse for continuous columns that are
    nearly linear in each other. So predictions are blended with those of a linear ``regression``,
    unless it is None, with weights that were chosen on a validation set.
    """

    family = "states"

    observed_model: TreeModel
    hidden_tree: DiscreteModel
    regression: GaussianImputer | None

    @classmethod
    def from_hidden_tree(
        cls,
        observed_model: TreeModel,
        hidden_tree: DiscreteModel,
        regression: GaussianImputer | None = None,
    ) -> Self:
        """Combine ``hidden_tree`` with the edges, noise and marginals of ``observed_model``."""
        marginals, _ = discretize_columns(observed_model)
        return cls(
            edges=observed_model.edges,
            noise_rates=observed_model.noise_rates,
            confusion_matrices=observed_model.confusion_matrices,
            marginals=marginals,
            observed_model=observed_model,
            hidden_tree=hidden_tree,
            regression=regression,
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any], edges: IndexArray, noise_rates: FloatArray) -> Self:
        """Raise ValueError, since this model is loaded by `from_states_dict`."""
        raise ValueError("model.family is 'states', expected the family of the observed columns")

    @classmethod
    def from_states_dict(cls, observed_model: TreeModel, saved: dict[str, Any]) -> Self:
        """Build the model from ``saved``, the entry ``model.states``, or raise ValueError."""
        _, column_model = discretize_columns(observed_model)
        hidden_tree = _parse_hidden_tree(column_model, saved)
        regression = None
        if saved["regression"]:
            category_counts = list(map(len, column_model.categories))
            regression = GaussianImputer.from_dict(saved["regression"], category_counts)
        return cls.from_hidden_tree(observed_model, hidden_tree, regression)

    def to_dict(self) -> dict[str, Any]:
        """Return the entries of ``observed_model``, and the entry ``states``."""
        column_count = len(self.marginals)
        states = {
            "links": self.hidden_tree.edges[column_count:] - column_count,
            "tables": [
                np.char.mod(_SAVED_TABLE_FORMAT, table).astype(float)
                for table in self.hidden_tree.rooted_factorization.tables
            ],
            "regression": None if self.regression is None else self.regression.to_dict(),
        }
        return self.observed_model.to_dict() | {"states": states}

    @cached_property
    def discrete_model(self) -> DiscreteModel:
        return self.hidden_tree

    def list_edges(self) -> list[CopulaEdge]:
        if self._identity_emission_model is not None:
            return self._identity_emission_model.list_edges()
        edges = self.hidden_tree.edges.tolist()
        return [
            CopulaEdge(u, v, joint_table)
            for (u, v), joint_table in zip(edges, self.hidden_tree.joint_probabilities, strict=True)
        ]

    def list_clean_probabilities(self) -> list[FloatArray]:
        if self._identity_emission_model is not None:
            return self._identity_emission_model.list_clean_probabilities()
        return list(self.hidden_tree.marginal_probabilities)

    @cached_property
    def _identity_emission_model(self) -> DiscretizedModel | None:
        """``observed_model`` if it is discretized and each hidden node equals its column, or None.

        That model is then used for inference, since its copulas are more precise than binned
        tables.
        """
        if isinstance(self.observed_model, DiscretizedModel) and self.hidden_state_count is None:
            return self.observed_model
        return None

    @property
    def base_model(self) -> TreeModel:
        return self.observed_model

    @property
    def hidden_state_count(self) -> int | None:
        """The number of states of each hidden node; None if the hidden nodes equal the columns."""
        emission_tables = self.hidden_tree.joint_probabilities[: len(self.marginals)]
        if all(np.trace(table) > 1 - _IDENTITY_TOLERANCE for table in emission_tables):
            return None
        return len(emission_tables[0])

    def replace_noise(self, noise: ColumnNoise) -> Self:
        observed_model = self.observed_model.replace_noise(noise)
        _, column_model = discretize_columns(observed_model)
        noise_rates = np.append(noise.noise_rates, np.zeros(len(self.marginals)))
        hidden_tree = self.hidden_tree.replace_noise(
            ColumnNoise(noise_rates, column_model.confusion_matrices)
        )
        return self.from_hidden_tree(observed_model, hidden_tree, self.regression)

    def choose_batch_size(self, values: FloatArray, nodes: Sequence[int]) -> int:
        """Return `batch_size`, since a prediction may blend in the posteriors of all columns."""
        return self.batch_size

    def compute_hidden_scores(self, values: FloatArray, nodes: list[int]) -> list[ColumnValues]:
        """Return the posterior mean score of the hidden parent of each of the columns ``nodes``.

        A state's score is its column's conditional mean or, for a nominal column, the conditional
        probability of the most frequent category.
        """
        offset = len(self.marginals) if self._identity_emission_model is None else 0
        posteriors = self.compute_posteriors(values, [offset + node for node in nodes])
        scores = []
        for node, posterior in zip(nodes, posteriors.values(), strict=True):
            marginal = self.marginals[node]
            if marginal.is_continuous and self._identity_emission_model is not None:
                scores.append(self.compute_posterior_mean(values, node, posterior))
                continue
            mode_mask = np.arange(len(marginal.probabilities)) == marginal.probabilities.argmax()
            state_values = mode_mask if marginal.kind == "nominal" else marginal.state_values
            conditional_means = self._compute_conditional_means(node, state_values)
            scores.append(posterior.compute_weighted_sums(conditional_means))
        return scores

    def _compute_conditional_means(self, node: int, state_values: NumericArray) -> FloatArray:
        """Return the mean of column ``node``'s ``state_values`` given each hidden state."""
        emission_table = self.hidden_tree.joint_probabilities[node]
        return np.asarray(emission_table @ state_values / emission_table.sum(axis=1))

    def predict_values(self, values: FloatArray, nodes: list[int]) -> list[ColumnValues]:
        """Predict the clean value of each of ``nodes``, blending in the regression if any.

        The prediction for a blended ordinal node is the category that is nearest to its mean code.
        """
        predictions = dict(zip(nodes, super().predict_values(values, nodes), strict=True))
        for node, means in self._compute_blended_means(values, nodes).items():
            marginal = self.marginals[node]
            if marginal.is_continuous:
                predictions[node] = np.rint(means[0]) if marginal.is_integer else means[0]
            else:
                codes = np.rint(means[0]) if len(means) == 1 else means.argmax(axis=0)
                predictions[node] = self.decode_values(node, codes)
        return list(predictions.values())

    def compute_expected_values(self, values: FloatArray, nodes: list[int]) -> list[ColumnValues]:
        """Return the blended posterior mean of binary ``nodes``, and `predict_values` of others."""
        estimates = dict(zip(nodes, self.predict_values(values, nodes), strict=True))
        binary_nodes = [node for node in nodes if self.marginals[node].kind == "binary"]
        for node, posterior in self._compute_blended_posteriors(values, binary_nodes).items():
            estimates[node] = self.marginals[node].state_values @ posterior
        return list(estimates.values())

    def predict_probabilities(self, values: FloatArray, node: int) -> tuple[list[Any], FloatArray]:
        categories, _ = super().predict_probabilities(values[:, :0], node)
        return categories, self._compute_blended_posteriors(values, [node])[node]

    def compute_feature_means(self, values: FloatArray, features: ImputationFeatures) -> FloatArray:
        """Return the hidden tree's posterior means of ``features``, of shape (features, rows)."""
        posteriors = self.compute_posteriors(values, np.unique(features.node_indices).tolist())
        means = []
        for node, category_code in zip(features.node_indices, features.category_codes, strict=True):
            if self.marginals[node].is_continuous:
                means.append(self.compute_posterior_mean(values, node, posteriors[node]))
            elif category_code < 0:
                codes = np.arange(len(self.marginals[node].probabilities))
                means.append(posteriors[node].compute_weighted_sums(codes))
            else:
                means.append(posteriors[node].table[posteriors[node].indices, category_code])
        return np.array(means)

    def compute_extrapolation(
        self, values: FloatArray, regression: GaussianImputer, linear_means: FloatArray
    ) -> FloatArray:
        """Return the correction to the hidden tree's predictions for extreme ``values``.

        Predictions from a finite number of states are bounded. The correction is ``linear_means``,
        the predictions of ``regression``, less its predictions from ``values`` clipped to the range
        of the states' conditional means. It has shape (features, rows), and is 0 for the features
        outside `_get_extrapolated_mask`.
        """
        extrapolated_mask = self._get_extrapolated_mask(regression.features)
        clipped_values = values.copy()
        for node in regression.features.node_indices[extrapolated_mask]:
            state_means = self._compute_conditional_means(node, self.marginals[node].state_values)
            clipped_values[node] = values[node].clip(state_means.min(), state_means.max())
        row_mask = (abs(clipped_values - values) > 0).any(axis=0)
        clipped_means = regression.impute_features(clipped_values[:, row_mask])
        corrections = np.zeros_like(linear_means)
        corrections[:, row_mask] = linear_means[:, row_mask] - clipped_means
        corrections[~extrapolated_mask] = 0
        return corrections

    def _get_extrapolated_mask(self, features: ImputationFeatures) -> BoolArray:
        """Return the mask of the ``features`` that `compute_extrapolation` corrects.

        They are the continuous, noise-free features. The mask is all False if
        `_identity_emission_model` is used.
        """
        if self._identity_emission_model is not None:
            return np.zeros(len(features.node_indices), bool)
        continuous_mask = np.array([marginal.is_continuous for marginal in self.marginals])
        return np.asarray(continuous_mask & (self.noise_rates == 0))[features.node_indices]

    def _compute_blended_posteriors(
        self, values: FloatArray, nodes: list[int]
    ) -> dict[int, FloatArray]:
        """Return the category probabilities of each of the discrete ``nodes``, given ``values``.

        The hidden tree's posterior is blended with the regression's estimate, except for an ordinal
        node.
        """
        posteriors = {
            node: posterior.expand_rows().T
            for node, posterior in self.compute_posteriors(values, nodes).items()
        }
        for node, means in self._compute_blended_means(values, nodes).items():
            if self.marginals[node].kind != "ordinal":
                probabilities = means if len(means) > 1 else np.vstack([1 - means, means])
                posteriors[node] = probabilities / probabilities.sum(axis=0)
        return posteriors

    def _compute_blended_means(self, values: FloatArray, nodes: list[int]) -> dict[int, FloatArray]:
        """Return the weighted average of the hidden tree's and the regression's feature means.

        The result has an array of shape (features, rows) for each of ``nodes`` that the regression
        affects. It is empty if ``regression`` is None. A non-missing value is returned unchanged,
        and an estimate is clipped to the regression's bounds.
        """
        if self.regression is None:
            return {}
        features = self.regression.features
        affected_mask = self._get_extrapolated_mask(features) | (self.regression.blend_weights > 0)
        affected_nodes = set(features.node_indices[affected_mask].tolist())
        blended_nodes = [node for node in nodes if node in affected_nodes]
        if not blended_nodes:
            return {}
        linear_means = self.regression.impute_features(values)
        state_means = self.compute_feature_means(values, features)
        state_means += self.compute_extrapolation(values, self.regression, linear_means)
        weights = self.regression.blend_weights[:, None]
        means = weights * linear_means + (1 - weights) * state_means
        means = means.clip(*self.regression.clip_bounds[:, :, None])
        feature_values = features.compute_values(values)
        means = np.where(np.isnan(feature_values), means, feature_values)
        return {node: means[features.node_indices == node] for node in blended_nodes}
