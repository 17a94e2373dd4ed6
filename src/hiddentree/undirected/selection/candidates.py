"""The fit of each class of models to one table, on a common likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray, NumericArray
from hiddentree.learners.sparse_graph.factors import count_factor_parameters
from hiddentree.learners.sparse_graph.search import learn_graph
from hiddentree.options import FitOptions
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.features.moments import FeatureMoments
from hiddentree.undirected.explained.graphs import prepare_graph_fraction
from hiddentree.undirected.explained.trees import build_tree_covariance, prepare_tree_fraction
from hiddentree.undirected.fit import read_dataset
from hiddentree.undirected.graphs.feature_source import FeatureSource
from hiddentree.undirected.graphs.search import GraphSearch, build_graph_settings
from hiddentree.undirected.graphs.validation import validate_graph_options
from hiddentree.undirected.search import TreeSearchResult, search_tree
from hiddentree.undirected.selection.model_classes import ModelClass
from hiddentree.undirected.selection.scores import ScoreScale


@dataclass(frozen=True, eq=False)
class Candidate(ABC):
    """A fitted model of ``model_class``: its ``edges``, and its ``covariance`` on ``scale``."""

    model_class: ModelClass
    scale: ScoreScale
    edges: IndexArray
    covariance: FloatArray

    @cached_property
    def gain(self) -> float:
        """The log-likelihood of the scores, less that of independent columns, in nats per row."""
        return self.scale.likelihood.compute_gain(self.scale.compute_correlation(self.covariance))

    @property
    def loading_count(self) -> int:
        """The number of free loadings of the variables' scores on the factors."""
        starts = self.scale.score_moments.feature_starts
        score_count = int(starts[-1 - self.scale.features.covariate_count])
        return count_factor_parameters(score_count, self.model_class.factor_count)

    @property
    def parameter_count(self) -> int:
        """The number of parameters of the dependence among the variables' scores."""
        return self.scale.score_moments.count_edge_parameters(self.edges) + self.loading_count

    def restore_pruned_edges(self) -> Candidate:
        """Return the model with the edges that pruning removed; by default this model."""
        return self

    @abstractmethod
    def estimate_explained_fraction(self) -> float:
        """Return the `Result.explained_fraction` of the model."""

    @abstractmethod
    def refit_covariance(
        self, row_multiplicities: NumericArray, moments: FeatureMoments
    ) -> FloatArray:
        """Return the covariance that is learned from ``row_multiplicities`` copies of each row.

        ``moments`` are those of that resample, on ``scale``.
        """


@dataclass(frozen=True, eq=False)
class TreeCandidate(Candidate):
    """A plain or a latent tree, from ``search_result``."""

    search_result: TreeSearchResult

    def restore_pruned_edges(self) -> Candidate:
        pruned_mask = np.zeros_like(self.search_result.pruned_mask)
        edges, strengths = _get_tree(self.search_result._replace(pruned_mask=pruned_mask))
        covariance = build_tree_covariance(self.scale.moments, edges, strengths)
        return replace(self, edges=edges, covariance=covariance)

    def estimate_explained_fraction(self) -> float:
        search = self.search_result.search
        assert search.noise_rates is not None
        dataset, statistics, noise_rates = search.dataset, search.statistics, search.noise_rates
        edges, strengths = _get_tree(self.search_result)
        model = None
        if edges.max(initial=0) < statistics.column_count:
            model, _ = dataset.estimate_parameters(statistics, edges, noise_rates, None)
        lazy_fraction = prepare_tree_fraction(
            dataset, statistics, edges, strengths, noise_rates, model
        )
        return np.nan if lazy_fraction is None else lazy_fraction.value

    def refit_covariance(
        self, row_multiplicities: NumericArray, moments: FeatureMoments
    ) -> FloatArray:
        search = self.search_result.search
        statistics = search.dataset.compute_pairwise_statistics(row_multiplicities)
        search = replace(search, statistics=statistics)
        tree = _get_tree(search.prune_edges(*search.learn_edges(statistics)))
        return build_tree_covariance(moments, *tree)


@dataclass(frozen=True, eq=False)
class GraphCandidate(Candidate):
    """A model with further edges, covariates or factors, from ``search``."""

    search: GraphSearch

    def estimate_explained_fraction(self) -> float:
        search = self.search
        covariate_count = search.settings.covariate_count
        return prepare_graph_fraction(search.moments, covariate_count, search.estimate).value

    def refit_covariance(
        self, row_multiplicities: NumericArray, moments: FeatureMoments
    ) -> FloatArray:
        settings = replace(self.search.settings, factor_count=self.model_class.factor_count)
        return learn_graph(moments, settings).covariance


def _get_tree(search_result: TreeSearchResult) -> tuple[IndexArray, FloatArray]:
    """Return the retained edges of ``search_result``, and the strengths of any at hidden nodes."""
    retained_mask = search_result.retained_mask
    strengths = search_result.latent_correlations
    if strengths is None:
        strengths = np.zeros(len(retained_mask))
    return search_result.edges[retained_mask], strengths[retained_mask]


class CandidateFitter:
    """Fits models to ``table`` with ``options``, whose structure and factors it overrides.

    ``weight_factors``, one for each row, multiply the rows' weights.

    Attributes
    ----------
    errors
        The reason that each model was ruled out, by the options or by a limit.
    """

    def __init__(
        self,
        table: PreprocessedTable,
        options: FitOptions,
        weight_factors: FloatArray | None = None,
    ) -> None:
        self._weight_factors = weight_factors
        self._graphs: dict[tuple[str, int | str], Candidate] = {}
        self._table = table
        self._options = options
        self.source = FeatureSource.from_table(table, options, weight_factors)
        self._get_scale = cache(partial(ScoreScale, self.source))
        self._get_scale(True)  # It raises `InputError` if there are too many features.
        self.errors: list[InputError] = []

    @cached_property
    def _tree_dataset(self) -> EncodedDataset:
        """The table in the encoding of a tree's family."""
        return read_dataset(self._table, self._options, self._weight_factors)

    def fit_tree(self) -> Candidate | None:
        """Return the tree without factors, or None if it is ruled out."""
        if self._options.given:
            return self.fit_graph("tree", 0)
        if self._options.method == "latent":
            return None
        return self._catch_error(partial(self._search_tree, ModelClass()))

    def fit_latent_tree(self) -> Candidate | None:
        """Return the tree that may have hidden nodes, or None if it is ruled out."""
        if self._options.given or self._options.method not in ("auto", "latent"):
            return None
        return self._catch_error(partial(self._search_tree, ModelClass(is_latent=True)))

    def fit_graph(self, structure: str, factor_count: int | str) -> Candidate | None:
        """Return the ``structure`` with ``factor_count`` factors, or None if it is ruled out."""
        if (structure, factor_count) in self._graphs:
            return self._graphs[structure, factor_count]
        options = replace(self._options, structure=structure, factor_count=factor_count)
        candidate = self._catch_error(partial(self._search_graph, options))
        if candidate is not None:
            self._graphs[structure, candidate.model_class.factor_count] = candidate
        return candidate

    def fit_factor_models(self, factor_count: int | str) -> list[Candidate]:
        """Return the tree and the graph with ``factor_count`` factors, if any are allowed.

        For "auto", both have the count that is selected, and the list is empty if that is 0.
        """
        graph = self.fit_graph("graph", factor_count)
        if graph is not None:
            factor_count = graph.model_class.factor_count
        tree = self.fit_graph("tree", factor_count) if factor_count else None
        return [model for model in (tree, graph) if model and model.model_class.factor_count]

    def _catch_error(self, fit: Callable[[], Candidate]) -> Candidate | None:
        """Return the result of ``fit``, or record its `InputError` and return None."""
        try:
            return fit()
        except InputError as error:
            self.errors.append(error)
            return None

    def _search_tree(self, model_class: ModelClass) -> Candidate:
        """Learn a tree as `hiddentree.learn` does, and evaluate it on the scale that fits best."""
        search_result = search_tree(self._tree_dataset, model_class.apply_to_options(self._options))
        edges, strengths = _get_tree(search_result)
        scale_choices = [True, False] if self.source.has_discrete_scale else [True]
        if edges.max(initial=0) >= len(self.source.names):  # The strengths have their own scale.
            scale_choices = [self.source.family != "ising"]
        candidates = (
            TreeCandidate(
                model_class,
                scale,
                edges,
                build_tree_covariance(scale.moments, edges, strengths),
                search_result,
            )
            for scale in map(self._get_scale, scale_choices)
        )
        return max(candidates, key=lambda candidate: candidate.gain)

    def _search_graph(self, options: FitOptions) -> Candidate:
        """Learn the graphical model that ``options`` specify, as `hiddentree.learn` does."""
        validate_graph_options(options)
        search = GraphSearch.from_source(self.source, build_graph_settings(self.source, options))
        estimate = search.estimate
        return GraphCandidate(
            ModelClass(options.structure, estimate.factor_count),
            self._get_scale(search.is_latent),
            estimate.edges,
            estimate.covariance,
            search,
        )
