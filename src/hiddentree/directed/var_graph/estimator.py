"""The directed information graph: screening, the tests of pairs, and the edge table."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.directed.edge_table import DirectedEdge, build_directed_graph
from hiddentree.directed.preprocessing.missing_values import impute_short_missing_runs
from hiddentree.directed.preprocessing.usable_processes import MIN_TRANSITION_COUNT
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.directed.statistics.lagged_design import LaggedDesign, build_lagged_design
from hiddentree.directed.var_graph.confounders import ConfounderAdjustment, adjust_for_confounders
from hiddentree.directed.var_graph.edge_selection import (
    adjust_for_empirical_null,
    compute_oriented_mask,
    partition_indirect_edges,
    select_significant_edges,
)
from hiddentree.directed.var_graph.pair_tests import (
    Screening,
    evaluate_event_pairs,
    evaluate_series_pairs,
)
from hiddentree.directed.var_graph.stepwise_regression import screen_lagged_values
from hiddentree.directed.var_graph.terms import WEIGHT_BY_KIND, TermKind, TermLibrary
from hiddentree.directed.var_graph.undersampling import (
    UNDERSAMPLING_NOTE,
    compute_undersampled_mask,
)
from hiddentree.errors import InputError, format_names
from hiddentree.graph import BoolArray, FloatArray, Graph

NO_LAGGED_EDGE_NOTE = Note(
    "No process improves the prediction of another: no direction found.", NoteCode.ORIENTATION
)
# With R edges among p processes, the false discovery rate admits p-values up to level · R / p². A
# source stays in a regression if it would be admitted in a graph with this many edges per process.
_EDGES_PER_PROCESS = 4
# Empirical: a pair is tested if least squares gives it a p-value within this factor of that. A
# larger factor costs time, and adds little power.
_SCREENING_FACTOR = 20
# A lagged value also proposes the difference, which has no screening of its own.
_VALUE_WEIGHT = WEIGHT_BY_KIND[TermKind.VALUE] + WEIGHT_BY_KIND[TermKind.DIFFERENCE]


class PairTests(NamedTuple):
    """The tested ``candidates``, lagged ``p_values`` by [source, target], and ``adjustment``."""

    candidates: list[DirectedEdge]
    p_values: FloatArray
    adjustment: ConfounderAdjustment


@dataclass(frozen=True, eq=False)
class VarGraphEstimator:
    """The estimator of the graph that `learn_directed` and `directed_graph` share.

    Attributes
    ----------
    names, design
        The names of the processes, and the moments of their lagged values.
    level, is_familywise
        The error rate of the edges: see `select_significant_edges`.
    dependence
        The pairwise tests, with the imputed series of ``design``. It is None for sparse events,
        whose tests use the moments alone.
    """

    names: Sequence[Hashable]
    design: LaggedDesign
    level: float
    is_familywise: bool = False
    dependence: PairwiseLaggedDependence | None = None

    @classmethod
    def from_dependence(
        cls,
        dependence: PairwiseLaggedDependence,
        allowed_edge_mask: BoolArray,
        level: float,
        is_familywise: bool = False,
    ) -> Self:
        """Build the estimator from the series of ``dependence``, imputing short missing runs."""
        series, imputed_fractions = impute_short_missing_runs(dependence.time_series)
        design = build_lagged_design(
            series, dependence.cross_correlation, allowed_edge_mask, imputed_fractions
        )
        dependence = dependence._replace(time_series=series)
        return cls(series.names, design, level, is_familywise, dependence)

    @property
    def has_enough_steps(self) -> bool:
        """Whether the design has enough windows in which every process is observed."""
        return self.design.moments.sample_count >= MIN_TRANSITION_COUNT

    @property
    def has_common_factor(self) -> bool:
        """Whether the tests were adjusted for an unobserved common factor."""
        return self.pair_tests.adjustment.has_common_factor

    @cached_property
    def pair_tests(self) -> PairTests:
        """The tests of all pairs.

        A pair that is no candidate has its p-value from the screening, but at least ``level``. One
        that is forbidden, or that a common factor explains, has 1.
        """
        design, dependence = self.design, self.dependence
        retention_alpha = self.level * min(1, _EDGES_PER_PROCESS / len(self.names))
        candidate_alpha = min(1, _SCREENING_FACTOR * retention_alpha)
        regressions, statistics, p_values = screen_lagged_values(
            design, _VALUE_WEIGHT * candidate_alpha
        )
        series = dependence.time_series if dependence else None
        adjustment = adjust_for_confounders(design, series, regressions, self.level)
        allowed_mask = design.allowed_edge_mask
        screening = Screening(
            regressions,
            statistics.max(axis=0),
            lagged_mask=allowed_mask & adjustment.lagged_mask,
            contemporaneous_mask=(allowed_mask | allowed_mask.T) & adjustment.contemporaneous_mask,
            candidate_alpha=candidate_alpha,
            retention_alpha=retention_alpha,
        )
        if dependence is None:
            candidates = evaluate_event_pairs(design, screening)
        else:
            max_lag = design.moments.max_lag
            library = TermLibrary(
                dependence.time_series, dependence.innovations, dependence.scores, max_lag
            )
            z_scores = dependence.score_correlation.z_scores[1 : max_lag + 1]
            candidates = evaluate_series_pairs(design, screening, library, z_scores)
        candidates = adjust_for_empirical_null(candidates, statistics[0][allowed_mask.T])
        p_values = np.where(screening.lagged_mask, np.maximum(p_values, self.level), 1)
        for edge in candidates:
            if edge.lag:
                p_values[edge.source, edge.target] = edge.p_value
        return PairTests(candidates, p_values, adjustment)

    def estimate_graph(self) -> Graph:
        """Return the graph of the significant `pair_tests`, without its indirect edges.

        Raise `InputError` unless `has_enough_steps`.
        """
        sample_count = self.design.moments.sample_count
        if not self.has_enough_steps:
            raise InputError(
                f"too many missing values: a graph requires {MIN_TRANSITION_COUNT} steps at which "
                f"all processes and their lags are observed, got {sample_count}",
                ErrorCode.INSUFFICIENT_DATA,
            )
        candidates, p_values, adjustment = self.pair_tests
        notes = [*self._describe_design(), *adjustment.notes]
        edges, indirect_edges = partition_indirect_edges(
            select_significant_edges(
                candidates, len(self.names), self.level, self.is_familywise, self.has_common_factor
            )
        )
        edges.sort(key=lambda edge: (edge.lag == 0, edge.target, edge.source))
        if indirect_edges:
            labels = (
                f"{self.names[edge.source]} -> {self.names[edge.target]}" for edge in indirect_edges
            )
            text = (
                "Removed as weak indirect effects of a path through a third process: "
                f"{format_names(labels, 3)}."
            )
            notes.append(Note(text, NoteCode.PRUNED_EDGES))
        if not edges and self.dependence and not self.dependence.dependent_pair_mask.any():
            notes.append(self.dependence.describe_null_result(self.level))
        elif not any(edge.lag for edge in edges):
            notes.append(NO_LAGGED_EDGE_NOTE)
        oriented_mask = compute_oriented_mask(edges, p_values, self.level)
        if (undersampled_mask := oriented_mask & compute_undersampled_mask(edges)).any():
            oriented_mask &= ~undersampled_mask
            notes.append(UNDERSAMPLING_NOTE)
        return build_directed_graph(self.names, edges, sample_count, oriented_mask, notes)

    def _describe_design(self) -> list[Note]:
        """Return notes on the lags that were searched and on any imputed values."""
        max_lag = self.design.moments.max_lag
        text = f"Each process was regressed on the others at lags up to {max_lag}."
        notes = [Note(text, NoteCode.FIT_DESCRIPTION)]
        if imputed_fraction := np.mean(self.design.imputed_fractions):
            text = (
                f"Short runs of missing values, {imputed_fraction:.1%} of all values, "
                "were imputed from an autoregression. The tests are adjusted for that."
            )
            notes.append(Note(text, NoteCode.MISSING_VALUES))
        return notes
