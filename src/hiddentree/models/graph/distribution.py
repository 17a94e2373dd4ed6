"""The likelihood, the posteriors and the sampler of columns whose features have a covariance.

The distribution is a product of three parts:

1. The covariates, and then the observed discrete columns, form a `CategorySequence`.
2. Given those, the features of all other columns are normal, with their linear regression as the
   mean. This is exact for continuous columns, and is the homogeneous conditional Gaussian
   distribution (Lauritzen and Wermuth 1989) for a mixed table.
3. A latent discrete column, or a point mass, is an interval of its feature: see `absorb_intervals`.
"""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
lazy from scipy.special import softmax

from hiddentree.graph import BoolArray, FloatArray, IndexArray
from hiddentree.models.distinct_rows import DistinctRows, find_distinct_rows
from hiddentree.models.graph.category_sequence import CategoryBlock, CategorySequence
from hiddentree.models.graph.channels import (
    ColumnChannel,
    ContinuousChannel,
    ContrastChannel,
    LatentChannel,
    draw_categories,
    to_codes,
)
from hiddentree.models.graph.intervals import StepFunctions
from hiddentree.models.graph.normal_features import Evidence, NormalFeatures
from hiddentree.models.graph.row_groups import compute_normal_log_densities

_PARTIAL_CORRELATION_TOLERANCE = 1e-11  # A smaller one is the rounding error of a matrix inverse.


class FeatureDistribution:
    """The joint distribution of the columns that ``channels`` observe.

    The parameter ``values`` of a method is encoded as in `MarginalModel`.

    Parameters
    ----------
    channels : sequence of ColumnChannel
        The variables, and then ``covariate_count`` covariates.
    covariance : ndarray
        The covariance of the clean features, of which column j has those from ``feature_starts[j]``
        on. Any that its channel does not use are marginalized out.
    edges : ndarray of shape (edge_count, 2)
        The edges between variables, which determine the order of the discrete ones.
    omitted_nodes : collection of int
        Continuous or latent variables to marginalize out.

    Attributes
    ----------
    feature_slices, feature_indices
        The features of each column in ``normal_features``, and the index of each in ``covariance``.
    """

    def __init__(
        self,
        channels: Sequence[ColumnChannel],
        covariate_count: int,
        covariance: FloatArray,
        feature_starts: IndexArray,
        edges: IndexArray,
        omitted_nodes: Collection[int] = (),
    ) -> None:
        self.channels = channels
        self._omit_nodes = partial(
            FeatureDistribution, channels, covariate_count, covariance, feature_starts, edges
        )
        variable_count = len(channels) - covariate_count
        discrete_mask = np.array([isinstance(channel, ContrastChannel) for channel in channels])
        covariate_mask = np.arange(len(channels)) >= variable_count
        self._leading_nodes = np.flatnonzero(covariate_mask & ~discrete_mask).tolist()
        self._block_nodes = np.flatnonzero(covariate_mask & discrete_mask).tolist()
        self._first_variable_block = len(self._block_nodes)
        self._block_nodes += _order_by_max_cardinality(discrete_mask & ~covariate_mask, edges)
        normal_nodes = np.flatnonzero(~covariate_mask & ~discrete_mask).tolist()
        self._normal_nodes = [node for node in normal_nodes if node not in omitted_nodes]
        self.feature_slices: dict[int, slice] = {}
        self.feature_indices: list[int] = []
        for node in self._leading_nodes + self._block_nodes + self._normal_nodes:
            count = len(channels[node].error_covariance)
            start = len(self.feature_indices)
            self.feature_slices[node] = slice(start, start + count)
            self.feature_indices += range(feature_starts[node], feature_starts[node] + count)
        covariance = covariance[np.ix_(self.feature_indices, self.feature_indices)]
        error_covariance = np.zeros_like(covariance)
        for node, feature_slice in self.feature_slices.items():
            error_covariance[feature_slice, feature_slice] = channels[node].error_covariance
        functions = [channel.list_step_functions() for channel in channels]
        self._function_starts = np.cumsum([1, *map(len, functions)])
        step_functions = StepFunctions.from_levels([item for items in functions for item in items])
        self.normal_features = NormalFeatures(covariance, error_covariance, step_functions)
        self._sequence_slice = sequence_slice = slice(len(covariance) - len(self._normal_nodes))
        self._block_channels: list[ContrastChannel] = [
            channel
            for node in self._block_nodes
            if isinstance(channel := channels[node], ContrastChannel)
        ]
        blocks = [
            CategoryBlock(
                self.feature_slices[node],
                channel.contrasts,
                channel.clean_probabilities,
                channel.confusion_matrix,
            )
            for node, channel in zip(self._block_nodes, self._block_channels, strict=True)
        ]
        self._sequence = CategorySequence(
            blocks,
            covariance[sequence_slice, sequence_slice],
            error_covariance[sequence_slice, sequence_slice],
        )

    def encode_evidence(self, values: FloatArray) -> tuple[Evidence, FloatArray]:
        """Return what ``values`` show of the features, and each row's log-Jacobian."""
        features = np.empty((len(self.feature_indices), values.shape[1]))
        function_indices = np.zeros(features.shape, np.int64)
        log_jacobians = np.zeros(values.shape[1])
        for node, feature_slice in self.feature_slices.items():
            node_features, intervals, terms = self.channels[node].encode_values(values[node])
            features[feature_slice] = np.transpose(node_features)
            function_indices[feature_slice.start] = np.where(
                intervals < 0, 0, self._function_starts[node] + intervals
            )
            log_jacobians += terms
        return Evidence(features.T, function_indices.T), log_jacobians

    def compute_log_likelihood(self, values: FloatArray) -> FloatArray:
        """Return the log-density of each row's non-missing variables, given its covariates."""
        evidence, log_likelihood = self.encode_evidence(values)
        log_probabilities, sequence_log_densities = self._sequence.compute_log_likelihoods(
            evidence.features[:, self._sequence_slice], to_codes(values[self._block_nodes].T)
        )
        log_likelihood += log_probabilities[:, self._first_variable_block :].sum(axis=1)
        if self._normal_nodes:
            log_densities = self.normal_features.compute_log_likelihood(evidence)
            has_values = ~np.isnan(values[self._normal_nodes]).all(axis=0)
            log_likelihood += np.where(has_values, log_densities - sequence_log_densities, 0)
        return log_likelihood

    def compute_posteriors(self, values: FloatArray, nodes: list[int]) -> dict[int, DistinctRows]:
        """Return the posterior of the clean value of each of ``nodes``, given ``values``.

        That of a discrete node has a column per category. That of a continuous node has two: the
        mean and the variance of its feature.
        """
        if not nodes:
            return {}
        omitted_nodes = self._find_uninformative_nodes(values, nodes)
        distribution = self._omit_nodes(omitted_nodes) if omitted_nodes else self
        rows, indices = find_distinct_rows(
            [DistinctRows.from_values(values[node]).indices for node in distribution.feature_slices]
        )
        posteriors = distribution._infer_posteriors(values.take(rows, axis=1), nodes)
        return {node: DistinctRows(posteriors[node].T, indices) for node in nodes}

    def _find_uninformative_nodes(self, values: FloatArray, nodes: list[int]) -> set[int]:
        """Return the normal nodes that known ``values`` separate from ``nodes`` in every row."""
        if set(nodes).issuperset(self._normal_nodes):
            return set()
        precision = self.normal_features.precision
        scales = np.sqrt(precision.diagonal())
        adjacency = abs(precision) > _PARTIAL_CORRELATION_TOLERANCE * np.outer(scales, scales)
        informative_mask = np.zeros(len(precision), bool)
        frontier = set(nodes)
        remaining_nodes = self.feature_slices.keys() - frontier
        while frontier:
            informative_mask |= adjacency[self.feature_slices[frontier.pop()]].any(axis=0)
            neighbors = {
                node
                for node in remaining_nodes
                if informative_mask[self.feature_slices[node]].any()
            }
            remaining_nodes -= neighbors
            frontier |= {
                node for node in neighbors if self.channels[node].may_be_unknown(values[node])
            }
        return remaining_nodes.intersection(self._normal_nodes)

    def _infer_posteriors(self, values: FloatArray, nodes: list[int]) -> dict[int, FloatArray]:
        """Return `compute_posteriors`, from all of this distribution's nodes."""
        evidence, _ = self.encode_evidence(values)
        codes = to_codes(values[self._block_nodes].T)
        noisy_mask = np.array([channel.is_noisy for channel in self._block_channels], bool)
        requested_mask = np.isin(self._block_nodes, nodes)
        target_masks = ((codes < 0) | noisy_mask) & requested_mask
        block_indices = np.flatnonzero(requested_mask).tolist()
        blocks = [self._sequence.blocks[index] for index in block_indices]
        feature_indices = np.unique(np.r_[*(self.feature_slices[node] for node in nodes)])
        posterior = self.normal_features.compute_posterior(
            evidence, feature_indices, [block.feature_slice for block in blocks]
        )
        log_weights = self._sequence.compute_log_weights(
            evidence.features[:, self._sequence_slice], codes, target_masks
        )
        posteriors = {}
        for index, block, covariances in zip(
            block_indices, blocks, posterior.block_covariances, strict=True
        ):
            row_mask = target_masks[:, index]
            rows = slice(None) if row_mask.all() else row_mask
            means = posterior.means[:, np.searchsorted(feature_indices, np.r_[block.feature_slice])]
            log_densities = compute_normal_log_densities(
                block.contrasts, means[rows], covariances[rows]
            )
            log_posteriors = np.ascontiguousarray((log_weights[index][rows] + log_densities).T)
            probabilities = np.eye(len(block.probabilities)).take(codes[:, index], axis=1)
            probabilities[:, rows] = softmax(log_posteriors, axis=0)
            posteriors[self._block_nodes[index]] = probabilities
        for node in set(nodes) - posteriors.keys():
            channel = self.channels[node]
            index = int(np.searchsorted(feature_indices, self.feature_slices[node].start))
            if isinstance(channel, LatentChannel):
                posteriors[node] = channel.compute_posterior(
                    values[node],
                    posterior.cavity_means[:, index],
                    posterior.cavity_variances[:, index],
                )
            else:
                posteriors[node] = np.array(
                    [posterior.means[:, index], posterior.variances[:, index]]
                )
        return {node: posteriors[node] for node in nodes}

    def draw_values(
        self, values: FloatArray, row_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return ``row_count`` rows in which the missing ``values`` are drawn, part by part.

        ``values`` has as many rows, or one that all draws share.
        """
        if np.isnan(values[self._leading_nodes]).any():
            values = self._draw_normal_columns(values, self._leading_nodes, row_count, rng)
        if np.isnan(values[self._block_nodes]).any():
            values = np.broadcast_to(values, (len(values), row_count)).copy()
            self._draw_blocks(values, rng)
        return self._draw_normal_columns(values, self._normal_nodes, row_count, rng)

    def _draw_normal_columns(
        self, values: FloatArray, nodes: list[int], row_count: int, rng: np.random.Generator
    ) -> FloatArray:
        """Return ``row_count`` rows of ``values``, with the missing ones of ``nodes`` drawn."""
        completed_values = np.broadcast_to(values, (len(values), row_count)).copy()
        if not nodes:
            return completed_values
        evidence, _ = self.encode_evidence(values)
        features = self.normal_features.draw_features(evidence, row_count, rng)
        for node in nodes:
            channel = self.channels[node]
            assert isinstance(channel, ContinuousChannel | LatentChannel)
            missing_mask = np.isnan(completed_values[node])
            completed_values[node, missing_mask] = channel.decode_features(
                features[missing_mask, self.feature_slices[node].start], rng
            )
        return completed_values

    def _draw_blocks(self, values: FloatArray, rng: np.random.Generator) -> None:
        """Fill the missing ``values`` of each observed discrete column, given all known so far."""
        evidence, _ = self.encode_evidence(values)
        features = np.nan_to_num(evidence.features[:, self._sequence_slice])
        known_masks = ~np.isnan(values[self._block_nodes + self._normal_nodes])
        has_later_evidence = np.logical_or.accumulate(known_masks[::-1])[::-1]
        for index, node in enumerate(self._block_nodes):
            channel = self._block_channels[index]
            missing_mask = ~known_masks[index]
            probabilities = self._sequence.predict_next_block(index, features)
            if (row_mask := missing_mask & has_later_evidence[index]).any():
                posteriors = self.compute_posteriors(values[:, row_mask], [node])
                probabilities[row_mask] = posteriors[node].expand_rows()
            clean_codes = draw_categories(probabilities[missing_mask], rng)
            values[node, missing_mask] = channel.add_noise(clean_codes, rng)
            features[:, self.feature_slices[node]], _, _ = channel.encode_values(values[node])


def _order_by_max_cardinality(node_mask: BoolArray, edges: IndexArray) -> list[int]:
    """Order the nodes of ``node_mask`` so that each has the most neighbors among earlier ones.

    In a chordal graph, such as a tree, a node is then independent of all earlier nodes given its
    earlier neighbors (Tarjan and Yannakakis 1984).
    """
    adjacency = np.zeros((len(node_mask),) * 2, bool)
    adjacency[edges[:, 0], edges[:, 1]] = adjacency[edges[:, 1], edges[:, 0]] = True
    neighbor_counts = np.where(node_mask, 0, -np.inf)
    order = []
    for _ in range(np.count_nonzero(node_mask)):
        node = int(neighbor_counts.argmax())
        order.append(node)
        neighbor_counts += adjacency[node]
        neighbor_counts[node] = -np.inf
    return order
