"""Columns of any kinds on a forest: a tree of pair copulas, with a marginal for each column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.binned import DiscretizedModel
from hiddentree.models.copula_network import CopulaEdge
from hiddentree.models.copulas import compute_gaussian_copula_table, compute_reliability_index
from hiddentree.models.discrete import CategoricalModel, DiscreteModel
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.saved_fields import parse_finite_array, parse_positive_array, require_length
from hiddentree.noise.channels import (
    ADDITIVE_GAUSSIAN_CHANNEL,
    ColumnNoise,
    compute_retention_probability,
    deconvolve_probabilities,
)


@dataclass(frozen=True, eq=False)
class MixedModel(DiscretizedModel):
    """The default model, for any mixture of continuous, ordinal, nominal and binary columns.

    An edge has the clean joint probabilities in ``joint_tables`` or, where its entry is None, a
    Gaussian copula whose correlation is ``strength``. The noise rate of a continuous column is a
    ratio of variances of its normal scores. That of a discrete column is the probability of
    observing another category.
    """

    family = "mixed"
    channel = ADDITIVE_GAUSSIAN_CHANNEL
    strength: FloatArray
    joint_tables: Sequence[FloatArray | None]

    @classmethod
    def from_dict(cls, saved: dict[str, Any], edges: IndexArray, noise_rates: FloatArray) -> Self:
        require_length(saved["margins"], len(noise_rates), "model.margins", "node")
        require_length(saved["tables"], len(edges), "model.tables", "edge")
        marginals = [
            MarginalDistribution.from_dict(entry, f"model.margins.{node}")
            for node, entry in enumerate(saved["margins"])
        ]
        state_counts = [len(marginal.probabilities) for marginal in marginals]
        for node, noise_rate in enumerate(noise_rates):
            is_invertible = compute_retention_probability(noise_rate, state_counts[node]) > 0
            if not (marginals[node].is_continuous or is_invertible):
                raise ValueError(
                    f"model.noise.{node} is {noise_rate:g}, expected below "
                    f"{1 - 1 / state_counts[node]:.3g} for {state_counts[node]} categories"
                )
        joint_tables: list[FloatArray | None] = [None] * len(edges)
        for index, (u, v) in enumerate(edges):
            if saved["tables"][index] is not None:
                shape = state_counts[u], state_counts[v]
                key = f"model.tables.{index}"
                joint_tables[index] = parse_positive_array(saved["tables"][index], shape, key)
        strength = parse_finite_array(saved["strength"], (len(edges),), "model.strength")
        return cls(edges, noise_rates, marginals, strength, joint_tables)

    def _serialize_parameters(self) -> dict[str, Any]:
        marginals = [marginal.to_dict() for marginal in self.marginals]
        return {"margins": marginals, "strength": self.strength, "tables": list(self.joint_tables)}

    @property
    def is_gaussian(self) -> bool:
        """Whether all columns are continuous and all edges are Gaussian copulas."""
        is_continuous = all(marginal.is_continuous for marginal in self.marginals)
        return is_continuous and all(table is None for table in self.joint_tables)

    @cached_property
    def discrete_model(self) -> DiscreteModel:
        clean_probabilities = self.list_clean_probabilities()
        confusion_matrices = dict(self.confusion_matrices)
        for node in np.flatnonzero(self.noise_rates).tolist():
            if self.marginals[node].is_continuous:  # Its additive noise moves values between bins.
                probabilities = clean_probabilities[node]
                channel_joint_table = compute_gaussian_copula_table(
                    probabilities, probabilities, compute_reliability_index(self.noise_rates[node])
                )
                confusion_matrices[node] = channel_joint_table / probabilities[:, None]
        categories = [
            marginal.categories or list(range(len(marginal.probabilities)))
            for marginal in self.marginals
        ]
        joint_tables = [
            self._compute_joint_table(index, clean_probabilities)
            for index in range(len(self.edges))
        ]
        return CategoricalModel(
            edges=self.edges,
            noise_rates=self.noise_rates,
            categories=categories,
            marginal_probabilities=clean_probabilities,
            joint_probabilities=joint_tables,
            confusion_matrices=confusion_matrices,
        )

    def _compute_joint_table(
        self, edge_index: int, clean_probabilities: list[FloatArray]
    ) -> FloatArray:
        """Return the clean joint probabilities of the states of the edge at ``edge_index``.

        If the edge has no stored table, its Gaussian copula is discretized into states that have
        ``clean_probabilities``.
        """
        if (joint_table := self.joint_tables[edge_index]) is not None:
            return joint_table
        u, v = self.edges[edge_index]
        return compute_gaussian_copula_table(
            clean_probabilities[u], clean_probabilities[v], self.strength[edge_index]
        )

    def list_edges(self) -> list[CopulaEdge]:
        clean_probabilities = self.list_clean_probabilities()
        copula_edges = []
        for index, (u, v) in enumerate(self.edges.tolist()):
            is_continuous = self.marginals[u].is_continuous and self.marginals[v].is_continuous
            if is_continuous and self.joint_tables[index] is None:
                copula_edges.append(CopulaEdge(u, v, float(self.strength[index])))
            else:
                joint_table = self._compute_joint_table(index, clean_probabilities)
                copula_edges.append(CopulaEdge(u, v, joint_table))
        return copula_edges

    def list_clean_probabilities(self) -> list[FloatArray]:
        return [self.compute_clean_probabilities(node) for node in range(len(self.noise_rates))]

    def compute_clean_probabilities(self, node: int) -> FloatArray:
        """Return the probability of each state of ``node``, before its noise."""
        probabilities = self.marginals[node].probabilities
        if self.marginals[node].is_continuous or not self.noise_rates[node]:
            return probabilities
        confusion_matrix = self.column_noise.get_confusion_matrix(node, len(probabilities))
        return deconvolve_probabilities(probabilities, confusion_matrix)

    def replace_noise(self, noise: ColumnNoise) -> Self:
        marginals = list(self.marginals)
        for node, marginal in enumerate(self.marginals):
            if not marginal.is_continuous:
                confusion_matrix = noise.get_confusion_matrix(node, len(marginal.categories))
                observed_probabilities = self.compute_clean_probabilities(node) @ confusion_matrix
                marginals[node] = replace(marginal, probabilities=observed_probabilities)
        return replace(super().replace_noise(noise), marginals=marginals)

    def append_edges(self, edges: IndexArray, correlations: FloatArray) -> Self:
        """Return the model with its components joined by ``edges`` of clean ``correlations``."""
        return replace(
            self,
            edges=np.vstack([self.edges, edges]),
            strength=np.append(self.strength, correlations),
            joint_tables=[*self.joint_tables, *(None for _ in edges)],
        )
