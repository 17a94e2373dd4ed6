"""The dataset of the mixed family, whose columns may be binary, ordinal, nominal or continuous."""

from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
lazy import pandas as pd

from hiddentree.data.chunks import Chunk
from hiddentree.diagnostics import ErrorCode, Note, NoteCode
from hiddentree.errors import InputError, format_names, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray, NumericArray
from hiddentree.memoization import DeferredSequence
from hiddentree.models.marginals import MarginalDistribution
from hiddentree.models.mixed import MixedModel
from hiddentree.models.pooling import choose_bin_count
from hiddentree.noise.channels import CANNOT_ESTIMATE_NOISE_MESSAGE, ColumnNoise
from hiddentree.noise.specification import ColumnCategories
from hiddentree.statistics.base import ResidualMatrices
from hiddentree.statistics.categorical_dataset import MAX_TOTAL_CATEGORY_COUNT, CategoricalDataset
from hiddentree.statistics.dataset import EncodedDataset, argsort_column_names
from hiddentree.statistics.gaussian import disattenuate_correlations
from hiddentree.statistics.label_order import MAX_LISTED_COLUMN_COUNT
from hiddentree.statistics.mixed.category_order import (
    describe_inferred_orders,
    infer_category_orders,
)
from hiddentree.statistics.mixed.code_matrix import CodeMappings, CodeMatrix
from hiddentree.statistics.mixed.column_kinds import (
    UserKind,
    describe_column_kinds,
    infer_column_encodings,
)
from hiddentree.statistics.mixed.columns import MISSING_CODE, ColumnEncoding, encode_chunk
from hiddentree.statistics.mixed.contingency_tables import compute_table_summaries
from hiddentree.statistics.mixed.marginal_moments import (
    MarginalMoments,
    compute_code_scores,
    compute_marginal_moments,
)
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.statistics.mixed.parameters import estimate_edge_joint
from hiddentree.statistics.mixed.residuals import compute_latent_residuals, compute_state_residuals
from hiddentree.statistics.mixed.value_recorder import MAX_RETAINED_VALUE_COUNT, ValueRecorder
from hiddentree.statistics.mixed.volatility import detect_shared_volatility
from hiddentree.statistics.weights import RowWeights

MAX_VALUE_COUNT = 4_000_000_000  # Their codes take 4 GB.
_DESIGN_COPY_COUNT = 5  # A `RowDependence` holds values, ranks, scores and two sets of innovations.


class MixedDataset(EncodedDataset[MixedStatistics, MixedModel]):
    """A table of columns of any kinds, stored as one byte for each value.

    ``column_encodings`` and the columns of ``code_matrix`` are in the order of ``sorted_names``.
    """

    channel = MixedModel.channel
    value_recorder: ValueRecorder | None = None  # Set if the dataset was encoded from chunks.

    def __init__(
        self,
        column_names: list[Hashable],
        column_encodings: list[ColumnEncoding],
        code_matrix: CodeMatrix,
    ) -> None:
        super().__init__(column_names)
        self.column_encodings = column_encodings
        self.code_matrix = code_matrix
        self.weights = code_matrix.weights
        self.row_count = code_matrix.codes.shape[1]
        self._original_categories = [
            None if encoding.kind == "continuous" else encoding.categories
            for encoding in column_encodings
        ]
        self._code_mappings = self._compute_code_mappings()
        self._inferred_orders = self._infer_label_orders()
        if self._inferred_orders:
            self._apply_inferred_orders()

    @classmethod
    def from_chunks(
        cls, column_names: list[Hashable], chunks: Iterable[Chunk], is_resamplable: bool
    ) -> Self:
        return cls.from_chunks_and_kinds(column_names, chunks, {})

    @classmethod
    def from_chunks_and_kinds(
        cls, column_names: list[Hashable], chunks: Iterable[Chunk], kinds: Mapping[int, UserKind]
    ) -> Self:
        """Encode ``chunks`` in two passes: for categories and quantiles, and then for codes.

        ``kinds`` has the user's kind for some indices of ``column_names``. Raise InputError if the
        table exceeds `MAX_VALUE_COUNT` values or `MAX_TOTAL_CATEGORY_COUNT` nominal categories.
        """
        encodings, row_count = infer_column_encodings(chunks, kinds)
        require_count("the number of values", row_count * len(column_names), 0, MAX_VALUE_COUNT)
        category_count = sum(
            encoding.code_count
            for encoding in encodings
            if encoding.kind == "nominal" or encoding.needs_order_inference
        )
        label = "the number of categories in all nominal columns"
        require_count(label, category_count, 0, MAX_TOTAL_CATEGORY_COUNT)
        column_order = argsort_column_names(column_names)
        codes = np.empty((len(column_names), row_count), np.uint8)
        chunk_weights = []
        start = 0
        recorder = ValueRecorder(chunks, encodings, row_count)
        for chunk in recorder:
            codes[:, start : start + len(chunk)] = encode_chunk(chunk, encodings)[column_order]
            start += len(chunk)
            chunk_weights.append((chunk.row_weights, chunk.row_multiplicities))
        code_matrix = CodeMatrix(codes, RowWeights.from_chunk_weights(chunk_weights))
        dataset = cls(column_names, [encodings[j] for j in column_order], code_matrix)
        if dataset._inferred_orders:  # The indices of those columns' labels have changed.
            final_encodings = [dataset.column_encodings[j] for j in np.argsort(column_order)]
            recorder = ValueRecorder(chunks, final_encodings, row_count)
            deque(recorder, maxlen=0)
        dataset.value_recorder = recorder
        return dataset

    def _compute_code_mappings(self) -> CodeMappings:
        """Compute each code's probability, state and bin; the sample size sets the state count."""
        state_count = choose_bin_count(self.effective_sample_size)
        return self.code_matrix.compute_mappings(self.column_encodings, state_count)

    def _infer_label_orders(self) -> dict[int, list[Any]]:
        """Return the category orders that are inferred from the data, by column index."""
        encodings = self.column_encodings
        indices = [j for j, encoding in enumerate(encodings) if encoding.needs_order_inference]
        if not indices:
            return {}
        # Only a column that the user calls ordinal can take its order from a column of any kind.
        if any(encodings[j].kind == "ordinal" for j in indices):
            indices = list(range(len(encodings)))
        tables = self._binned_dataset.compute_subset_statistics(np.array(indices), None)
        subset_orders = infer_category_orders([encodings[j] for j in indices], tables)
        return {indices[k]: order for k, order in subset_orders.items()}

    def _apply_inferred_orders(self) -> None:
        """Recode each column that has an inferred order as an ordinal column in that order."""
        for j, order in self._inferred_orders.items():
            new_codes = [order.index(label) for label in self.column_encodings[j].categories]
            self.code_matrix.recode_column(j, np.array(new_codes))
            self.column_encodings[j] = ColumnEncoding("ordinal", order)
        self._code_mappings = self._compute_code_mappings()
        del self._binned_dataset  # It was cached with the previous codes.

    def recode_design_rows(
        self, values: FloatArray, row_indices: IndexArray
    ) -> tuple[FloatArray, BoolArray]:
        codes = self.code_matrix.codes[:, row_indices].T
        kinds = np.array([encoding.kind for encoding in self.column_encodings])
        recoded_values = np.where(codes == MISSING_CODE, np.nan, codes)
        return np.where(kinds == "continuous", values, recoded_values), kinds == "nominal"

    @property
    def is_retainable(self) -> bool:
        copy_count = _DESIGN_COPY_COUNT if self.design.has_dependent_rows else 1
        return copy_count * self.code_matrix.codes.size <= MAX_RETAINED_VALUE_COUNT

    def describe_columns(self) -> list[Note]:
        return [
            *describe_column_kinds(self.sorted_names, self.column_encodings),
            *describe_inferred_orders(self.sorted_names, self._inferred_orders),
        ]

    @property
    def noise_matrix_categories(self) -> ColumnCategories:
        return self._original_categories

    def apply_noise_correction(self, noise: ColumnNoise | None) -> tuple[Self, FloatArray | None]:
        """Return a dataset that deconvolves the discrete columns, and the remaining noise rates.

        Those rates, of the continuous columns, are corrected for in the tree search. If ``noise``
        is None, return ``self`` and None, or raise InputError if a discrete column is not constant.
        """
        if noise is None:
            if any(len(categories or ()) > 1 for categories in self._original_categories):
                raise InputError(CANNOT_ESTIMATE_NOISE_MESSAGE, ErrorCode.UNSUPPORTED_OPERATION)
            return self, None
        confusion_matrices = {}
        for j, matrix in noise.confusion_matrices.items():  # An order may have been inferred.
            original_categories = self._original_categories[j] or []
            permutation = list(map(original_categories.index, self.column_encodings[j].categories))
            confusion_matrices[j] = matrix[np.ix_(permutation, permutation)]
        continuous_mask = [encoding.kind == "continuous" for encoding in self.column_encodings]
        discrete_rates = np.where(continuous_mask, 0.0, noise.noise_rates)
        dataset = self._copy_with_noise(ColumnNoise(discrete_rates, confusion_matrices))
        for cached_name in ("_marginal_moments", "_code_scores"):  # They depend on the noise.
            vars(dataset).pop(cached_name, None)
        return dataset, np.where(continuous_mask, noise.noise_rates, 0.0)

    @cached_property
    def _code_scores(self) -> list[FloatArray]:
        """The standardized normal score of each code of each column."""
        return compute_code_scores(self._code_mappings.probabilities, self.noise)

    @cached_property
    def _binned_dataset(self) -> CategoricalDataset:
        """The table of each value's bin, from which contingency tables are counted."""
        return self.code_matrix.build_binned_dataset(self._code_mappings.bins)

    @cached_property
    def _marginal_moments(self) -> MarginalMoments:
        """The moments of each column's scores, over all rows."""
        nominal_mask = np.array([encoding.kind == "nominal" for encoding in self.column_encodings])
        mappings = self._code_mappings
        return compute_marginal_moments(
            mappings.probabilities, self._code_scores, mappings.bins, nominal_mask, self.noise
        )

    def compute_pairwise_statistics(
        self, row_multiplicities: NumericArray | None = None
    ) -> MixedStatistics:
        correlate_scores = partial(
            self.code_matrix.correlate_scores, row_multiplicities=row_multiplicities
        )
        summary = correlate_scores(dict(enumerate(self._code_scores)))
        moments = self._marginal_moments
        tables = compute_table_summaries(
            self._binned_dataset, moments, self.design, row_multiplicities
        )
        volatility = detect_shared_volatility(
            np.flatnonzero(moments.near_normal_mask),
            summary.correlation,
            lambda indices: correlate_scores({j: self._code_scores[j] ** 2 for j in indices}),
        )
        return MixedStatistics(
            summary.row_counts, summary.correlation, moments, tables, volatility, row_multiplicities
        )

    def compute_scores(self, rows: IndexArray) -> FloatArray:
        """Return the normal scores of ``rows``, of shape (columns, rows); NaN where missing."""
        return self.code_matrix.decode_scores(self._code_scores, rows)

    def describe_dependence(self, pairs: MixedStatistics) -> list[Note]:
        """Return a note on the columns of ``pairs`` that share volatility, or [] if none do."""
        names = [self.sorted_names[j] for j in pairs.volatility.column_indices]
        if not names:
            return []
        text = (
            f"Shared volatility: {format_names(names, MAX_LISTED_COLUMN_COUNT)} tend to be extreme "
            "in the same rows. That dependence in scale gives no edge, and the tests allow for it."
        )
        return [Note(text, NoteCode.FIT_DESCRIPTION)]

    def get_code_properties(self, column_index: int) -> tuple[FloatArray, FloatArray, IndexArray]:
        """Return the score, the probability and the bin of each code of a column."""
        mappings = self._code_mappings
        scores = self._code_scores[column_index]
        return scores, mappings.probabilities[column_index], mappings.bins[column_index]

    def build_marginal(self, column_index: int) -> MarginalDistribution:
        """Return the distribution of a column as observed."""
        mappings = self._code_mappings
        return self.column_encodings[column_index].build_marginal(
            mappings.probabilities[column_index],
            mappings.states[column_index],
            is_lazy=self.code_matrix.codes.size <= MAX_RETAINED_VALUE_COUNT,
        )

    def find_constant_columns(self, pairs: MixedStatistics) -> list[int]:
        return [j for j, encoding in enumerate(self.column_encodings) if encoding.code_count < 2]

    def standardize_rows(self, frame: pd.DataFrame) -> FloatArray:
        """Return this dataset's first ``len(frame)`` rows of codes, as floats.

        The values of ``frame`` are not read. Codes preserve ranks and categories.
        """
        return self.code_matrix.codes[:, : len(frame)].T.astype(np.float64)

    def estimate_edge_strengths(
        self,
        pairs: MixedStatistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> FloatArray:
        if latent_strengths is not None:
            return latent_strengths
        return disattenuate_correlations(pairs, edges, noise_rates)

    def compute_edge_attributes(
        self, pairs: MixedStatistics, edges: IndexArray, strengths: FloatArray
    ) -> dict[str, NumericArray]:
        """Return the ``scale`` of each edge's strength, and its signed ``trend``."""
        unsigned_mask = ~pairs.get_signed_edge_mask(edges)
        scales = np.full(len(edges), "correlation", object)
        trends = strengths.copy()
        scales[unsigned_mask], trends[unsigned_mask] = pairs.classify_pairs(edges[unsigned_mask])
        return {"scale": scales, "trend": trends}

    def estimate_parameters(
        self,
        pairs: MixedStatistics,
        edges: IndexArray,
        noise_rates: FloatArray,
        latent_strengths: FloatArray | None,
    ) -> tuple[MixedModel, FloatArray]:
        strengths = self.estimate_edge_strengths(pairs, edges, noise_rates, latent_strengths)
        marginals = list(map(self.build_marginal, range(pairs.column_count)))
        max_strengths = np.zeros(len(noise_rates))
        np.maximum.at(max_strengths, edges, abs(strengths)[:, None])
        hidden_strengths = max_strengths[pairs.column_count :]
        marginals.extend(map(MarginalDistribution.from_max_correlation, hidden_strengths))
        discrete_rates = np.append(self.noise.noise_rates, np.zeros(len(hidden_strengths)))
        copula_model = MixedModel(
            edges,
            noise_rates + discrete_rates,
            marginals,
            strengths,
            [None] * len(edges),
            confusion_matrices=self.noise.confusion_matrices,
        )
        joint_tables = DeferredSequence(
            lambda: [
                self._estimate_joint_table(pairs, copula_model, edge_index, is_signed)
                for edge_index, is_signed in enumerate(pairs.get_signed_edge_mask(edges))
            ],
            self.is_retainable,
        )
        return replace(copula_model, joint_tables=joint_tables), strengths

    def _estimate_joint_table(
        self, pairs: MixedStatistics, model: MixedModel, edge_index: int, is_signed: bool
    ) -> FloatArray | None:
        """Return the joint table of an edge of ``model``, or None if it is a Gaussian copula.

        The edge is a copula if an endpoint is hidden, or if it ``is_signed`` and has either two
        continuous columns or a continuous column with noise.
        """
        u, v = model.edges[edge_index].tolist()
        if max(u, v) >= pairs.column_count:
            return None
        continuous_nodes = [node for node in (u, v) if model.marginals[node].is_continuous]
        if is_signed and (len(continuous_nodes) == 2 or model.noise_rates[continuous_nodes].any()):
            return None
        (counts,) = self.count_edge_tables(pairs, model.edges[[edge_index]])
        return estimate_edge_joint(model, edge_index, counts, is_signed)

    def count_edge_tables(self, pairs: MixedStatistics, edges: IndexArray) -> list[FloatArray]:
        code_states = self._code_mappings.states
        return [
            self.code_matrix.count_state_pairs(u, v, code_states, pairs.row_multiplicities)
            for u, v in edges.tolist()
        ]

    def compute_residuals(
        self,
        pairs: MixedStatistics,
        model: MixedModel,
        strengths: FloatArray,
        noise_rates: FloatArray,
    ) -> ResidualMatrices:
        """Return the residuals of `compute_state_residuals`.

        If every node is continuous and every pair is signed, return those of
        `compute_latent_residuals` instead.
        """
        latent_residuals = compute_latent_residuals(pairs, model.edges, strengths, noise_rates)
        is_all_continuous = all(marginal.is_continuous for marginal in model.marginals)
        if is_all_continuous and pairs.signed_pair_mask.all():
            return latent_residuals
        mappings = self._code_mappings
        state_bins = [
            bins[np.unique(states, return_index=True)[1]]
            for bins, states in zip(mappings.bins, mappings.states, strict=True)
        ]
        bin_scores = pairs.marginal_moments.bin_scores
        binned_scores = {j: bin_scores[j][bins] for j, bins in enumerate(mappings.bins)}
        summary = self.code_matrix.correlate_scores(binned_scores, pairs.row_multiplicities)
        count_tables = partial(
            self._binned_dataset.compute_subset_statistics,
            row_multiplicities=pairs.row_multiplicities,
        )
        return compute_state_residuals(
            pairs, model, state_bins, latent_residuals, summary.correlation, count_tables
        )
