"""Estimate a tree's noise and distribution: from pairwise statistics or, if needed, by EM."""

import numpy as np

from hiddentree.diagnostics import Note
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.learners.em import WeightedCodeRows
from hiddentree.models.base import TreeModel
from hiddentree.models.discrete import IsingModel
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.ising import IsingDataset
from hiddentree.statistics.row_buffers import StridedRowSubsample
from hiddentree.undirected.ising_em import FlipProfileLikelihood, fit_conditional_tables
from hiddentree.undirected.noise_estimation import check_user_noise, estimate_noise
from hiddentree.undirected.search import TreeSearchResult
lazy from hiddentree.undirected.hidden_states.fit import fit_hidden_states

# Zero noise is a fixed point of EM, so it starts from at least this -log c. The value is empirical.
_MIN_INITIAL_LOG_ATTENUATION = 0.02


class TreeParameterEstimator:
    """Estimates the noise of a learned tree, and the model of any subset of its edges.

    Correlations are sufficient for a Gaussian tree. They do not determine the marginal of a hidden
    binary node, and hold only part of the information on a flip probability, so these parameters
    are fitted by EM on ``row_subsample``. Every mask selects among ``search_result.edges``.

    Attributes
    ----------
    noise_estimate : NoiseEstimate
        The user's noise, after it was tested, or else the estimated noise.
    """

    def __init__(
        self, search_result: TreeSearchResult, row_subsample: StridedRowSubsample, seed: int
    ) -> None:
        search = search_result.search
        self._dataset = search.dataset
        self._statistics = search.statistics
        self._row_subsample = row_subsample
        self._seed = seed
        self._unpruned_edges = search_result.edges
        self._latent_edge_correlations = search_result.latent_correlations
        self._spanning_edges = search.ensure_spanning_tree(search_result.edges)
        self._flip_likelihood: FlipProfileLikelihood | None = None
        if search.noise_rates is not None:
            self.noise_estimate = check_user_noise(
                self._dataset,
                self._statistics,
                self._spanning_edges,
                search.noise_rates,
                is_observed_tree=len(search_result.edges) < self._statistics.column_count,
            )
        else:
            is_binary = isinstance(self._dataset, IsingDataset)
            self.noise_estimate = estimate_noise(
                self._dataset,
                self._statistics,
                self._spanning_edges,
                self._refine_noise_estimate if is_binary else None,
            )

    def fit_pairwise_model(
        self, edge_mask: BoolArray, statistics: PairwiseStatistics | None = None
    ) -> tuple[TreeModel, FloatArray]:
        """Return the model and strengths of the edges in ``edge_mask``, without EM.

        Both are estimated from ``statistics``, by default the pairwise statistics of all rows.
        """
        edges, noise_rates, latent_correlations = self._select_edge_parameters(edge_mask)
        return self._dataset.estimate_parameters(
            statistics or self._statistics, edges, noise_rates, latent_correlations
        )

    def estimate_strengths(self, edge_mask: BoolArray) -> FloatArray:
        """Return the strengths of the edges in ``edge_mask``, from the pairwise statistics."""
        edges, noise_rates, latent_correlations = self._select_edge_parameters(edge_mask)
        return self._dataset.estimate_edge_strengths(
            self._statistics, edges, noise_rates, latent_correlations
        )

    def fit_model(self, edge_mask: BoolArray) -> tuple[TreeModel, FloatArray]:
        """Return the model and strengths of the edges in ``edge_mask``.

        The tables of a binary tree are fitted by EM if it has hidden nodes, or a nonzero noise
        estimate that EM refined.
        """
        model, strengths = self.fit_pairwise_model(edge_mask)
        if self._dataset.weights is not None:
            strengths = self.estimate_strengths(edge_mask)
        if not isinstance(model, IsingModel):
            return model, strengths
        column_count = self._statistics.column_count
        has_hidden_nodes = len(model.noise_rates) > column_count
        if self._flip_likelihood is not None and model.noise_rates.any():
            model = self._flip_likelihood.apply_fitted_tables(model)
        elif has_hidden_nodes:
            model = fit_conditional_tables(model, self._encode_em_rows(model), self._seed)
        else:
            return model, strengths
        # With hidden nodes, an edge between two columns keeps its pairwise strength.
        uses_em_strength = (model.edges.max(axis=1) >= column_count) | (not has_hidden_nodes)
        return model, np.where(uses_em_strength, model.strength, strengths)

    def add_hidden_states(
        self,
        baseline_model: TreeModel,
        retained_mask: BoolArray,
        hidden_edge_mask: BoolArray,
        states: int | str,
    ) -> tuple[TreeModel, Note]:
        """Return a model that gives each column a hidden node with ``states`` states, and a note.

        ``baseline_model`` has the edges in ``retained_mask``. The hidden nodes are joined by the
        edges in ``hidden_edge_mask``, which may include pruned edges. ``states`` is a count or
        "auto", as in `fit_hidden_states`.
        """

        def refit_baseline(row_multiplicities: NumericArray) -> TreeModel:
            """Fit the baseline model to ``row_multiplicities`` copies of each row."""
            statistics = self._dataset.compute_pairwise_statistics(row_multiplicities)
            model, _ = self.fit_pairwise_model(retained_mask, statistics)
            return model

        return fit_hidden_states(
            baseline_model,
            refit_baseline,
            hidden_edges=self._unpruned_edges[hidden_edge_mask],
            dataset=self._dataset,
            statistics=self._statistics,
            row_subsample=self._row_subsample,
            states=states,
            seed=self._seed,
        )

    def _select_edge_parameters(
        self, edge_mask: BoolArray
    ) -> tuple[IndexArray, FloatArray, FloatArray | None]:
        """Return the edges in ``edge_mask``, the nodes' noise rates and any latent correlations."""
        edges = self._unpruned_edges[edge_mask]
        noise_rates = self.noise_estimate.noise_rates
        if self._latent_edge_correlations is None:
            return edges, noise_rates, None
        hidden_count = max(0, int(edges.max(initial=0)) + 1 - self._statistics.column_count)
        node_noise_rates = np.append(noise_rates, np.zeros(hidden_count))
        return edges, node_noise_rates, self._latent_edge_correlations[edge_mask]

    def _encode_em_rows(self, model: TreeModel) -> WeightedCodeRows:
        """Return the buffered rows as category codes of ``model``, with their weights."""
        codes = self._row_subsample.encode_rows(self._dataset, model)
        return WeightedCodeRows(codes, self._row_subsample.compute_row_weights(self._dataset))

    def _refine_noise_estimate(
        self, log_attenuation: float, half_width: float
    ) -> tuple[float, float, float]:
        """Return the exact maximum-likelihood log-attenuation, and the bounds of its 95% interval.

        EM starts from ``log_attenuation``, or `_MIN_INITIAL_LOG_ATTENUATION` if that is higher, and
        the search for the bounds from ``half_width``. The fitted likelihood is stored for
        `fit_model`.
        """
        attenuation = np.exp(-max(log_attenuation, _MIN_INITIAL_LOG_ATTENUATION))
        flip_probabilities = self._statistics.channel.invert_attenuation(
            np.full(self._statistics.column_count, attenuation)
        )
        initial_model, _ = self._dataset.estimate_parameters(
            self._statistics, self._spanning_edges, flip_probabilities, None
        )
        assert isinstance(initial_model, IsingModel)
        rows = self._encode_em_rows(initial_model)
        self._flip_likelihood = FlipProfileLikelihood(initial_model, rows)
        design = self._dataset.design
        inflation_factor = 1.0
        if design.has_dependent_rows:
            # The likelihood ratio is then chi-square times the design effect of the score.
            scores = self._flip_likelihood.compute_row_scores(rows, half_width)
            inflation = design.estimate_mean_inflation(
                scores, rows.weights, self._row_subsample.row_indices
            )
            inflation_factor = inflation**0.5 * design.student_factor
        return self._flip_likelihood.compute_estimate_and_interval(half_width, inflation_factor)
