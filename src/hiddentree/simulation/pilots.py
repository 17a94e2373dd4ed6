"""Deriving the tree to plan for from the fit of a pilot study that is taken as true."""

from dataclasses import replace

import numpy as np
lazy from scipy.special import ndtri

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.fit_record import FitRecord
from hiddentree.graph import BoolArray, FloatArray, Graph, IndexArray
from hiddentree.models.base import CANNOT_SIMULATE_MESSAGE, TreeModel
from hiddentree.models.discrete import IsingModel
from hiddentree.models.gaussian import GaussianModel
from hiddentree.models.mixed import MixedModel
from hiddentree.statistics.base import compute_per_pair_alpha

_UPPER_BOUND_QUANTILE = 0.975  # The upper end of a two-sided 95% confidence interval.
# A pruned edge is ruled out below this fraction of the weakest retained strength. It is an
# empirical choice: a smaller one restores more spurious edges, and a larger one omits true edges.
_NEGLIGIBLE_STRENGTH_FRACTION = 0.5
# Add-one smoothing of a 2 x 2 table adds four rows, and shrinks a correlation by n / (n + 4).
_SMOOTHING_ROW_COUNT = 4


def require_retained_edge(pilot: FitRecord) -> None:
    """Raise `InputError` if the fit ``pilot`` has no edge."""
    if not len(pilot.graph.edges):
        raise InputError(
            "the pilot kept no edge after pruning, so there is no tree to plan for; fit a pilot "
            "with more rows",
            ErrorCode.INSUFFICIENT_DATA,
        )


def restore_inconclusive_edges(pilot: FitRecord) -> FitRecord:
    """Return the fit ``pilot``, restoring the pruned edges that its sample cannot rule out.

    A pruned edge counts as absent if its 95% confidence interval lies below half the strength of
    the weakest retained edge. Otherwise it may be a true edge, which the study must also recover.
    Raise `InputError` if the pilot retained no edge, or if an edge must be restored but the pruned
    strengths were not saved or the model cannot be simulated.
    """
    if pilot.model is None or not pilot.pruned_edges:
        return pilot
    tree = pilot.graph
    model = pilot.model.base_model
    require_retained_edge(pilot)
    pruned_edges = np.array([tree.get_node_indices(edge) for edge in pilot.pruned_edges])
    pruned_strengths = np.array(pilot.pruned_strength, float)
    row_count = int(tree.edge_attributes["n"].min())
    inconclusive_mask = _get_inconclusive_mask(
        tree, model, pruned_edges, pruned_strengths, row_count
    )
    if not inconclusive_mask.any():
        return pilot
    if np.isnan(pruned_strengths).any():
        raise InputError(
            f"the pilot kept {len(tree.edges)} of {len(tree.edges) + len(pruned_edges)} edges, and "
            "the saved tree lacks the strengths of the pruned ones; learn and save it again",
            ErrorCode.INSUFFICIENT_DATA,
        )
    if not isinstance(model, IsingModel | GaussianModel | MixedModel):
        raise InputError(CANNOT_SIMULATE_MESSAGE, ErrorCode.UNSUPPORTED_OPERATION)
    restored_edges = pruned_edges[inconclusive_mask]
    restored_strengths = (
        pruned_strengths[inconclusive_mask] * row_count / (row_count + _SMOOTHING_ROW_COUNT)
    )
    restored_tree = Graph.from_edges(
        tree.nodes,
        np.vstack([tree.edges, restored_edges]),
        strength=np.append(tree.edge_attributes["strength"], restored_strengths),
    )
    restored_model = model.append_edges(restored_edges, restored_strengths)
    return replace(pilot, graph=restored_tree, model=restored_model)


def _get_inconclusive_mask(
    tree: Graph,
    model: TreeModel,
    pruned_edges: IndexArray,
    pruned_strengths: FloatArray,
    row_count: int,
) -> BoolArray:
    """Return a mask of the ``pruned_edges`` that may be true edges.

    An edge is inconclusive if its strength is nonzero, and the upper confidence limit of its
    magnitude exceeds half the smallest magnitude in ``tree``.

    The standard errors are those under independence, for ``row_count`` rows and the noise of
    ``model``. An entry of ``pruned_strengths`` is NaN if it was not saved.
    """
    attenuations = model.channel.compute_attenuation(model.noise_rates)[pruned_edges].prod(axis=1)
    standard_errors = (row_count * attenuations) ** -0.5
    # A strength that was not saved is at most the critical value of pruning.
    critical_values = -ndtri(compute_per_pair_alpha(len(tree.nodes)) / 2) * standard_errors
    magnitudes = np.where(np.isnan(pruned_strengths), critical_values, abs(pruned_strengths))
    upper_bounds = magnitudes + ndtri(_UPPER_BOUND_QUANTILE) * standard_errors
    min_retained_strength = abs(tree.edge_attributes["strength"]).min()
    negligible_strength = _NEGLIGIBLE_STRENGTH_FRACTION * min_retained_strength
    return np.asarray((upper_bounds > negligible_strength) & (pruned_strengths != 0))
