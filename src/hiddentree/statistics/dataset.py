"""The base class of encoded tables, from which pairwise statistics and parameters are computed.

Columns are sorted by name, so that no later step, tie-breaking included, depends on their order in
the input.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
lazy import pandas as pd

from hiddentree.data.chunks import Chunk, get_natural_sort_key
from hiddentree.diagnostics import ErrorCode, Note
from hiddentree.errors import InputError
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.models.base import CANNOT_SIMULATE_MESSAGE, TreeModel
from hiddentree.noise.channels import ColumnNoise, NoiseChannel
from hiddentree.noise.specification import ColumnCategories
from hiddentree.statistics.base import PairwiseStatistics, ResidualMatrices
from hiddentree.statistics.sampling_design import SamplingDesign
from hiddentree.statistics.weights import RowWeights


def argsort_column_names(column_names: list[Hashable]) -> list[int]:
    """Return the indices that sort ``column_names``, which may be of several types."""
    is_comparable = set(map(type, column_names)) in ({int}, {str})
    keys: list[Any] = (
        column_names if is_comparable else list(map(get_natural_sort_key, column_names))
    )
    return sorted(range(len(column_names)), key=keys.__getitem__)


class EncodedDataset[Statistics: PairwiseStatistics, Model: TreeModel](ABC):
    """A table in the representation from which one model family computes its statistics.

    Attributes
    ----------
    column_names
        The names in the order of the input.
    sorted_names
        The names in sorted order, which all statistics, edges and models are indexed by.
    column_order
        The index in ``column_names`` of each of ``sorted_names``.
    noise
        The channels that the dataset deconvolves itself; see `apply_noise_correction`.
    weights
        The row weights, or None if the rows have neither weights nor counts.
    """

    channel: ClassVar[NoiseChannel]
    weights: RowWeights | None = None

    def __init__(self, column_names: list[Hashable]) -> None:
        order = argsort_column_names(column_names)
        self.column_names = column_names
        self.sorted_names = [column_names[j] for j in order]
        self.column_order = np.array(order)
        self.row_count = 0
        self.noise = ColumnNoise(np.zeros(len(order)))

    @cached_property
    def design(self) -> SamplingDesign:
        """The sampling design. Until `infer_sampling_design` supplies one, rows are independent."""
        return SamplingDesign(self.row_count, self.weights)

    @property
    def effective_sample_size(self) -> float:
        """The row count or, if the rows are weighted, Kish's effective sample size."""
        return self.row_count if self.weights is None else self.weights.effective_sample_size

    @classmethod
    @abstractmethod
    def from_chunks(
        cls, column_names: list[Hashable], chunks: Iterable[Chunk], is_resamplable: bool
    ) -> Self:
        """Encode all ``chunks``. The dataset must support resampling if ``is_resamplable``."""

    @abstractmethod
    def compute_pairwise_statistics(
        self, row_multiplicities: NumericArray | None = None
    ) -> Statistics:
        """Compute the statistics of all rows, or of ``row_multiplicities`` copies of each row.

        ``row_multiplicities`` is a mask, unless the rows have counts.
        """

    @abstractmethod
    def compute_residuals(
        self, pairs: Statistics, model: Model, strengths: FloatArray, noise_rates: FloatArray
    ) -> ResidualMatrices:
        """Return the goodness-of-fit residuals of ``pairs`` under ``model`` and its ``strengths``.

        ``noise_rates`` has an entry for each observed column.
        """

    @abstractmethod
    def find_constant_columns(self, pairs: Statistics) -> list[int]:
        """Return the indices of the columns that have fewer than two distinct values."""

    @abstractmethod
    def estimate_parameters(
        self,
        pairs: Statistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> tuple[Model, FloatArray]:
        """Return the noise-corrected model of the tree ``edges``, and each edge's strength.

        ``noise_rates`` has an entry for every node, hidden nodes included. ``latent_strengths`` are
        the strengths that a latent tree learner estimated, and are None for any other tree.
        """

    def estimate_edge_strengths(
        self,
        pairs: Statistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> FloatArray:
        """Return the strengths of `estimate_parameters`, without the model."""
        return self.estimate_parameters(pairs, edges, noise_rates, latent_strengths)[1]

    def compute_edge_attributes(
        self, pairs: Statistics, edges: IndexArray, strengths: FloatArray
    ) -> dict[str, NumericArray]:
        """Return this family's extra attributes of ``edges``, by name. The default is none."""
        return {}

    def recode_design_rows(
        self, values: FloatArray, row_indices: IndexArray
    ) -> tuple[FloatArray, BoolArray]:
        """Return the rows at ``row_indices`` in the order of categories that the tests use.

        ``values`` holds those rows, with each label replaced by its rank in natural sort order. The
        second result is the mask of the nominal columns. By default, ``values`` are returned, and
        no column is nominal.
        """
        return values, np.zeros(len(self.sorted_names), bool)

    @property
    def is_retainable(self) -> bool:
        """Whether a result may keep the dataset: it is small, and has no view of its input."""
        return False

    def describe_columns(self) -> list[Note]:
        """Return notes on the columns' assumed kinds and category orders. The default is none."""
        return []

    def count_edge_tables(self, pairs: Statistics, edges: IndexArray) -> list[FloatArray]:
        """Return the contingency table of each of ``edges``, for testing the specified noise.

        The default is an empty list, for a family that corrects for noise in the tree search.
        """
        return []

    def describe_dependence(self, pairs: Statistics) -> list[Note]:
        """Return notes on dependence in ``pairs`` that no edge represents. The default is none."""
        return []

    @property
    def noise_matrix_categories(self) -> ColumnCategories:
        """Each column's categories in the row order of its confusion matrix.

        A continuous column has None, which is the default for every column.
        """
        return [None] * len(self.sorted_names)

    def apply_noise_correction(self, noise: ColumnNoise | None) -> tuple[Self, FloatArray | None]:
        """Split the correction for ``noise`` between the dataset and the tree search.

        Return a dataset that deconvolves its part, and the noise rates for the search. This dataset
        is not modified. None denotes noise that is to be estimated. By default, the dataset
        deconvolves nothing.
        """
        return self, None if noise is None else noise.noise_rates

    def _copy_with_noise(self, noise: ColumnNoise) -> Self:
        """Return a shallow copy, which shares the encoded rows, with the channels ``noise``."""
        dataset = copy.copy(self)
        dataset.noise = noise
        return dataset

    def standardize_rows(self, frame: pd.DataFrame) -> NumericArray:
        """Raise InputError. A family that supports simulation from rows overrides this method.

        An override returns ``frame`` in the coding to which a simulation adds noise. ``frame`` must
        have no missing values, and its columns in the order of ``sorted_names``.
        """
        raise InputError(CANNOT_SIMULATE_MESSAGE, ErrorCode.UNSUPPORTED_OPERATION)
