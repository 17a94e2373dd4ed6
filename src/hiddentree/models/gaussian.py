"""Gaussian variables on a forest, each observed with additive Gaussian noise."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from hiddentree.graph import FloatArray, IndexArray, reduce_paths, root_forest
from hiddentree.models.base import TreeModel
from hiddentree.models.markov_blanket import find_informative_nodes
from hiddentree.models.saved_fields import parse_finite_array, require_condition
from hiddentree.noise.channels import ADDITIVE_GAUSSIAN_CHANNEL
lazy from hiddentree.data.chunks import Chunk


def compute_implied_correlations(
    edges: IndexArray, edge_correlations: FloatArray, reliabilities: FloatArray
) -> FloatArray:
    """Return the correlation matrix of the observed nodes of a forest.

    The clean ``edge_correlations`` are multiplied along each path, and the product is attenuated by
    the ``reliabilities``: the squared correlation of each observed value with its clean value.

    >>> edges = np.array([[0, 1], [1, 2]])
    >>> compute_implied_correlations(edges, np.array([0.5, -0.5]), np.ones(3))[0]
    array([ 1.  ,  0.5 , -0.25])
    """
    correlations = reduce_paths(len(reliabilities), edges, edge_correlations, np.multiply)
    correlations *= np.sqrt(reliabilities)
    correlations *= np.sqrt(reliabilities)[:, None]
    np.fill_diagonal(correlations, 1)
    return correlations


@dataclass(frozen=True, eq=False)
class GaussianModel(TreeModel):
    """A Gaussian tree: node i is ``mean[i] + scale[i] * (x[i] + e[i])``.

    The clean value x has unit variance, and the noise e has the variance ``noise_rates``.
    ``strength`` has each edge's clean correlation. A node with a ``scale`` of 0 is constant.
    Encoded values are the values themselves, with NaN for a missing one.
    """

    family = "gaussian"
    channel = ADDITIVE_GAUSSIAN_CHANNEL
    strength: FloatArray
    mean: FloatArray
    scale: FloatArray

    @classmethod
    def from_dict(cls, saved: dict[str, Any], edges: IndexArray, noise_rates: FloatArray) -> Self:
        strength = parse_finite_array(saved["strength"], (len(edges),), "model.strength")
        mean = parse_finite_array(saved["mean"], noise_rates.shape, "model.mean")
        scale = parse_finite_array(saved["scale"], noise_rates.shape, "model.scale")
        require_condition(
            (abs(strength) < 1).all(),
            "model.strength is out of range, expected correlations strictly between -1 and 1",
        )
        require_condition(
            (scale >= 0).all(), "model.scale has a negative entry, expected standard deviations"
        )
        return cls(edges, noise_rates, strength, mean, scale)

    def _serialize_parameters(self) -> dict[str, Any]:
        return {"strength": self.strength, "mean": self.mean, "scale": self.scale}

    @classmethod
    def from_correlations(
        cls, edges: IndexArray, correlations: FloatArray, noise_rates: FloatArray
    ) -> Self:
        """Build the model whose ``edges`` have clean ``correlations``, with mean 0 and scale 1."""
        node_count = len(noise_rates)
        return cls(edges, noise_rates, correlations, np.zeros(node_count), np.ones(node_count))

    def append_edges(self, edges: IndexArray, correlations: FloatArray) -> Self:
        """Return the model with its components joined by ``edges`` of clean ``correlations``."""
        strength = np.append(self.strength, correlations)
        return replace(self, edges=np.vstack([self.edges, edges]), strength=strength)

    @property
    def node_kinds(self) -> list[str]:
        return ["continuous"] * len(self.noise_rates)

    def encode_chunk(
        self, chunk: Chunk, nodes: list[int], node_names: Sequence[Hashable]
    ) -> FloatArray:
        values = np.full((len(node_names), len(chunk)), np.nan)
        values[nodes] = chunk.to_numeric_block().values.T
        return values

    def decode_values(self, node: int, values: FloatArray) -> FloatArray:
        return values

    def compute_expected_values(self, values: FloatArray, nodes: list[int]) -> list[FloatArray]:
        latent_mask = np.isnan(values).any(axis=1) | (self.noise_rates > 0) | (self.scale == 0)
        order, parents, _ = self._root_forest()
        informative_nodes = sorted(
            find_informative_nodes(
                order, parents, dict.fromkeys(nodes, np.True_), lambda node, _: latent_mask[node]
            )
        )
        submodel = self._select_nodes(informative_nodes)
        means = submodel.compute_posterior_means(values[informative_nodes])
        return list(means[np.searchsorted(informative_nodes, nodes)])

    def _select_nodes(self, nodes: list[int]) -> Self:
        """Return the model of the ascending ``nodes``, and of the edges among them."""
        edge_mask = np.isin(self.edges, nodes).all(axis=1)
        return replace(
            self,
            edges=np.searchsorted(nodes, self.edges[edge_mask]),
            noise_rates=self.noise_rates[nodes],
            strength=self.strength[edge_mask],
            mean=self.mean[nodes],
            scale=self.scale[nodes],
        )

    def compute_covariance(self, nodes: list[int]) -> FloatArray:
        correlations = reduce_paths(len(self.mean), self.edges, self.strength, np.multiply)
        unscaled_covariance = correlations[np.ix_(nodes, nodes)] + np.diag(self.noise_rates[nodes])
        return np.asarray(unscaled_covariance * np.outer(self.scale[nodes], self.scale[nodes]))

    def draw_samples(
        self, row_count: int, rng: np.random.Generator, evidence: FloatArray | None = None
    ) -> FloatArray:
        order, parents, correlations = self._root_forest()
        scores = rng.standard_normal((len(order), row_count))
        for node in order:
            innovations = np.sqrt(1 - correlations[node] ** 2) * scores[node]
            scores[node] = correlations[node] * scores[parents[node]] + innovations
        for node in np.flatnonzero(self.noise_rates):
            scores[node] += np.sqrt(self.noise_rates[node]) * rng.standard_normal(row_count)
        samples = self.mean[:, None] + self.scale[:, None] * scores
        if evidence is None:
            return samples
        # Matheron's rule: add the posterior mean given the evidence, and subtract the posterior
        # mean given the draw's values at the same nodes.
        drawn_evidence = np.where(np.isnan(evidence), np.nan, samples)
        return (
            samples
            + self.compute_posterior_means(evidence)
            - self.compute_posterior_means(drawn_evidence)
        )

    def compute_log_likelihood(self, values: FloatArray) -> FloatArray:
        """Return the log-density of each row's non-missing ``values``, ignoring constant nodes."""
        _, _, log_likelihood = self._run_upward_pass(values)
        return log_likelihood

    def compute_posterior_means(self, values: FloatArray) -> FloatArray:
        """Return the posterior mean of every clean value given ``values``, in the same shape."""
        order, parents, correlations = self._root_forest()
        means, variances, _ = self._run_upward_pass(values)
        for child in order[parents[order] >= 0]:
            # Combine the estimate from the child's subtree with the prediction from its parent.
            predicted_mean = correlations[child] * means[parents[child]]
            innovation_variance = 1 - correlations[child] ** 2
            explained_variance = 1 - variances[child]
            normalizer = 1 - correlations[child] ** 2 * explained_variance
            means[child] = (
                innovation_variance * means[child] + variances[child] * predicted_mean
            ) / normalizer
        return self.mean[:, None] + self.scale[:, None] * means

    def _root_forest(self) -> tuple[IndexArray, IndexArray, FloatArray]:
        """Return the topological order, the parents, and each node's correlation with its parent.

        A root has the parent -1 and the correlation 0.
        """
        order, parents, parent_edge_indices = root_forest(len(self.mean), self.edges)
        return order, parents, np.append(self.strength, 0)[parent_edge_indices]

    def _run_upward_pass(self, values: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return each node's mean and variance given its subtree, and each row's log-likelihood.

        The moments are those of the standardized clean value, and have the shape of ``values``.
        Beliefs are moments and not precisions, so that a noiseless value needs no special case.
        """
        order, parents, correlations = self._root_forest()
        scale = np.where(self.scale > 0, self.scale, np.nan)[:, None]
        noise_variance = self.noise_rates[:, None]
        observed_variance = 1 + noise_variance
        scores = (values - self.mean[:, None]) / scale
        missing_mask = np.isnan(scores)
        scores[missing_mask] = 0
        log_normalizers = np.where(
            missing_mask, 0, np.log(2 * np.pi * observed_variance * scale**2)
        )
        log_likelihood = -0.5 * (log_normalizers + scores**2 / observed_variance).sum(axis=0)
        means = scores / observed_variance
        variances = np.where(missing_mask, 1.0, noise_variance / observed_variance)
        for child in order[parents[order] >= 0][::-1]:
            # Multiply the parent's belief by the message: its belief given the child's subtree,
            # divided by its prior. Each of the two explains a part of the parent's unit variance.
            parent = parents[child]
            message_mean = correlations[child] * means[child]
            message_explained_variance = correlations[child] ** 2 * (1 - variances[child])
            parent_mean = means[parent]
            parent_explained_variance = 1 - variances[parent]
            determinant = 1 - message_explained_variance * parent_explained_variance
            quadratic_form = (
                parent_explained_variance * message_mean**2
                + message_explained_variance * parent_mean**2
                - 2 * parent_mean * message_mean
            )
            log_likelihood -= 0.5 * (np.log(determinant) + quadratic_form / determinant)
            means[parent] = (
                parent_mean * (1 - message_explained_variance) + message_mean * variances[parent]
            ) / determinant
            variances[parent] *= (1 - message_explained_variance) / determinant
        return means, variances, log_likelihood
