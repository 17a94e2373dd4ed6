"""Conversion of a `TreeModel` to conditional probability tables, where its family allows it."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.models.base import TreeModel
from hiddentree.models.discrete import DiscreteModel
from hiddentree.models.marginals import MarginalDistribution


@runtime_checkable
class _DiscretizableModel(Protocol):
    """A model whose columns are discrete, or can be binned."""

    def discretize_columns(self) -> tuple[Sequence[MarginalDistribution], DiscreteModel]:
        """Return each column's marginal distribution, and the discrete model of the states."""

    def to_discrete_model(self) -> DiscreteModel:
        """Return the model as probability tables; raise `InputError` if a node is continuous."""


def discretize_columns(model: TreeModel) -> tuple[Sequence[MarginalDistribution], DiscreteModel]:
    """Return the marginal distributions of ``model``'s columns, and the model of their states.

    Raise `InputError` if the family of ``model`` cannot be discretized.
    """
    if not isinstance(model, _DiscretizableModel):
        raise InputError(
            f"states cannot be combined with model={model.family!r}; omit model",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return model.discretize_columns()


def to_discrete_model(model: TreeModel) -> DiscreteModel:
    """Return ``model`` as the probability tables of a BIF file; raise if a node is continuous."""
    if not isinstance(model, _DiscretizableModel):
        raise InputError(
            f"BIF holds only discrete models, and this one is {model.family.capitalize()}",
            ErrorCode.UNSUPPORTED_OPERATION,
        )
    return model.to_discrete_model()
