"""The structure search: apply a method and its constraints to a table or a resample of it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.edge_matching import get_edge_membership_mask
from hiddentree.errors import InputError, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners import methods
from hiddentree.learners.chow_liu import learn_chow_liu_tree
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.methods import Learner, is_builtin_method, resolve_learner
from hiddentree.learners.noisy_likelihood.search import learn_refined_tree
from hiddentree.learners.pruning import forbid_nonsignificant_pairs
from hiddentree.noise.channels import ColumnNoise
from hiddentree.options import FitOptions
from hiddentree.statistics.base import PairwiseStatistics, compute_per_pair_alpha
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.ising import IsingStatistics
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.undirected.constraints import resolve_edge_constraints
from hiddentree.undirected.latent_search import (
    compute_noise_loadings,
    search_correlations,
    search_signed_components,
)
from hiddentree.undirected.noise_estimation import resolve_user_noise
from hiddentree.undirected.noisy_tree_tests import is_consistent_with_noisy_tree

# It bounds memory: the noisy likelihood holds five matrices of this order.
MAX_LIKELIHOOD_COLUMN_COUNT = 5_000
# Pairs times rows that are tested under dependent rows before the tree is built. Empirical: more
# take longer, and with fewer a spurious edge may displace a true one before it is pruned.
_MAX_SCREENED_VALUE_COUNT = 20_000_000


class TreeSearchResult(NamedTuple):
    """The spanning tree of a table, and which of its edges are removed."""

    search: UndirectedTreeSearch  # With the method that was finally used; resamples use it too.
    edges: IndexArray  # Before pruning.
    latent_correlations: FloatArray | None  # Of each edge, if the tree may have hidden nodes.
    forbidden_mask: BoolArray  # Forbidden edges that the spanning tree could not avoid.
    pruned_mask: BoolArray  # Edges that are not significant.
    p_values: FloatArray | None  # Those of the pruning test, if it was run.

    @property
    def allowed_mask(self) -> BoolArray:
        """The edges that are not forbidden, whether or not they are pruned."""
        return ~self.forbidden_mask

    @property
    def retained_mask(self) -> BoolArray:
        """The edges that are neither forbidden nor pruned."""
        return ~(self.forbidden_mask | self.pruned_mask)


def search_tree(dataset: EncodedDataset, options: FitOptions) -> TreeSearchResult:
    """Learn the tree of ``dataset``, and mark its forbidden and pruned edges.

    Refinement by likelihood treats any lack of fit as evidence on the edges, so if no noisy tree
    explains the data, method "auto" falls back to Chow-Liu on noise-corrected pairs.
    No argument is modified.
    """
    search = UndirectedTreeSearch.from_options(dataset, options)
    edges, latent_correlations = search.learn_edges(search.statistics)
    if (
        options.method == "auto"
        and search.uses_refinement
        and not is_consistent_with_noisy_tree(
            search.dataset, search.statistics, edges, search.constraints.attenuation
        )
    ):
        search = replace(search, method_name="chow-liu", uses_pairwise_fallback=True)
        edges, latent_correlations = search.learn_edges(search.statistics)
    return search.prune_edges(edges, latent_correlations)


@dataclass(frozen=True, eq=False, kw_only=True)
class UndirectedTreeSearch:
    """The method and constraints that map a table's statistics, or a resample's, to edges.

    Attributes
    ----------
    dataset
        The table, with the noise that its statistics deconvolve.
    statistics
        The pairwise statistics of all rows of ``dataset``.
    constraints
        The user's required and forbidden edges, and the attenuation of ``noise_rates``.
    noise_rates
        The noise that the learner must correct for, or None if it is to be estimated.
    has_noise
        Whether any noise was specified or is to be estimated.
    uses_pairwise_fallback
        Whether Chow-Liu replaced refinement, because no noisy tree fits the data.
    method_name, learner
        The name of the method, and the function that maps statistics and constraints to edges.
    uses_builtin_method
        Whether the method is built in, and not a user's function.
    should_prune, level
        Whether edges that are not significant are removed, and the familywise significance level.
    """

    dataset: EncodedDataset
    statistics: PairwiseStatistics
    constraints: SearchConstraints
    noise_rates: FloatArray | None
    has_noise: bool
    method_name: str
    learner: Learner
    uses_builtin_method: bool
    should_prune: bool
    level: float
    uses_pairwise_fallback: bool = False

    @classmethod
    def from_options(cls, dataset: EncodedDataset, options: FitOptions) -> Self:
        """Build the search of ``dataset``; raise `InputError` if ``options`` are invalid for it."""
        names = dataset.sorted_names
        user_noise = resolve_user_noise(dataset, options)
        if user_noise is None and options.method == "latent":
            raise InputError(
                "noise='estimate' cannot be combined with method='latent', whose hidden nodes "
                "already allow for unknown noise: omit one of them",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        dataset, noise_rates = dataset.apply_noise_correction(user_noise)
        has_noise = user_noise is None or bool(user_noise.noise_rates.any())
        method_name, learner = resolve_learner(options.method, has_noise)
        if has_noise:
            require_count(
                "the number of columns, with noise,", len(names), 2, MAX_LIKELIHOOD_COLUMN_COUNT
            )
        if method_name == "latent":
            require_count(
                "the number of columns, with hidden nodes,",
                len(names),
                2,
                MAX_LIKELIHOOD_COLUMN_COUNT,
            )
        attenuation = (
            None if noise_rates is None else dataset.channel.compute_attenuation(noise_rates)
        )
        required_edges, forbidden_edges = resolve_edge_constraints(
            options.required, options.forbidden, names
        )
        return cls(
            dataset=dataset,
            statistics=dataset.compute_pairwise_statistics(),
            constraints=SearchConstraints(attenuation, required_edges, forbidden_edges),
            noise_rates=noise_rates,
            has_noise=has_noise,
            method_name=method_name,
            learner=learner,
            uses_builtin_method=is_builtin_method(options.method),
            should_prune=options.prune,
            level=options.level,
        )

    def _compute_constraints(self, statistics: PairwiseStatistics) -> SearchConstraints:
        """Return the user's constraints and, if pruning, also forbid nonsignificant pairs.

        Such a pair could displace a significant edge, and would then be pruned. The pairs are
        recomputed from each resample's ``statistics``: with the whole table's list, an edge whose
        alternatives were all forbidden would have a support of 1. For the whole table only, the
        tests allow for dependent rows.
        """
        if not self.should_prune:
            return self.constraints
        row_dependence = self.dataset.design.row_dependence
        if row_dependence is None or statistics is not self.statistics:
            return forbid_nonsignificant_pairs(self.constraints, statistics, self.level)
        alpha = compute_per_pair_alpha(statistics.column_count, self.level)
        nonsignificant_mask = np.zeros(statistics.n.shape, bool)
        nonsignificant_mask[*statistics.find_nonsignificant_pairs(alpha).T] = True
        pair_count = _MAX_SCREENED_VALUE_COUNT // row_dependence.row_count
        pairs = _find_strongest_pairs(statistics.information, pair_count)
        nonsignificant_mask[*pairs.T] = self.compute_adjusted_p_values(pairs) > self.level
        forbidden_edges = [self.constraints.forbidden_edges, np.argwhere(nonsignificant_mask)]
        return replace(self.constraints, forbidden_edges=np.vstack(forbidden_edges))

    @property
    def uses_refinement(self) -> bool:
        """Whether edges are refined by the likelihood of a noisy tree."""
        return self.method_name == "refined" and (
            self.noise_rates is None or bool(self.noise_rates.any())
        )

    def learn_edges(self, statistics: PairwiseStatistics) -> tuple[IndexArray, FloatArray | None]:
        """Return the unpruned edges that the method learns from ``statistics``, and correlations.

        The correlations are those of a latent tree's edges, and None for any other method.
        """
        if self.method_name == "latent":
            return self.search_latent_tree(statistics)
        if not self.uses_builtin_method:
            edges = self.learner(statistics, self.constraints)
            return edges[edges[:, 0] != edges[:, 1]], None
        if self.uses_refinement:
            # No pair is forbidden as nonsignificant: under noise, other pairs are evidence too.
            return _refine_ordered_columns(statistics, self.constraints), None
        constraints = self._compute_constraints(statistics)
        if self.uses_pairwise_fallback:
            return self._learn_noise_corrected_tree(statistics, constraints), None
        return self.learner(statistics, constraints), None

    def _learn_noise_corrected_tree(
        self, statistics: PairwiseStatistics, constraints: SearchConstraints
    ) -> IndexArray:
        """Return the Chow-Liu tree of ``statistics``, each pair corrected for the user's noise."""
        noise_rates = self.noise_rates
        if noise_rates is None:
            noise_rates = np.zeros(statistics.column_count)
        noise = ColumnNoise(noise_rates, self.dataset.noise.confusion_matrices)
        if isinstance(statistics, IsingStatistics):
            return learn_chow_liu_tree(statistics.deconvolve_tables(noise), constraints)
        loadings = np.sqrt(statistics.channel.compute_attenuation(noise.noise_rates))
        return learn_chow_liu_tree(statistics, constraints, loadings)

    def search_latent_tree(self, statistics: PairwiseStatistics) -> tuple[IndexArray, FloatArray]:
        """Return the edges of a tree that may have hidden nodes, and their correlations."""
        assert self.noise_rates is not None
        loadings = compute_noise_loadings(self.dataset, statistics, self.noise_rates)
        inflation = np.broadcast_to(
            self.dataset.design.residual_inflation_matrix, statistics.n.shape
        )
        if not isinstance(statistics, MixedStatistics):
            return search_correlations(statistics, loadings, inflation, self.constraints)
        chow_liu_edges = self._learn_noise_corrected_tree(
            statistics, self._compute_constraints(statistics)
        )
        return search_signed_components(
            statistics, loadings, inflation, self.constraints, chow_liu_edges, self.noise_rates
        )

    def ensure_spanning_tree(self, edges: IndexArray) -> IndexArray:
        """Return ``edges`` or, if there is noise and they are no tree of the columns, such a tree.

        The tests of noise need one, but a user's method may return a forest, and "latent" may add
        hidden nodes.
        """
        edge_count = self.statistics.column_count - 1
        if self.has_noise and len(edges) < edge_count:
            return learn_refined_tree(self.statistics, self.constraints)
        if self.has_noise and len(edges) > edge_count:
            return self._learn_noise_corrected_tree(self.statistics, self.constraints)
        return edges

    def prune_edges(
        self, edges: IndexArray, latent_correlations: FloatArray | None
    ) -> TreeSearchResult:
        """Return the search result for ``edges``, with masks of the forbidden and pruned edges.

        If ``should_prune``, an edge is pruned unless it is significant, required or forbidden.
        ``latent_correlations`` is as `learn_edges` returns it.
        """
        forbidden_mask = get_edge_membership_mask(edges, self.constraints.forbidden_edges)
        pruned_mask = np.zeros_like(forbidden_mask)
        p_values = None
        if self.should_prune:
            required_mask = get_edge_membership_mask(edges, self.constraints.required_edges)
            p_values = self.compute_adjusted_p_values(edges)
            pruned_mask = p_values > self.level
            pruned_mask &= ~(forbidden_mask | required_mask)
        return TreeSearchResult(
            self, edges, latent_correlations, forbidden_mask, pruned_mask, p_values
        )

    def compute_adjusted_p_values(self, edges: IndexArray) -> FloatArray:
        """Return the p-value of independence for each of ``edges``, under the sampling design.

        It is Bonferroni-adjusted for all pairs, since the edges were selected from all of them.
        An edge at a hidden node gets NaN. Any other whose test is undefined gets 1.
        """
        column_count = self.statistics.column_count
        if edges.max(initial=0) >= column_count:
            observed_mask = edges.max(axis=1) < column_count
            p_values = np.full(len(edges), np.nan)
            p_values[observed_mask] = self.compute_adjusted_p_values(edges[observed_mask])
            return p_values
        p_values = self.dataset.design.compute_p_values(self.statistics, edges)
        return np.fmin(p_values * math.comb(column_count, 2), 1)


def _find_strongest_pairs(information: FloatArray, pair_count: int) -> IndexArray:
    """Return up to ``pair_count`` pairs of columns, in descending order of ``information``."""
    pairs = np.transpose(np.triu_indices(len(information), 1))
    keys = -information[*pairs.T]
    last_index = min(pair_count, len(keys)) - 1
    indices = np.flatnonzero(~(keys > np.partition(keys, last_index)[last_index]))
    return np.asarray(pairs[indices[keys[indices].argsort(kind="stable")[:pair_count]]])


def _refine_ordered_columns(
    statistics: PairwiseStatistics, constraints: SearchConstraints
) -> IndexArray:
    """Return the refined tree of the ordered columns, with other columns attached by Chow-Liu.

    Only the ordered columns have the signed correlations that refinement needs.
    """
    ordered_indices, ordered_statistics = statistics.select_ordered_columns()
    if len(ordered_indices) == statistics.column_count:
        return learn_refined_tree(ordered_statistics, constraints)
    refined_edges = np.empty((0, 2), np.int64)
    if len(ordered_indices) > 1:
        ordered_constraints = constraints.select_columns(ordered_indices, statistics.column_count)
        refined_edges = ordered_indices[learn_refined_tree(ordered_statistics, ordered_constraints)]

    def drop_ordered_edges(edges: IndexArray) -> IndexArray:
        """Return the ``edges`` that have an endpoint outside the ordered columns."""
        return np.asarray(edges[~np.isin(edges, ordered_indices).all(axis=1)])

    # A required path through the ordered columns makes Chow-Liu treat them as already connected.
    path_edges = np.column_stack([ordered_indices[:-1], ordered_indices[1:]])
    required_edges = np.vstack([path_edges, drop_ordered_edges(constraints.required_edges)])
    chow_liu_edges = methods.BUILTIN_LEARNERS["chow-liu"](
        statistics, replace(constraints, required_edges=required_edges)
    )
    return np.vstack([refined_edges, drop_ordered_edges(chow_liu_edges)])
