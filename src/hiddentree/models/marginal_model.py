"""The base class of models that predict columns of any kinds from their posteriors."""

from abc import abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, NumericArray
from hiddentree.models.base import TreeModel
from hiddentree.models.categories import (
    ColumnValues,
    collect_category_labels,
    decode_categories,
    encode_categories,
    has_numeric_categories,
)
from hiddentree.models.distinct_rows import DistinctRows
from hiddentree.models.marginals import MarginalDistribution
lazy from hiddentree.data.chunks import Chunk


class MarginalModel(TreeModel):
    """A model with a `MarginalDistribution` per column.

    The encoded value of a continuous node is its value, and that of a discrete node is the index of
    its category. A missing value is NaN.
    """

    marginals: Sequence[MarginalDistribution]

    @abstractmethod
    def compute_posteriors(self, values: FloatArray, nodes: list[int]) -> dict[int, DistinctRows]:
        """Return the posterior of the clean value of each of ``nodes``, given ``values``.

        That of a discrete node has the shape (rows, categories). That of a continuous node is in
        the form that `compute_posterior_mean` takes.
        """

    @abstractmethod
    def compute_posterior_mean(
        self, values: FloatArray, node: int, posterior: DistinctRows
    ) -> FloatArray:
        """Return the mean of the clean value of ``node`` under ``posterior``, for each row."""

    @property
    def node_kinds(self) -> list[str]:
        return [marginal.kind for marginal in self.marginals]

    @property
    def node_categories(self) -> list[Sequence[Any] | None]:
        return [
            None if marginal.is_continuous else marginal.categories for marginal in self.marginals
        ]

    def get_category_labels(self, node_names: Sequence[Hashable]) -> dict[str, set[str]]:
        return collect_category_labels(
            node_names, [marginal.categories for marginal in self.marginals]
        )

    def encode_chunk(
        self, chunk: Chunk, nodes: list[int], node_names: Sequence[Hashable]
    ) -> FloatArray:
        """Encode ``chunk`` as in `TreeModel.encode_chunk`.

        A numeric ordinal value is rounded to the nearest category. Any other unknown category is
        encoded as missing, with a warning. Raise `InputError` if a continuous column holds labels.
        """
        values = np.empty((len(node_names), len(chunk)))
        values[list(set(range(len(node_names))).difference(nodes))] = np.nan
        for column_index, column, labels in chunk.iter_columns():
            node = nodes[column_index]
            marginal = self.marginals[node]
            is_numeric_scale = marginal.kind == "ordinal" and has_numeric_categories(
                marginal.categories
            )
            if is_numeric_scale and labels is None:
                values[node] = _encode_nearest_categories(column, np.array(marginal.categories))
            elif not marginal.is_continuous:
                codes = encode_categories(column, labels, marginal.categories, node_names[node])
                values[node] = codes
                values[node, codes < 0] = np.nan
            elif labels is None:
                values[node] = column
            elif len(labels) == 1:  # That label stands for a missing value.
                values[node] = np.nan
            else:
                raise InputError(
                    f"column {node_names[node]!r} holds {labels[0]!r}, but is continuous in the "
                    "fitted tree and requires numbers",
                    ErrorCode.INVALID_DATA,
                )
        return values

    def decode_values(self, node: int, values: NDArray[Any]) -> ColumnValues:
        marginal = self.marginals[node]
        if marginal.is_continuous:
            return values.astype(np.int64) if marginal.is_integer else values
        return decode_categories(marginal.categories, values.astype(np.int16))

    def compute_expected_values(self, values: FloatArray, nodes: list[int]) -> list[ColumnValues]:
        """Return the posterior mean of each of ``nodes``, given ``values``.

        For an ordinal node return the posterior median instead, and for a nominal node the mode.
        """
        return [
            self.compute_posterior_mean(values, node, posterior)
            if self.marginals[node].kind in ("continuous", "binary")
            else self._predict_category(node, posterior)
            for node, posterior in self.compute_posteriors(values, nodes).items()
        ]

    def predict_values(self, values: FloatArray, nodes: list[int]) -> list[ColumnValues]:
        predictions = []
        for node, posterior in self.compute_posteriors(values, nodes).items():
            if self.marginals[node].is_continuous:
                mean = self.compute_posterior_mean(values, node, posterior)
                predictions.append(np.rint(mean) if self.marginals[node].is_integer else mean)
            else:
                predictions.append(self._predict_category(node, posterior))
        return predictions

    def predict_probabilities(self, values: FloatArray, node: int) -> tuple[list[Any], FloatArray]:
        """Return the categories of ``node`` and its posterior, of shape (categories, rows).

        Raise `InputError` if ``node`` is continuous.
        """
        if self.marginals[node].is_continuous:
            return super().predict_probabilities(values, node)
        posterior = self.compute_posteriors(values, [node])[node]
        return list(self.marginals[node].categories), posterior.expand_rows().T

    def _predict_category(self, node: int, posterior: DistinctRows) -> ColumnValues:
        """Return the median of ``posterior`` for an ordinal ``node``, and otherwise its mode."""
        if self.marginals[node].kind == "ordinal":
            codes = (posterior.table.cumsum(axis=1) >= 0.5).argmax(axis=1)
        else:
            codes = posterior.table.argmax(axis=1)
        return self.decode_values(node, codes.take(posterior.indices))


def _encode_nearest_categories(values: NumericArray, categories: NumericArray) -> FloatArray:
    """Return the index of the nearest of ``categories`` to each of ``values``; NaN remains NaN."""
    order = categories.argsort()
    ranks = np.zeros(len(values), np.uint8)
    values = values.astype(np.float64, copy=False)
    for midpoint in (categories[order[1:]] + categories[order[:-1]]) / 2:  # Faster than a search.
        ranks += (values > midpoint).view(np.uint8)
    codes = order.astype(np.float64).take(ranks)
    codes[np.isnan(values)] = np.nan
    return codes
