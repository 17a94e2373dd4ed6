"""The explained fraction of a model with further edges, covariates or factors."""

import numpy as np

from hiddentree.fit_record import LazyFraction
from hiddentree.learners.sparse_graph.factors import count_factor_parameters
from hiddentree.learners.sparse_graph.search import GraphEstimate
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.explained.fraction import prepare_fraction


def prepare_graph_fraction(
    moments: FeatureMoments, covariate_count: int, estimate: GraphEstimate
) -> LazyFraction:
    """Return the fraction that ``estimate`` explains of ``moments``, given their covariates.

    As for a tree, it is of the ordered columns' scores and the nominal columns' contrasts.
    """
    conditional_moments, _ = moments.condition_on_covariates(covariate_count)
    indices, primary_moments = conditional_moments.drop_rows().select_primary_features()
    factor_loadings = estimate.factor_loadings[indices]
    covariance = estimate.residual_fit.covariance[np.ix_(indices, indices)]
    covariance += factor_loadings @ factor_loadings.T
    parameter_count = primary_moments.count_edge_parameters(estimate.edges)
    parameter_count += count_factor_parameters(*factor_loadings.shape)
    return prepare_fraction(primary_moments, covariance, parameter_count)
