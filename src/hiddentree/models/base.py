"""The interface that every family of distributions on a forest implements."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.models.categories import ColumnValues
from hiddentree.noise.channels import SYMMETRIC_CHANNEL, ColumnNoise, NoiseChannel
lazy from hiddentree.data.chunks import Chunk

# Observations of shape (node_count, row_count), in the encoding that the model's family defines.
EncodedValues = NDArray[Any]

# Sum-product keeps two messages per state and row. A batch has this many values: 32 MB of float64.
_MAX_BATCH_STATE_COUNT = 1 << 22
_MIN_BATCH_ROW_COUNT = 256  # Smaller batches would save memory, but spend their time in Python.

CANNOT_SIMULATE_MESSAGE = (
    "sample size plans and error curves require a tree of the default model or of "
    "model='gaussian'; model='categorical' without noise is not supported"
)


@dataclass(frozen=True, eq=False)
class TreeModel(ABC):
    """A distribution on a forest, whose nodes are observed through the family's noise channel.

    A node's clean value is its value before the noise. The parameter ``values`` of a method is
    `EncodedValues`, as `encode_chunk` returns them, and a row is one row of the user's table.

    Attributes
    ----------
    family : str
        The family's name in the option ``model`` and in saved trees.
    channel : NoiseChannel
        The channel that defines the meaning of ``noise_rates``.
    strength_unit : str or None
        The unit of the edges' strengths; None if they are correlations.
    requires_forest : bool
        Whether ``edges`` must have no cycle.
    edges : ndarray of shape (edge_count, 2)
        The node indices of each edge.
    noise_rates, confusion_matrices
        As in `hiddentree.noise.channels.ColumnNoise`.
    """

    family: ClassVar[str]
    channel: ClassVar[NoiseChannel] = SYMMETRIC_CHANNEL
    strength_unit: ClassVar[str | None] = None
    requires_forest: ClassVar[bool] = True
    edges: IndexArray
    noise_rates: FloatArray
    confusion_matrices: Mapping[int, FloatArray] = field(default_factory=dict, kw_only=True)

    @property
    def column_noise(self) -> ColumnNoise:
        """The noise rates and confusion matrices of all nodes."""
        return ColumnNoise(self.noise_rates, self.confusion_matrices)

    @property
    def base_model(self) -> TreeModel:
        """The model without the hidden nodes of the option ``states``; by default this model."""
        return self

    @property
    def factor_names(self) -> list[str]:
        """The names of the hidden factors; by default there are none."""
        return []

    @property
    @abstractmethod
    def node_kinds(self) -> list[str]:
        """Each node's kind: binary, ordinal, continuous or nominal."""

    @property
    def node_categories(self) -> Sequence[Sequence[Any] | None]:
        """Each node's categories in order, or None for a continuous node; by default all None."""
        return [None] * len(self.noise_rates)

    @property
    def total_state_count(self) -> int:
        """The number of belief entries that sum-product stores per row, for sizing batches."""
        return 2 * len(self.noise_rates)  # A mean and a variance per node.

    @property
    def batch_size(self) -> int:
        """The number of rows for which any operation stays within a fixed amount of memory."""
        return max(_MIN_BATCH_ROW_COUNT, _MAX_BATCH_STATE_COUNT // (2 * self.total_state_count))

    def choose_batch_size(self, values: EncodedValues, nodes: Sequence[int]) -> int:
        """Return the batch size for the posteriors of ``nodes``, given rows of ``values``.

        That for all nodes also suits the log-likelihood. The default is `batch_size`.
        """
        return self.batch_size

    @abstractmethod
    def encode_chunk(
        self, chunk: Chunk, nodes: list[int], node_names: Sequence[Hashable]
    ) -> EncodedValues:
        """Encode ``chunk``, whose columns are ``nodes``, as indices into ``node_names``.

        The values of every other node are encoded as missing.
        """

    @abstractmethod
    def decode_values(self, node: int, values: NDArray[Any]) -> ColumnValues:
        """Convert the encoded ``values`` of one ``node`` to the values of its column."""

    @abstractmethod
    def compute_expected_values(
        self, values: EncodedValues, nodes: list[int]
    ) -> list[ColumnValues]:
        """Return the posterior mean of each of ``nodes``, in the units of its column.

        For a node whose categories cannot be averaged, return the predicted category instead.
        """

    def predict_values(self, values: EncodedValues, nodes: list[int]) -> list[ColumnValues]:
        """Predict the clean value of each of ``nodes``, as a value that its column can hold.

        The default is `compute_expected_values` of ``values``.
        """
        return self.compute_expected_values(values, nodes)

    def compute_hidden_scores(self, values: EncodedValues, nodes: list[int]) -> list[ColumnValues]:
        """Return the posterior mean of each of the hidden ``nodes``, given ``values``.

        The default is `compute_expected_values`.
        """
        return self.compute_expected_values(values, nodes)

    @abstractmethod
    def compute_covariance(self, nodes: list[int]) -> FloatArray:
        """Return the covariance matrix of ``nodes`` as observed, noise included.

        A non-numeric category counts as its index.
        """

    def predict_probabilities(
        self, values: EncodedValues, node: int
    ) -> tuple[list[Any], FloatArray]:
        """Raise `InputError`, the default for a continuous ``node``.

        For a discrete ``node``, overrides return its categories and its posterior given ``values``,
        of shape (categories, rows).
        """
        raise InputError(
            "a continuous column has no category probabilities: use predict",
            ErrorCode.UNSUPPORTED_OPERATION,
        )

    @abstractmethod
    def draw_samples(
        self, row_count: int, rng: np.random.Generator, evidence: EncodedValues | None = None
    ) -> EncodedValues:
        """Draw ``row_count`` rows of encoded values, noise included.

        ``evidence`` conditions the draws on its non-missing values. Its shape is (node_count, 1) if
        all draws share it, and otherwise (node_count, ``row_count``). Where it has a value, the
        result is unspecified.
        """

    @abstractmethod
    def compute_log_likelihood(self, values: EncodedValues) -> FloatArray:
        """Return each row's log-probability or log-density, marginalizing missing ``values``."""

    @classmethod
    @abstractmethod
    def from_dict(cls, saved: dict[str, Any], edges: IndexArray, noise_rates: FloatArray) -> Self:
        """Build the model from ``saved``, the result of `to_dict`; raise ValueError if invalid."""

    def to_dict(self) -> dict[str, Any]:
        """Return the entry ``model`` of a saved tree. The edges are saved with the graph."""
        saved = {"family": self.family, "noise": self.noise_rates, **self._serialize_parameters()}
        if self.confusion_matrices:
            saved["matrices"] = list(self.confusion_matrices.items())
        return saved

    def _serialize_parameters(self) -> dict[str, Any]:
        """Return the family's parameters under their keys in a saved tree; by default none."""
        return {}

    def get_category_labels(self, node_names: Sequence[Hashable]) -> dict[str, set[str]]:
        """Return the label set of each node with non-numeric categories, keyed by ``node_names``.

        The default is empty, for a family without categories.
        """
        return {}

    def replace_noise(self, noise: ColumnNoise) -> Self:
        """Return a model with the same clean distribution, observed through ``noise``."""
        return replace(
            self, noise_rates=noise.noise_rates, confusion_matrices=noise.confusion_matrices
        )
