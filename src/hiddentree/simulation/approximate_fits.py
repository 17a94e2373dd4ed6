"""The structure search of `hiddentree.learn`, on stacks of approximate pairwise statistics."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy from scipy.special import rel_entr

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.learners.chow_liu import find_max_correlation_tree
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.methods import Method, resolve_learner
from hiddentree.pilot_summary import attenuate_correlations
from hiddentree.simulation.pair_approximation import PairApproximation
from hiddentree.simulation.tree_stacks import (
    build_adjacency_masks,
    compute_path_products,
    select_edge_values,
)
from hiddentree.statistics.base import to_gaussian_correlation, to_gaussian_information
from hiddentree.statistics.gaussian import GaussianStatistics

_NONSIGNIFICANT_WEIGHT_FACTOR = 1e-6  # Ranks such pairs last, in their own order.
_MIN_PROBABILITY = 1e-12


@dataclass(frozen=True, eq=False)
class _ApproximateStatistics(GaussianStatistics):
    """Correlations, with their family's dependence ``weights`` and the columns' ``means``."""

    weights: FloatArray
    means: FloatArray

    @property
    def column_means(self) -> FloatArray:
        return self.means

    @cached_property
    def information(self) -> FloatArray:
        return to_gaussian_information(self.weights)

    @cached_property
    def products(self) -> FloatArray:
        means = self.means[..., None]
        scales = np.sqrt(1 - means**2)
        return np.asarray(self.correlation * scales * scales.mT + means * means.mT)


class ChowLiuTrees(NamedTuple):
    """A stack of Chow-Liu ``trees``, and the ``weights`` that each spans.

    ``latent_scale_mask`` is whether each trial's weights are its strengths, in a mixed table.
    """

    trees: IndexArray
    weights: FloatArray
    latent_scale_mask: BoolArray


@dataclass(frozen=True, eq=False)
class ApproximateSearch:
    """The search of tables from ``study`` by ``method``.

    ``alpha`` is the significance level of each pair, or None if no edge is pruned. The parameter
    ``correlation`` is a stack of matrices, from tables of ``row_counts`` rows: observed in
    `find_retained_pairs`, and after any correction for noise in `learn_chow_liu_trees`.
    """

    study: PairApproximation
    method: Method
    alpha: float | None

    @cached_property
    def method_name(self) -> str:
        """The name of the method, with "auto" resolved."""
        return resolve_learner(self.method, has_noise=bool(self._search_noise_mask.any()))[0]

    @property
    def uses_refinement(self) -> bool:
        """Whether edges are refined by the likelihood of a noisy tree."""
        return self.method_name == "refined" and bool(self._search_noise_mask.any())

    @cached_property
    def _search_noise_mask(self) -> BoolArray:
        """The noisy columns that the learner corrects for. The statistics deconvolve the others."""
        model = self.study.model
        is_continuous = np.array(model.node_kinds) == "continuous"
        return np.asarray((is_continuous | (model.family == "ising")) & (model.noise_rates > 0))

    def find_retained_pairs(
        self,
        correlation: FloatArray,
        row_counts: FloatArray,
        latent_scale_mask: BoolArray | None,
        misfit_mask: BoolArray,
    ) -> BoolArray:
        """Return the adjacency matrix of each trial's pruned tree.

        ``latent_scale_mask`` is as in `learn_chow_liu_trees`. In the trials of ``misfit_mask``, the
        data reject a noisy tree, so each pair is corrected for noise, without refinement.
        """
        study = self.study
        significant_mask = np.ones(correlation.shape, bool)
        if self.alpha is not None:
            significant_mask = study.get_significant_mask(correlation, row_counts, self.alpha)
        reliability_indices = study.channels.reliability_indices
        deconvolved_correlation = attenuate_correlations(
            correlation,
            np.where(self._search_noise_mask, 1, 1 / reliability_indices),
            study.channels.nominal_mask,
        )
        corrects_noise = self.method in ("auto", "refined")
        trees, weights, _ = self.learn_chow_liu_trees(
            study.to_clean(correlation) if corrects_noise else deconvolved_correlation,
            row_counts,
            significant_mask,
            latent_scale_mask,
        )
        if self.uses_refinement or self.method_name not in ("chow-liu", "refined"):
            mask = ~misfit_mask | (not corrects_noise)
            strengths = study.to_strength(deconvolved_correlation[mask])
            trees[mask] = self._run_learner(strengths, weights[mask], row_counts[mask])
        return build_adjacency_masks(trees) & significant_mask

    def learn_chow_liu_trees(
        self,
        correlation: FloatArray,
        row_counts: FloatArray,
        significant_mask: BoolArray,
        latent_scale_mask: BoolArray | None = None,
    ) -> ChowLiuTrees:
        """Span each family's dependence weights, with the pairs in ``significant_mask`` first.

        A mixed table with discrete columns has weights on two scales. ``latent_scale_mask`` selects
        each trial's. If it is None, the tree with the smaller lack of fit does, as in a real fit.
        """
        study = self.study
        pair_row_counts = study.count_pair_rows(row_counts)
        scale_factors = np.where(significant_mask, 1, _NONSIGNIFICANT_WEIGHT_FACTOR)

        def span_weights(weights: FloatArray) -> IndexArray:
            """Return the maximum spanning trees of ``weights``, allowing for missing values."""
            pairs = GaussianStatistics(pair_row_counts, weights)
            return find_max_correlation_tree(
                weights * scale_factors, pairs, SearchConstraints(None)
            )

        weights = abs(correlation).clip(max=1)
        if study.model.family == "ising":
            information = _compute_binary_information(correlation, study.column_means)
            weights = to_gaussian_correlation(information)
        elif study.model.family == "categorical":
            bias = study.compute_information_bias(row_counts)
            weights = to_gaussian_correlation(to_gaussian_information(correlation) + bias)
        latent_weights = study.to_strength(weights)
        if latent_scale_mask is None:
            latent_scale_mask = np.ones(len(weights), bool)
            if study.has_discrete_scale:
                ordered_mask = ~study.channels.nominal_mask
                precisions = pair_row_counts * np.triu(np.outer(ordered_mask, ordered_mask), 1)
                latent_misfit = _compute_lack_of_fit(
                    latent_weights,
                    span_weights(latent_weights),
                    precisions * study.summary.slopes**2,
                )
                observed_misfit = _compute_lack_of_fit(weights, span_weights(weights), precisions)
                latent_scale_mask = latent_misfit <= observed_misfit
        weights = np.where(latent_scale_mask[:, None, None], latent_weights, weights)
        return ChowLiuTrees(span_weights(weights), weights, latent_scale_mask)

    def _run_learner(
        self, strengths: FloatArray, weights: FloatArray, row_counts: FloatArray
    ) -> IndexArray:
        """Return the trees that the method learns from noisy ``strengths`` and ``weights``."""
        study = self.study
        trial_count, column_count, _ = strengths.shape
        if not trial_count:
            return np.empty((0, column_count - 1, 2), np.int64)
        means = np.tile(study.column_means, (trial_count, 1))
        # This inverts `compute_reliability`.
        attenuation = 1 - (1 - study.channels.reliability_indices**2) * (1 - means**2)
        pairs = _ApproximateStatistics(
            row_counts=study.count_pair_rows(row_counts).round().astype(np.int64),
            second_moments=np.where(np.eye(column_count, dtype=bool), 1, strengths.clip(-1, 1)),
            weights=weights,
            means=means,
        )
        _, learner = resolve_learner(self.method, has_noise=True)
        return learner(pairs, SearchConstraints(np.where(self._search_noise_mask, attenuation, 1)))


def _compute_lack_of_fit(
    weights: FloatArray, trees: IndexArray, precisions: FloatArray
) -> FloatArray:
    """Sum the squared residuals of ``weights`` from each of ``trees``, times ``precisions``."""
    residuals = weights - compute_path_products(select_edge_values(weights, trees), trees)
    return np.asarray((precisions * residuals**2).sum(axis=(1, 2)))


def _compute_binary_information(correlation: FloatArray, means: FloatArray) -> FloatArray:
    """Return the mutual information of ±1 columns with this ``correlation`` and these ``means``."""
    scales = np.sqrt(1 - means**2)
    covariances = correlation * np.outer(scales, scales)
    information = np.zeros(correlation.shape)
    for u_value, v_value in ((1, 1), (1, -1), (-1, 1), (-1, -1)):
        independent = np.outer(1 + u_value * means, 1 + v_value * means) / 4 + _MIN_PROBABILITY
        joint = np.maximum(independent + u_value * v_value * covariances / 4, 0)
        information += rel_entr(joint, independent)
    return np.maximum(information, 0)
