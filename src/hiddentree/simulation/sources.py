"""Building a model or a source of trials from a user's edge list or fitted tree."""

from collections.abc import Hashable
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice, require_count
from hiddentree.fit_record import FitRecord
from hiddentree.graph import Graph
from hiddentree.models.base import CANNOT_SIMULATE_MESSAGE, TreeModel
from hiddentree.models.discrete import CategoricalModel, IsingModel
from hiddentree.models.gaussian import GaussianModel
from hiddentree.models.mixed import MixedModel
from hiddentree.noise.specification import parse_noise_options
from hiddentree.option_types import EpsilonSetting, NoiseSetting
from hiddentree.simulation.categorical import CategoricalSource, build_potts_model
from hiddentree.simulation.draws import SeededTrialSource
from hiddentree.simulation.families import SOURCE_CLASS_BY_FAMILY
from hiddentree.simulation.mixed import MixedSource
from hiddentree.simulation.pilots import restore_inconclusive_edges
from hiddentree.simulation.shapes import CorrelationEdges, build_tree_from_edges


@runtime_checkable
class FittedTree(Protocol):
    """The attributes of a result that a simulation reads."""

    fit_record: FitRecord

    @property
    def hidden(self) -> list[Hashable]:
        """The names of the hidden nodes."""


class SimulationDesign(NamedTuple):
    """The model family and the noise of a simulation, as the options of `hiddentree.simulate`.

    ``model`` is the family, ``noise`` the noise rates or confusion matrices, ``epsilon`` the
    privacy parameter, and ``levels`` the number of categories. A field that is None takes its value
    from a fitted tree, or else the default.
    """

    model: str | None = None
    noise: NoiseSetting = None
    epsilon: EpsilonSetting = None
    levels: int | None = None

    def build_balanced_model(self, tree: Graph) -> TreeModel:
        """Return this design's model with the edge correlations of ``tree``.

        Before noise, each node is uniform on its categories, or standard normal. Raise `InputError`
        for an unknown family, or for ``levels`` with a Gaussian model.
        """
        family = self.model or "ising"
        require_choice("model", family, SOURCE_CLASS_BY_FAMILY)
        if family != "ising" and self.levels is not None:
            raise InputError(
                f"levels applies to discrete trees, and cannot be combined with model={family!r}",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        if family == "ising" and (category_count := self._infer_category_count()) != 2:
            return self.apply_noise(build_potts_model(tree, category_count), tree)
        model_class = IsingModel if family == "ising" else GaussianModel
        noiseless_model = model_class.from_correlations(
            tree.edges, tree.edge_attributes["strength"], np.zeros(len(tree.nodes))
        )
        return self.apply_noise(noiseless_model, tree)

    def apply_noise(self, model: TreeModel, tree: Graph) -> TreeModel:
        """Return ``model`` with this design's noise instead, on the observed nodes of ``tree``.

        If ``noise`` and ``epsilon`` are both None, ``model`` is returned unchanged.
        """
        if self.noise is None and self.epsilon is None:
            return model
        column_names = tree.nodes[: tree.observed_count]
        column_categories = model.node_categories[: tree.observed_count]
        noise = parse_noise_options(
            self.noise, self.epsilon, column_names, column_categories, model.base_model.channel
        )
        node_noise_rates = np.pad(noise.noise_rates, (0, len(tree.hidden_nodes)))
        return model.replace_noise(noise._replace(noise_rates=node_noise_rates))

    def _infer_category_count(self) -> int:
        """Return ``levels``, or else the dimension of the first matrix in ``noise``, or else 2."""
        if self.levels is not None:
            return self.levels
        noise_settings = self.noise.values() if isinstance(self.noise, dict) else [self.noise]
        for setting in noise_settings:
            if isinstance(setting, list | tuple) or np.ndim(setting) == 2:
                return max(len(setting), 2)
        return 2


def create_trial_source(
    edges: CorrelationEdges | FittedTree,
    design: SimulationDesign,
    seed: int,
    is_pilot: bool = False,
) -> SeededTrialSource | MixedSource:
    """Return the source of trials for ``edges``, an edge list or a result, under ``design``.

    If ``is_pilot``, a result's true tree includes the pruned edges that its sample cannot rule out.
    Raise `InputError` for a result that is directed or has hidden nodes.
    """
    if not isinstance(edges, FittedTree):
        tree = build_tree_from_edges(edges)
        return create_source_from_model(tree, design.build_balanced_model(tree), seed)
    fit_record = get_fit_without_hidden_nodes(edges, design)
    if is_pilot:
        fit_record = restore_inconclusive_edges(fit_record)
    model = fit_record.get_model().base_model
    return _create_source_from_fit(fit_record.graph, model, design, seed)


def get_fit_without_hidden_nodes(fit: FittedTree, design: SimulationDesign) -> FitRecord:
    """Return the record of ``fit``, which must be an undirected tree with no hidden node.

    Raise `InputError` otherwise, or if ``design`` sets ``levels``.
    """
    if fit.fit_record.model is None or fit.hidden:
        raise InputError(
            "plans and error curves need an undirected tree with no hidden node",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    fit.fit_record.require_tree_model("a sample size plan or an error curve")
    if design.levels is not None:
        raise InputError(
            f"levels={design.levels!r} cannot be combined with a fitted tree, which has its own "
            "categories; omit levels, or give only the tree's edges",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return fit.fit_record


def _create_source_from_fit(
    tree: Graph, model: TreeModel, design: SimulationDesign, seed: int
) -> SeededTrialSource | MixedSource:
    """Return the source of a fitted ``tree`` and ``model``, with the overrides in ``design``.

    A mixed model that is a Gaussian copula is simulated as Gaussian, unless ``design`` requests
    "ising". Raise `InputError` if ``tree`` has no edge, or the model cannot be simulated.
    """
    require_count("the number of edges", len(tree.edges), 1)
    if isinstance(model, MixedModel) and model.is_gaussian and design.model != "ising":
        # Normal scores lose almost no efficiency, and Gaussian trials are much faster.
        design = design._replace(model="gaussian")
        model = GaussianModel.from_correlations(
            tree.edges, tree.edge_attributes["strength"], model.noise_rates
        )
    if design.model not in (None, model.family):
        if model.strength_unit:
            raise InputError(CANNOT_SIMULATE_MESSAGE, ErrorCode.UNSUPPORTED_OPERATION)
        _validate_edge_correlations(tree)
        return create_source_from_model(tree, design.build_balanced_model(tree), seed)
    model = design.apply_noise(model, tree)
    if model.strength_unit and not model.noise_rates.any():
        raise InputError(CANNOT_SIMULATE_MESSAGE, ErrorCode.UNSUPPORTED_OPERATION)
    if model.family not in SOURCE_CLASS_BY_FAMILY:
        return create_source_from_model(tree, model, seed)
    _validate_edge_correlations(tree)
    return SOURCE_CLASS_BY_FAMILY[model.family].from_fitted_model(tree, model, seed)


def _validate_edge_correlations(tree: Graph) -> None:
    """Raise `InputError` unless `build_tree_from_edges` accepts the edge table of ``tree``.

    In particular, each strength must be a correlation other than 0 and ±1.
    """
    build_tree_from_edges(tree.to_edge_table())


def create_source_from_model(
    tree: Graph, model: TreeModel, seed: int
) -> SeededTrialSource | MixedSource:
    """Return the source of trials of ``model``, whose true tree is ``tree``.

    A model whose family is in `SOURCE_CLASS_BY_FAMILY` must have uniform or standard normal
    marginal distributions.
    """
    if isinstance(model, MixedModel):
        return MixedSource(tree, model, seed)
    if isinstance(model, CategoricalModel):
        return CategoricalSource(tree, model, seed)
    return SOURCE_CLASS_BY_FAMILY[model.family](tree, model.column_noise, seed)
