"""The search for a table's graphical model, on the latent or the observed scale."""

import math
from dataclasses import dataclass

import numpy as np

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.graph import FloatArray
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.sparse_graph.search import GraphEstimate, GraphSettings, learn_graph
from hiddentree.options import FitOptions
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.statistics.features.table import FeatureTable
from hiddentree.undirected.constraints import resolve_edge_constraints
from hiddentree.undirected.graphs.feature_source import FeatureSource
from hiddentree.undirected.graphs.validation import validate_graph_options

_RIDGE_PENALTY = 1e-6  # Keeps the lack of fit of collinear columns finite.
_MIN_BIC_DIFFERENCE = 10  # Very strong evidence, on the scale of Kass and Raftery (1995).


@dataclass(frozen=True, eq=False)
class GraphSearch:
    """The ``features`` of a ``source``, their ``moments``, and the ``estimate`` of ``settings``.

    ``is_latent`` is the argument of `FeatureSource.build_features`.
    """

    source: FeatureSource
    is_latent: bool
    features: FeatureTable
    moments: FeatureMoments
    settings: GraphSettings
    estimate: GraphEstimate

    @classmethod
    def from_source(cls, source: FeatureSource, settings: GraphSettings) -> GraphSearch:
        """Learn the model of ``source``, with its discrete columns on the scale that fits them.

        A discrete column may be a coarse measurement of a normal variable, as an answer on a
        five-point scale is. Or it may itself be what other columns depend on, as in a Markov chain.
        The graph is sparse only on the right scale. The default is the latent scale if at least
        half of the variables are ordinal, as in a questionnaire, and otherwise the observed one.
        The other replaces it if its `compute_bic` is clearly lower.
        """
        if not source.has_discrete_scale:
            return cls.from_scale(source, settings, is_latent=True)
        kinds = source.variable_kinds
        default_search = cls.from_scale(source, settings, 2 * kinds.count("ordinal") >= len(kinds))
        other_search = cls.from_scale(source, settings, not default_search.is_latent)
        difference = default_search.compute_bic() - other_search.compute_bic()
        return other_search if difference > _MIN_BIC_DIFFERENCE else default_search

    @classmethod
    def from_scale(
        cls, source: FeatureSource, settings: GraphSettings, is_latent: bool
    ) -> GraphSearch:
        """Learn the model of ``source`` on the latent scale, or on the observed one."""
        features = source.build_features(is_latent)
        moments = features.compute_moments(pair_correlations=source.get_pair_correlations(features))
        return cls(source, is_latent, features, moments, settings, learn_graph(moments, settings))

    def compute_bic(self) -> float:
        """Return the model's lack of fit, plus log n for each of its edges and loadings.

        The lack of fit is the score statistic of a Gaussian model against the saturated one. It is
        of the observed primary features, which both scales have. The proxies of interactions count
        as edges, since the Gaussian model has no other terms for those.
        """
        estimate = self.estimate
        if len(proxy_edges := estimate.selection.proxy_edges):
            estimate = estimate.replace_edges(np.vstack([estimate.edges, proxy_edges]))
        primary_index = np.ix_(*[self.moments.primary_mask] * 2)
        assert self.moments.observed_correlation is not None
        observed = self.moments.observed_correlation[primary_index]
        implied = self.features.compute_observed_correlation(estimate.covariance)
        implied = implied[primary_index]
        residuals = np.linalg.solve(
            implied + _RIDGE_PENALTY * np.eye(len(implied)), observed - implied
        )
        sample_size = max(self.moments.independent_row_count, 2)
        parameter_count = len(estimate.edges) + estimate.factor_count * len(observed)
        lack_of_fit = sample_size / 2 * np.vdot(residuals, residuals.T)
        return float(lack_of_fit + parameter_count * math.log(sample_size))


def build_graph_settings(source: FeatureSource, options: FitOptions) -> GraphSettings:
    """Return the settings that ``options`` specify for the columns of ``source``."""
    is_graph = options.structure == "graph"
    edges = resolve_edge_constraints(options.required, options.forbidden, source.names, is_graph)
    return GraphSettings(
        structure=options.structure,
        factor_count=options.factor_count,
        covariate_count=source.covariate_count,
        level=options.level,
        constraints=SearchConstraints(None, *edges),
        should_prune=options.prune,
    )


def search_graph(
    table: PreprocessedTable, options: FitOptions, weight_factors: FloatArray | None = None
) -> GraphSearch:
    """Read ``table`` and learn its model. ``weight_factors`` multiply the rows' weights."""
    validate_graph_options(options)
    source = FeatureSource.from_table(table, options, weight_factors)
    return GraphSearch.from_source(source, build_graph_settings(source, options))
