"""The classes of models, from the simplest, and the options that fit each."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from hiddentree.options import FitOptions


class ModelClass(NamedTuple):
    """A ``structure``, "tree" or "graph", with ``factor_count`` factors or else hidden nodes."""

    structure: str = "tree"
    factor_count: int = 0
    is_latent: bool = False

    @property
    def name(self) -> str:
        """The row of `hiddentree.compare_models`: "tree", "latent tree", "factors" or "graph"."""
        if self.factor_count:
            return "factors"
        return "latent tree" if self.is_latent else self.structure

    @property
    def description(self) -> str:
        """A noun phrase for a note, such as "a graph with 2 factors"."""
        if not self.factor_count:
            return f"a {self.name}"
        noun = "factor" if self.factor_count == 1 else "factors"
        return f"a {self.structure} with {self.factor_count} {noun}"

    @property
    def option_values(self) -> dict[str, Any]:
        """The options that select this class. All others have their defaults, or do not matter."""
        if self.is_latent:
            return {"method": "latent"}
        if not self.factor_count:
            return {"structure": self.structure}
        if self.structure == "tree":
            return {"factor_count": self.factor_count}
        return {"structure": self.structure, "factor_count": self.factor_count}

    def apply_to_options(self, options: FitOptions) -> FitOptions:
        """Return ``options``, with the structure, factors and any method of this class."""
        return replace(
            options,
            structure=self.structure,
            factor_count=self.factor_count,
            method="latent" if self.is_latent else options.method,
        )


TREE = ModelClass()
LATENT_TREE = ModelClass(is_latent=True)
GRAPH = ModelClass("graph")


def format_options(option_values: Mapping[str, Any]) -> str:
    """Format ``option_values`` as keyword arguments.

    >>> format_options(ModelClass("graph", 2).option_values)
    "structure='graph', factor_count=2"
    """
    return ", ".join(f"{name}={value!r}" for name, value in option_values.items())
