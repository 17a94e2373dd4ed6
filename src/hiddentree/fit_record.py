"""The record of a fit: everything that a result shows and that a saved tree holds."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
lazy import pandas as pd

from hiddentree.column_groups import LazyEmbedding
from hiddentree.data.preprocessing import PreprocessingRecord
from hiddentree.diagnostics import ErrorCode, NoteCode
from hiddentree.errors import InputError
from hiddentree.fit_check import FitCheck
from hiddentree.graph import FloatArray, Graph, NumericArray
from hiddentree.memoization import DeferredValue
from hiddentree.models.base import TreeModel
from hiddentree.options import FitOptions
from hiddentree.pilot_summary import PilotSummary
from hiddentree.process_dynamics import LazyDynamics
from hiddentree.progress import report_progress
from hiddentree.sample_covariance import (
    MAX_COVARIANCE_COLUMN_COUNT,
    MAX_SAVED_COLUMN_COUNT,
    SampleCovariance,
    list_covariance_nodes,
    validate_shrinkage,
)


def name_model(structure: str, factor_count: int) -> str:
    """Return the noun for a fit: "factor model" if it has factors, or else its ``structure``."""
    return "factor model" if factor_count else structure


class SampleDescription(NamedTuple):
    """The size and the design of the data of a fit.

    For a directed fit, ``row_count`` counts time steps, ``cluster_count`` units or trials, and
    ``max_lag`` is the longest lag that was searched. The other fields are an undirected fit's.
    """

    row_count: int
    cluster_count: int | None = None
    effective_size: float | None = None
    block_length: int = 1
    is_autocorrelated: bool = False
    missing_value_method: Literal["pairwise", "em"] | None = None
    max_lag: int | None = None


# The lower and upper bounds of a fit's strengths, of shape (edges, 2): retained, then pruned edges.
type LazyIntervals = DeferredValue[FloatArray]


class LazyFraction:
    """The explained fraction of a fit, which ``compute_value`` computes on first use."""

    def __init__(self, compute_value: Callable[[], float]) -> None:
        self._compute_value = compute_value

    @cached_property
    @report_progress("Computing the explained fraction")
    def value(self) -> float:
        """The fraction, from 0 to 1."""
        return self._compute_value()


@dataclass(frozen=True, eq=False)
class FitRecord:
    """A learned graph, its fitted distribution, and how both were obtained.

    Attributes
    ----------
    graph
        The nodes, edges and notes. It may have cycles unless ``model.requires_forest``.
    model
        The distribution; None for a directed graph.
    column_names
        The observed nodes, in the order of the input table.
    method
        The name of the structure learner.
    noise_interval
        The 95% confidence interval of the noise, if it was estimated.
    pruned_edges, pruned_strength
        The edges that were removed as not significant, and their strengths (None if not saved).
    fit_check
        The goodness-of-fit test, if it was run.
    preprocessing
        The read options and the transform, which predictions apply to new data.
    lazy_embedding
        The spectral embedding from which columns are clustered; None if it was not stored.
    structure
        The class of graphs that was searched: "tree" or "graph".
    empty_columns
        The columns in which every value was missing.
    provenance
        The version of hiddentree and the options of the fit; None if not recorded.
    pruned_attributes
        The attributes of ``pruned_edges`` other than their strength, as far as they were saved.
    lazy_intervals
        The attributes ``lower`` and ``upper``, until `resolve_intervals` adds them to the others.
    summarize_pilot
        Computes what a sample size plan needs beyond the tree; None if that was not stored.
    lazy_fraction
        The `explained_fraction`; None if it is unknown.
    sample_covariance
        The table's own covariance, for shrinkage; None if it was not stored.
    covariate_names
        The columns of the option ``given``, in the model's order. They are not nodes of ``graph``.
    pair_scores
        A directed fit's evidence for each edge, indexed [source, target]; None if not stored.
    lazy_dynamics
        A directed fit's coefficients and model of hidden processes; None if not stored.
    sample
        The size and the design of the data; None if not stored.
    """

    graph: Graph
    model: TreeModel | None = None
    column_names: tuple[Hashable, ...] = ()
    method: str = ""
    noise_interval: tuple[float, float] | None = None
    pruned_edges: tuple[tuple[Hashable, Hashable], ...] = ()
    fit_check: FitCheck | None = None
    pruned_strength: tuple[float | None, ...] = ()
    preprocessing: PreprocessingRecord = field(default_factory=PreprocessingRecord)
    lazy_embedding: LazyEmbedding | None = None
    structure: str = "tree"
    empty_columns: tuple[Hashable, ...] = ()
    provenance: dict[str, Any] | None = None
    pruned_attributes: dict[str, NumericArray] = field(default_factory=dict)
    lazy_intervals: LazyIntervals | None = None
    summarize_pilot: Callable[[], PilotSummary] | None = None
    lazy_fraction: LazyFraction | None = None
    sample_covariance: SampleCovariance | None = None
    covariate_names: tuple[Hashable, ...] = ()
    pair_scores: FloatArray | None = None
    lazy_dynamics: LazyDynamics | None = None
    sample: SampleDescription | None = None

    @property
    def options(self) -> dict[str, Any]:
        """The options of the fit, as JSON values; empty if they were not recorded."""
        return dict((self.provenance or {}).get("options", {}))

    @property
    def level(self) -> float:
        """The significance level of the fit; the default if it was not recorded."""
        return float(self.options.get("level", FitOptions.level))

    @property
    def has_dependence(self) -> bool:
        """Whether the fit has an edge or a factor."""
        return bool(len(self.graph.edges) or self.factor_names)

    def has_note(self, code: NoteCode) -> bool:
        """Return whether the fit has a note with ``code``."""
        return any(note.code is code for note in self.graph.notes)

    @property
    def explained_fraction(self) -> float:
        """The fraction of the pairwise dependence that the model explains; NaN if unknown."""
        return math.nan if self.lazy_fraction is None else self.lazy_fraction.value

    @property
    def factor_names(self) -> list[str]:
        """The names of the model's hidden factors; empty for a directed fit."""
        return [] if self.model is None else self.model.factor_names

    @property
    def model_name(self) -> str:
        """The noun for the fit: "tree", "graph" or "factor model"."""
        return name_model(self.structure, len(self.factor_names))

    def get_model(self) -> TreeModel:
        """Return the fitted distribution, asserting that the fit is undirected and so has one."""
        assert self.model is not None
        return self.model

    def require_tree_model(self, operation: str) -> None:
        """Raise `InputError`, naming ``operation``, if the distribution is not that of a forest."""
        if self.model is not None and not self.model.requires_forest:
            raise InputError(
                f"{operation} requires a tree with no factors or covariates; fit with "
                "structure='tree', and omit factor_count and given",
                ErrorCode.UNSUPPORTED_OPERATION,
            )

    @property
    def given_names(self) -> tuple[Hashable, ...]:
        """The columns of the option ``given``. In a directed fit, they are nodes with no edge."""
        if not self.graph.is_directed:
            return self.covariate_names
        names = set(map(str, self.options.get("given") or ()))
        return tuple(node for node in self.graph.nodes if str(node) in names)

    @property
    def variable_count(self) -> int:
        """The number of observed nodes that are not among ``given_names``."""
        return len(set(self.graph.nodes[: self.graph.observed_count]) - set(self.given_names))

    @property
    def input_names(self) -> tuple[Hashable, ...]:
        """The columns that new data must have: ``column_names``, and then the covariates."""
        return (*self.column_names, *self.covariate_names)

    @property
    def model_node_names(self) -> tuple[Hashable, ...]:
        """The name of each node of the model: the graph's nodes, and then the covariates."""
        return (*self.graph.nodes, *self.covariate_names)

    def get_model_node_indices(self, names: Iterable[Hashable]) -> list[int]:
        """Return the index in `model_node_names` of each of ``names``."""
        index_by_name = {name: index for index, name in enumerate(self.model_node_names)}
        return [index_by_name[name] for name in names]

    def get_sample_covariance(self) -> SampleCovariance:
        """Return ``sample_covariance``, or raise `InputError` if it was not stored."""
        if self.sample_covariance is None:
            raise InputError(
                "shrinkage needs the sample covariance, which a fit stores for up to "
                f"{MAX_COVARIANCE_COLUMN_COUNT:,} columns, a saved tree for up to "
                f"{MAX_SAVED_COLUMN_COUNT}, and a tree from an earlier release not at all: fit the "
                "table again, or omit shrinkage",
                ErrorCode.UNSUPPORTED_OPERATION,
            )
        return self.sample_covariance

    def resolve_shrinkage(self, shrinkage: float | str) -> float:
        """Return the weight that ``shrinkage``, as in `Result.covariance`, denotes."""
        validate_shrinkage(shrinkage)
        if not isinstance(shrinkage, str):
            return float(shrinkage)
        nodes = list_covariance_nodes(self.get_model(), self.graph.observed_count)
        return self.get_sample_covariance().select_weight(self.get_model(), nodes)

    def resolve_intervals(self) -> FitRecord:
        """Return the record with any ``lazy_intervals`` computed, as edge attributes."""
        if self.lazy_intervals is None:
            return self
        retained_bounds, pruned_bounds = (
            {"lower": bounds[:, 0], "upper": bounds[:, 1]}
            for bounds in np.split(self.lazy_intervals(), [len(self.graph.edges)])
        )
        return replace(
            self,
            graph=replace(self.graph, edge_attributes=self.graph.edge_attributes | retained_bounds),
            pruned_attributes=self.pruned_attributes | pruned_bounds,
            lazy_intervals=None,
        )

    def annotate_graph(self) -> Graph:
        """Return the graph, with the edge attribute ``unit`` if the model has a strength unit.

        A model whose strengths are correlations has none. A directed graph is returned unchanged.
        """
        if self.model is None or not self.model.base_model.strength_unit:
            return self.graph
        units = np.full(len(self.graph.edges), self.model.base_model.strength_unit, object)
        return replace(self.graph, edge_attributes=self.graph.edge_attributes | {"unit": units})

    def to_edge_table(self) -> pd.DataFrame:
        """Return the edge table of `annotate_graph`, with intervals, the strongest edge first."""
        return self.resolve_intervals().annotate_graph().to_edge_table()

    def to_pruned_edge_table(self) -> pd.DataFrame:
        """Return the columns of `to_edge_table` for the pruned edges, with NaN if not saved."""
        record = self.resolve_intervals()
        known_attributes = record.pruned_attributes | {
            "strength": np.array(self.pruned_strength, np.float64)
        }
        unknown_values = np.full(len(self.pruned_edges), np.nan)
        node_indices = [self.graph.get_node_indices(edge) for edge in self.pruned_edges]
        pruned_graph = replace(
            self.graph,
            edges=np.array(node_indices, np.int64).reshape(-1, 2),
            edge_attributes={
                key: known_attributes.get(key, unknown_values)
                for key in record.graph.edge_attributes
            },
        )
        return replace(record, graph=pruned_graph).to_edge_table()
