"""From the moments of features to a fitted graph: condition, select the edges, and estimate."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.sparse_graph.factor_count import choose_factor_count
from hiddentree.learners.sparse_graph.factors import fit_factors
from hiddentree.learners.sparse_graph.missing_edges import add_missing_tree_edges
from hiddentree.learners.sparse_graph.precision import fit_precision
from hiddentree.learners.sparse_graph.selection import (
    EdgeSelection,
    select_graph_edges,
    select_tree_edges,
)
from hiddentree.statistics.base import PRUNING_ALPHA
from hiddentree.statistics.features.moments import FeatureMoments


@dataclass(frozen=True)
class GraphSettings:
    """What to learn from the moments of features.

    Attributes
    ----------
    structure
        "graph" or "tree": the class of the edges that remain given covariates and factors.
    factor_count
        The number of hidden factors, or "auto".
    covariate_count
        The number of final columns that are covariates.
    level
        The false discovery rate of the edges.
    constraints
        The required and the forbidden edges.
    should_prune
        Whether the edges of a tree that are not significant are removed.
    """

    structure: str = "graph"
    factor_count: int | str = 0
    covariate_count: int = 0
    level: float = PRUNING_ALPHA
    constraints: SearchConstraints = field(default_factory=lambda: SearchConstraints(None))
    should_prune: bool = True

    @property
    def method_name(self) -> str:
        """The name of the learner of the edges."""
        return "stepwise" if self.structure == "graph" else "chow-liu"

    def select_edges(self, moments: FeatureMoments) -> EdgeSelection:
        """Select the edges of ``moments``, from which covariates and factors were removed."""
        if self.structure == "graph":
            return select_graph_edges(moments, self.constraints, self.level)
        return select_tree_edges(moments, self.constraints, self.level if self.should_prune else 1)


class ResidualFit(NamedTuple):
    """The maximum-likelihood covariance and precision of the residuals, on the selected edges."""

    covariance: FloatArray
    precision: FloatArray


@dataclass(frozen=True, eq=False)
class GraphEstimate:
    """A model of the features: ``loadings`` times covariates and factors, plus residuals.

    Attributes
    ----------
    selection
        The edges between the residuals.
    residual_moments
        The moments of the residuals, from which the edges were selected.
    loadings
        Of shape (variables' features, covariates' features + factors).
    covariate_covariance
        The covariance of the covariates' features. The factors are independent and standard normal.
    """

    selection: EdgeSelection
    residual_moments: FeatureMoments
    loadings: FloatArray
    covariate_covariance: FloatArray

    @property
    def edges(self) -> IndexArray:
        """The edges, each with its lower index first."""
        return self.selection.edges

    @property
    def pruned_edges(self) -> IndexArray:
        """The edges of a spanning tree that are not significant. A graph has none."""
        return np.asarray(self.selection.pairs[~self.selection.significant_mask])

    @property
    def factor_count(self) -> int:
        """The number of hidden factors."""
        return self.factor_loadings.shape[1]

    @property
    def coefficients(self) -> FloatArray:
        """The columns of ``loadings`` that belong to the covariates' features."""
        return self.loadings[:, : len(self.covariate_covariance)]

    @property
    def factor_loadings(self) -> FloatArray:
        """The columns of ``loadings`` that belong to the hidden factors."""
        return self.loadings[:, len(self.covariate_covariance) :]

    def replace_edges(self, edges: IndexArray) -> GraphEstimate:
        """Return the estimate with the same loadings, and with these untested ``edges``."""
        ones = np.ones(len(edges))
        return replace(self, selection=EdgeSelection(edges, ones, ones.astype(bool)))

    @cached_property
    def residual_fit(self) -> ResidualFit:
        """The fitted distribution of the residuals."""
        return ResidualFit(*fit_precision(self.residual_moments, self.edges))

    @property
    def precision(self) -> FloatArray:
        """The precision of the residuals, which is zero between columns without an edge."""
        return self.residual_fit.precision

    @cached_property
    def covariance(self) -> FloatArray:
        """The model's covariance of all features: those of the variables, then the covariates."""
        coefficients, factor_loadings = self.coefficients, self.factor_loadings
        cross_covariance = coefficients @ self.covariate_covariance
        explained_covariance = (
            cross_covariance @ coefficients.T + factor_loadings @ factor_loadings.T
        )
        return np.block(
            [
                [self.residual_fit.covariance + explained_covariance, cross_covariance],
                [cross_covariance.T, self.covariate_covariance],
            ]
        )


def learn_graph(moments: FeatureMoments, settings: GraphSettings) -> GraphEstimate:
    """Learn the model that ``settings`` describe from ``moments``, covariates included."""
    conditional_moments, coefficients = moments.condition_on_covariates(settings.covariate_count)
    factor_count = settings.factor_count
    if isinstance(factor_count, str):
        factor_count = choose_factor_count(conditional_moments)
    factor_loadings, residual_moments = fit_factors(
        conditional_moments, factor_count, lambda residuals: settings.select_edges(residuals).edges
    )
    covariates = slice(len(residual_moments.covariance), None)
    estimate = GraphEstimate(
        selection=settings.select_edges(residual_moments),
        residual_moments=residual_moments,
        loadings=np.hstack([coefficients, factor_loadings]),
        covariate_covariance=moments.covariance[covariates, covariates],
    )
    if settings.structure != "graph":
        return estimate
    selection = add_missing_tree_edges(
        estimate.selection,
        residual_moments,
        estimate.residual_fit.covariance,
        settings.constraints,
        settings.level,
    )
    return estimate if selection is estimate.selection else replace(estimate, selection=selection)
