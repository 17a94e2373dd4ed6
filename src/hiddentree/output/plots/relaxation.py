"""The refinement of a tree's drawing by forces, which never makes two edges cross.

Each node moves to a weighted mean of the positions that its constraints propose. Each pair of nodes
proposes a distance that grows with its path's length (stress majorization: Gansner, Koren and
North, 2004), and each box proposes a clearance from what is near it. A step is shorter than half
the distance between any node and any edge that it moves, so no node passes through an edge
(Bertault, 2000). Lengths are in units of the median box's height.
"""

import numpy as np

from hiddentree.graph import FloatArray
from hiddentree.output.plots.clearance import (
    NearPairs,
    TreeShapes,
    divide_coordinates,
    find_nearest_points,
    multiply_coordinates,
)
from hiddentree.output.plots.scene import PointArray

# The constants are empirical. They affect how compact a drawing is, not whether it is valid.
_ROUND_COUNT_RANGE = 10, 50
_STEPS_PER_ROUND = 4  # A round finds the near pairs, and computes the stress, once.
_MAX_STEP = 0.4
_REACH = 2 * _STEPS_PER_ROUND * _MAX_STEP  # A pair that is farther apart cannot meet in a round.
_MAX_GAP_FRACTION = 0.45  # Both sides of a gap may move by this much of it.
_MIN_GAP = 0.01
_MOMENTUM = 0.8
_TARGET_CLEARANCE = 1.6  # Above the square root of 2, at which an ellipse encloses its box.
_CLEARANCE_WEIGHT = 100.0


def relax_positions(
    positions: PointArray, shapes: TreeShapes, target_distances: FloatArray
) -> PointArray:
    """Return improved ``positions`` of a tree's nodes, at which none of ``shapes`` overlap.

    No edges may cross at ``positions``. ``target_distances`` has shape (node count, node count).
    """
    round_count = int(np.clip(len(positions), *_ROUND_COUNT_RANGE))
    distances = target_distances.astype(np.float32)
    np.fill_diagonal(distances, np.inf)
    inverse_distances = 1 / distances
    stress_weights = inverse_distances**2
    total_weights = stress_weights.sum(axis=1)
    velocities = np.zeros_like(positions)
    for round_index in range(round_count):
        pairs = NearPairs.from_shapes(shapes, positions, _REACH * (1 + 1j))
        stress_targets = _sum_stress_targets(positions, stress_weights, inverse_distances)
        stress_targets /= total_weights
        progress = round_index / round_count
        for _ in range(_STEPS_PER_ROUND):
            starts, ends = pairs.locate_segments(positions)
            forces, weights = _sum_clearance_forces(pairs, starts, ends, len(positions))
            stress_shares = total_weights * (1 - progress)
            forces += stress_shares * (stress_targets - positions)
            velocities = _MOMENTUM * velocities + forces / (weights + total_weights)
            max_step = _MAX_STEP * (1 - progress**2)
            velocities *= max_step / np.maximum(abs(velocities), max_step)
            velocities *= _compute_safe_fractions(pairs, starts, ends, velocities)
            positions = positions + velocities
    # Enlarging the drawing separates whatever still overlaps.
    clearances = NearPairs.from_shapes(shapes, positions, 0j).compute_clearances(positions)
    return np.asarray(positions / clearances.min(initial=1))


def _compute_safe_fractions(
    pairs: NearPairs, starts: PointArray, ends: PointArray, steps: PointArray
) -> FloatArray:
    """Return the fraction of each node's entry of ``steps`` that keeps all ``pairs`` apart.

    A box's center and its segment each stay on their side of the line midway between them.
    ``starts`` and ``ends`` are from `NearPairs.locate_segments`.
    """
    offsets, _ = find_nearest_points(starts, ends)
    close_pairs = np.flatnonzero(_MAX_GAP_FRACTION * abs(offsets) < _MAX_STEP + _MIN_GAP)
    offsets, anchors = offsets[close_pairs, None], pairs.anchors[:, close_pairs]
    approaches = (steps[anchors] * np.exp(-1j * np.angle(offsets))).real
    approaches[1:] *= -1
    limits = np.broadcast_to(
        _MAX_GAP_FRACTION * np.maximum(abs(offsets) - _MIN_GAP, 0), anchors.shape
    )
    excess_mask = approaches > limits
    fractions = np.ones(len(steps))
    np.minimum.at(fractions, anchors[excess_mask], limits[excess_mask] / approaches[excess_mask])
    return fractions


def _sum_stress_targets(
    positions: PointArray, weights: FloatArray, inverse_distances: FloatArray
) -> PointArray:
    """Return for each node the sum, by ``weights``, of the positions that the other nodes propose.

    Each proposes the nearest point at the target distance, 1 / ``inverse_distances``, from itself.
    """
    points = np.column_stack([positions.real, positions.imag]).astype(np.float32)
    x, y = points.T.copy()
    distances = np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2)
    np.fill_diagonal(distances, 1)
    ratios = inverse_distances / distances
    sums = (weights - ratios) @ points + ratios.sum(axis=1)[:, None] * points
    return np.asarray(sums @ np.array([1, 1j]))


def _sum_clearance_forces(
    pairs: NearPairs, starts: PointArray, ends: PointArray, node_count: int
) -> tuple[PointArray, FloatArray]:
    """Return each node's weighted sum of the moves that separate ``pairs``, and its total weight.

    ``starts`` and ``ends`` are from `NearPairs.locate_segments`.
    """
    nearest_points, fractions = find_nearest_points(
        divide_coordinates(starts, pairs.half_sizes), divide_coordinates(ends, pairs.half_sizes)
    )
    close_pairs = np.flatnonzero(abs(nearest_points) < _TARGET_CLEARANCE)
    nearest_points, fractions = nearest_points[close_pairs], fractions[close_pairs]
    shortfalls = _TARGET_CLEARANCE / np.maximum(abs(nearest_points), _MIN_GAP) - 1
    moves = multiply_coordinates(nearest_points * shortfalls, pairs.half_sizes[close_pairs]) / 2
    # The box moves away from the segment, whose ends share the opposite move.
    shares = np.stack([-np.ones(len(moves)), 1 - fractions, fractions])
    weights = _CLEARANCE_WEIGHT * shortfalls * shares
    nodes = pairs.anchors[:, close_pairs].ravel()
    forces = np.zeros(node_count, np.complex128)
    np.add.at(forces, nodes, np.repeat(weights * moves, 2))
    return forces, np.asarray(np.bincount(nodes, np.repeat(abs(weights), 2), node_count), float)
