"""The quadrature grid of a node, and the copula density of an edge at any two coordinates.

A coordinate is a normal score for a continuous node, and a category index for a discrete one.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
lazy from scipy.sparse import csr_array
lazy from scipy.special import ndtr

from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.copulas import INDEPENDENCE_WEIGHT, rescale_to_marginals
from hiddentree.models.marginals import (
    MarginalDistribution,
    compute_bin_mean_scores,
    compute_normal_thresholds,
)

MAX_NORMAL_SCORE = 8.0  # The normal mass beyond it is 1e-15.
_MIN_RELATIVE_LOG_DENSITY = -300  # With it, rescaling a table neither overflows nor underflows.
_MIN_DENSITY = 1e-6  # Of an extrapolated table, so that no observation has probability 0.
# A grid's step changes the scaled residual z of a Gaussian copula by under 0.9. So from a clipped
# z, a recurrence of this length stays above 9.5, where exp(-z²) is lost in the sum with
# `INDEPENDENCE_WEIGHT`. The clipping keeps its first term from underflowing.
_RECURRENCE_LENGTH = 17
_MAX_RESIDUAL = 24


@dataclass(frozen=True, eq=False)
class QuadratureGrid:
    """Evenly spaced ``points`` of one node, and their marginal probabilities, ``weights``.

    ``marginal`` is None for a discrete node, whose points are its category indices.
    """

    points: FloatArray
    weights: FloatArray
    marginal: MarginalDistribution | None = None

    @classmethod
    def from_probabilities(cls, probabilities: FloatArray) -> Self:
        """Build the grid of a discrete node whose categories have ``probabilities``."""
        return cls(np.arange(len(probabilities), dtype=np.float64), probabilities)

    @classmethod
    def from_marginal(cls, marginal: MarginalDistribution, max_step: float) -> Self:
        """Build the trapezoid rule for a normal score, with points at most ``max_step`` apart."""
        point_count = 2 * int(np.ceil(MAX_NORMAL_SCORE / max_step)) + 1
        points = np.linspace(-MAX_NORMAL_SCORE, MAX_NORMAL_SCORE, point_count)
        densities = np.exp(-(points**2) / 2)
        return cls(points, densities / densities.sum(), marginal)

    @property
    def step_size(self) -> float:
        """The distance between adjacent points."""
        return 1.0 if self.marginal is None else float(self.points[1] - self.points[0])

    @cached_property
    def priors(self) -> FloatArray:
        """The distribution on the points given each point mass, and last given a missing value."""
        if self.marginal is None:
            return self.weights[None]
        min_scores, max_scores = self.marginal.quantile_function.atom_intervals.T[:, :, None]
        bounds = np.append(self.points - self.step_size / 2, np.inf)
        probabilities = np.diff(ndtr(bounds.clip(min_scores, max_scores)))
        return np.vstack([probabilities / probabilities.sum(axis=1, keepdims=True), self.weights])

    @cached_property
    def atom_probability(self) -> float:
        """The total probability of the node's point masses."""
        if self.marginal is None:
            return 0.0
        return float(np.diff(ndtr(self.marginal.quantile_function.atom_intervals)).sum())

    def compute_interpolation_weights(
        self, coordinates: FloatArray
    ) -> list[tuple[IndexArray, FloatArray]]:
        """Return the indices of the points that interpolate ``coordinates``, with their weights.

        The list has one pair of arrays for a discrete node, and two pairs for a continuous node.
        """
        if self.marginal is None:
            return [(coordinates.astype(np.int64), np.ones(len(coordinates)))]
        offsets = (coordinates - self.points[0]) / self.step_size
        lower_indices = offsets.astype(np.int64).clip(0, len(self.points) - 2)
        upper_weights = (offsets - lower_indices).clip(0, 1)
        return [(lower_indices, 1 - upper_weights), (lower_indices + 1, upper_weights)]

    @cached_property
    def interpolation_matrix(self) -> FloatArray:
        """The matrix that interpolates a function of the node's bins at the grid's points.

        It interpolates between the bins' mean scores, and is constant on a point mass. Past the
        outer bins it continues with the least-squares slope of that half of the bins.
        """
        if self.marginal is None:
            return np.eye(len(self.points))
        bin_probabilities = self.marginal.probabilities
        bin_scores = compute_bin_mean_scores(bin_probabilities)
        identity = np.eye(len(bin_scores))
        matrix = np.array([np.interp(self.points, bin_scores, row) for row in identity]).T
        excess_scores = self.points - self.points.clip(bin_scores[0], bin_scores[-1])
        for sign in (-1, 1):
            weights = np.where(sign * bin_scores > 0, bin_probabilities, 0)
            if np.count_nonzero(weights) > 1:
                deviations = bin_scores - np.average(bin_scores, weights=weights)
                slope_coefficients = weights * deviations / (weights @ deviations**2)
                tail_scores = np.where(sign * excess_scores > 0, excess_scores, 0)
                matrix += np.outer(tail_scores, slope_coefficients)
        atom_mask = self.marginal.quantile_function.find_atoms(self.points) >= 0
        thresholds = compute_normal_thresholds(bin_probabilities)
        bin_indices = np.searchsorted(thresholds[1:-1], self.points)
        return np.where(atom_mask[:, None], identity[bin_indices], matrix)


@dataclass(frozen=True, eq=False)
class GaussianCopula:
    """An edge's Gaussian copula, mixed with `INDEPENDENCE_WEIGHT` of independence."""

    parent_grid: QuadratureGrid
    child_grid: QuadratureGrid
    correlation: float

    def evaluate_density(self, parent_scores: FloatArray, child_scores: FloatArray) -> FloatArray:
        """Return the copula density at ``parent_scores`` and ``child_scores``."""
        density, _ = self._evaluate_normal_part(parent_scores, child_scores)
        return density + INDEPENDENCE_WEIGHT

    @property
    def _residual_scale(self) -> float:
        """The inverse of √2 times the conditional standard deviation."""
        return float((2 * (1 - self.correlation**2)) ** -0.5)

    def _evaluate_normal_part(
        self, first_scores: FloatArray, second_scores: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the Gaussian term of the density, and the scaled residual z of ``second_scores``.

        The term is symmetric in the scores, which broadcast. It is proportional to exp(-z²).
        """
        residuals = self._residual_scale * (self.correlation * first_scores - second_scores)
        residuals = residuals.clip(-_MAX_RESIDUAL, _MAX_RESIDUAL)
        log_factor = np.log((1 - INDEPENDENCE_WEIGHT) / np.sqrt(1 - self.correlation**2))
        return np.exp(second_scores**2 / 2 + log_factor - residuals**2), residuals

    def _evaluate_on_grid(self, grid: QuadratureGrid, coordinates: FloatArray) -> FloatArray:
        """Return the density of shape (one node's ``coordinates``, points of the other's ``grid``).

        From one point to the next, the residual z grows by a constant s, so exp(-z²) is multiplied
        by exp(-2zs - s²), and that ratio by exp(-2s²). This recurrence replaces most exponentials.
        """
        first_points = grid.points[::_RECURRENCE_LENGTH, None]
        terms = np.empty((len(first_points), _RECURRENCE_LENGTH, len(coordinates)))
        terms[:, 0], residuals = self._evaluate_normal_part(first_points, coordinates)
        step = self._residual_scale * self.correlation * grid.step_size
        ratios = np.exp(-2 * step * residuals - step**2)
        for index in range(1, _RECURRENCE_LENGTH):
            np.multiply(terms[:, index - 1], ratios, out=terms[:, index])
            ratios *= np.exp(-2 * step**2)
        terms = terms.reshape(len(first_points) * _RECURRENCE_LENGTH, -1)[: len(grid.points)]
        return np.asarray(np.add(terms.T, INDEPENDENCE_WEIGHT, order="C"))

    def evaluate_on_child_grid(self, coordinates: FloatArray) -> FloatArray:
        """Return the density at parent ``coordinates``, of shape (coordinates, child points)."""
        return self._evaluate_on_grid(self.child_grid, coordinates)

    def evaluate_on_parent_grid(self, coordinates: FloatArray) -> FloatArray:
        """Return the density at child ``coordinates``, of shape (coordinates, parent points)."""
        return self._evaluate_on_grid(self.parent_grid, coordinates)

    @property
    def density_matrix(self) -> FloatArray:
        """The copula density, of shape (parent points, child points), computed on each access."""
        return self.evaluate_on_child_grid(self.parent_grid.points)

    def draw_child_scores(self, parent_scores: FloatArray, rng: np.random.Generator) -> FloatArray:
        """Draw the child's normal score given each of ``parent_scores``."""
        row_count = len(parent_scores)
        correlations = np.where(rng.random(row_count) < INDEPENDENCE_WEIGHT, 0, self.correlation)
        innovations = np.sqrt(1 - correlations**2) * rng.standard_normal(row_count)
        return np.asarray(correlations * parent_scores + innovations)


@dataclass(frozen=True, eq=False)
class TableCopula:
    """An edge's copula, from a ``joint_table`` of bins or categories, interpolated within bins."""

    parent_grid: QuadratureGrid
    child_grid: QuadratureGrid
    joint_table: FloatArray

    @cached_property
    def density_matrix(self) -> FloatArray:
        """The density, of shape (parent points, child points).

        Each row times the child's weights is exactly a conditional distribution.
        """
        if self.parent_grid.marginal is not None:
            table = _refine_table(self.joint_table, self.parent_grid, self.child_grid)
        elif self.child_grid.marginal is not None:
            table = _refine_table(self.joint_table.T, self.child_grid, self.parent_grid).T
        else:
            table = self.joint_table
        return np.asarray(table / table.sum(axis=1, keepdims=True) / self.child_grid.weights)

    def evaluate_density(
        self, parent_coordinates: FloatArray, child_coordinates: FloatArray
    ) -> FloatArray:
        """Interpolate the density at ``parent_coordinates`` and ``child_coordinates``."""
        parent_terms = self.parent_grid.compute_interpolation_weights(parent_coordinates)
        child_terms = self.child_grid.compute_interpolation_weights(child_coordinates)
        terms = (
            self.density_matrix[parent_indices, child_indices] * parent_weights * child_weights
            for parent_indices, parent_weights in parent_terms
            for child_indices, child_weights in child_terms
        )
        return np.asarray(sum(terms))

    def evaluate_on_child_grid(self, coordinates: FloatArray) -> FloatArray:
        """Return the density at parent ``coordinates``, of shape (coordinates, child points)."""
        return _interpolate_rows(self.density_matrix, self.parent_grid, coordinates)

    def evaluate_on_parent_grid(self, coordinates: FloatArray) -> FloatArray:
        """Return the density at child ``coordinates``, of shape (coordinates, parent points)."""
        return _interpolate_rows(self.density_matrix.T, self.child_grid, coordinates)


def _interpolate_rows(
    matrix: FloatArray, grid: QuadratureGrid, coordinates: FloatArray
) -> FloatArray:
    """Interpolate ``matrix``, which has a row per point of ``grid``, at ``coordinates``."""
    if grid.marginal is None:
        return matrix.take(coordinates.astype(np.int64), axis=0)
    indices, weights = zip(*grid.compute_interpolation_weights(coordinates), strict=True)
    row_starts = 2 * np.arange(len(coordinates) + 1)
    entries = np.column_stack(weights).ravel(), np.column_stack(indices).ravel(), row_starts
    return np.asarray(csr_array(entries, (len(coordinates), len(matrix))) @ matrix)


def _refine_table(
    joint_table: FloatArray, row_grid: QuadratureGrid, column_grid: QuadratureGrid
) -> FloatArray:
    """Return the joint probabilities of the points of ``row_grid`` and ``column_grid``.

    The log copula density of ``joint_table`` is interpolated, and the grids' marginals restored.
    The product of those marginals is then added with the weight `_MIN_DENSITY`.
    """
    densities = joint_table / np.outer(joint_table.sum(axis=1), joint_table.sum(axis=0))
    log_densities = np.log(np.maximum(densities, INDEPENDENCE_WEIGHT))
    log_densities = (
        row_grid.interpolation_matrix @ log_densities @ column_grid.interpolation_matrix.T
    )
    log_densities -= log_densities.max(axis=1, keepdims=True)
    table = np.exp(np.maximum(log_densities, _MIN_RELATIVE_LOG_DENSITY)) * column_grid.weights
    table *= (row_grid.weights / table.sum(axis=1))[:, None]
    table = rescale_to_marginals(table, row_grid.weights, column_grid.weights)
    return table + _MIN_DENSITY * np.outer(row_grid.weights, column_grid.weights)
