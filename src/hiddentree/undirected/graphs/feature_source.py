"""Reading a table for a graphical model, and the choice of each column's features."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from hiddentree.data.chunks import Chunk
from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, make_index_lookup, require_count
from hiddentree.graph import BoolArray, FloatArray, IndexArray, reduce_paths
from hiddentree.learners.spanning import span
from hiddentree.noise.channels import ColumnNoise
from hiddentree.options import FitOptions
from hiddentree.statistics.base import PairwiseStatistics
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.families import encode_table
from hiddentree.statistics.features.encoding import (
    encode_continuous_covariate,
    encode_latent_column,
    encode_observed_column,
    encode_raw_column,
)
from hiddentree.statistics.features.rescoring import rescore_given_covariates
from hiddentree.statistics.features.table import EncodedColumn, FeatureTable, PairCorrelations
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.mixed.pairwise import MixedStatistics
from hiddentree.statistics.mixed.table_tests import get_nonmonotone_mask
from hiddentree.undirected.constant_sum_notes import QuasiRandomRowSample
from hiddentree.undirected.noise_estimation import resolve_user_noise
from hiddentree.undirected.reading import read_and_encode_table

MAX_FEATURE_COUNT = 4000  # The fit holds about a dozen square matrices of this order: 1.5 GB.
MAX_GAUSSIAN_VALUE_COUNT = 100_000_000  # With model="gaussian" the rows are held in memory.
_KIND_BY_MODEL = {"gaussian": "continuous", "categorical": "nominal", "ising": "binary"}
_CONTINUOUS_FEATURE_COUNT = 4  # A score and three polynomials: the resolution of five bins.
# An ordinal variable gets a contrast for each category, up to these limits for itself and for all
# of them, which bound the time.
_MAX_ORDINAL_FEATURE_COUNT = 10
_MAX_TOTAL_ORDINAL_FEATURE_COUNT = 1000
_MIN_NONMONOTONE_STRENGTH = 0.3  # A medium effect (Cohen 1988).
# The degrees of freedom that covariates must leave. Fisher's z needs 3. The fraction is empirical:
# groups of two rows leave a half, and an identifier with a few repeated values much less.
_MIN_RESIDUAL_ROW_COUNT = 3
_MIN_RESIDUAL_ROW_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class FeatureSource:
    """An encoded table, from which features are built. Its columns are variables, then covariates.

    Attributes
    ----------
    dataset, statistics
        The table with its discrete columns' noise, and its pairwise statistics.
    dataset_indices
        The index in ``dataset`` of each column.
    covariate_count
        The number of covariates.
    noise_rates
        The noise of each continuous column, by its index in ``dataset``.
    model_name
        The option ``model``.
    raw_columns
        With ``model="gaussian"``, each continuous column, by its index in ``dataset``.
    constant_sum_rows
        The rows in which to search for columns that sum to a constant.
    """

    dataset: EncodedDataset
    statistics: PairwiseStatistics
    dataset_indices: IndexArray
    covariate_count: int
    noise_rates: FloatArray
    model_name: str
    raw_columns: dict[int, EncodedColumn]
    constant_sum_rows: QuasiRandomRowSample

    @classmethod
    def from_table(
        cls, table: PreprocessedTable, options: FitOptions, weight_factors: FloatArray | None = None
    ) -> Self:
        """Read ``table``. ``weight_factors``, one for each row, multiply the rows' weights."""
        is_gaussian = options.model == "gaussian"
        encoded_table = read_and_encode_table(
            table,
            options,
            lambda chunks: _encode_columns(chunks, options),
            MAX_GAUSSIAN_VALUE_COUNT if is_gaussian else 0,
            weight_factors,
        )
        dataset = encoded_table.dataset
        names = dataset.sorted_names
        covariate_indices = sorted(_find_covariates(names, options))
        variable_indices = np.delete(np.arange(len(names)), covariate_indices)
        dataset_indices = np.append(variable_indices, covariate_indices).astype(np.int64)
        noise = resolve_user_noise(dataset, options, covariate_indices)
        dataset, noise_rates = dataset.apply_noise_correction(noise)
        assert noise_rates is not None
        raw_columns = {}
        if is_gaussian:
            label = "the number of values, with model='gaussian' and a graph, factors or given,"
            require_count(label, dataset.row_count * len(names), 0, MAX_GAUSSIAN_VALUE_COUNT)
            values = encoded_table.row_subsample.to_floats()
            weights = None if dataset.weights is None else dataset.weights.values
            raw_columns = {
                index: encode_raw_column(values[input_index], weights, noise_rates[index])
                for index, input_index in enumerate(dataset.column_order.tolist())
                if index not in covariate_indices or _get_kind(dataset, index) == "continuous"
            }
        return cls(
            dataset=dataset,
            statistics=dataset.compute_pairwise_statistics(),
            dataset_indices=dataset_indices,
            covariate_count=len(covariate_indices),
            noise_rates=noise_rates,
            model_name=options.model,
            raw_columns=raw_columns,
            constant_sum_rows=encoded_table.constant_sum_rows,
        )

    @cached_property
    def variable_indices(self) -> IndexArray:
        """The index in ``dataset`` of each variable."""
        return self.dataset_indices[: len(self.dataset_indices) - self.covariate_count]

    @cached_property
    def names(self) -> list[Hashable]:
        """The names of the variables, sorted."""
        return [self.dataset.sorted_names[index] for index in self.variable_indices]

    @cached_property
    def covariate_names(self) -> list[Hashable]:
        """The names of the covariates, sorted."""
        covariate_indices = self.dataset_indices[len(self.variable_indices) :]
        return [self.dataset.sorted_names[index] for index in covariate_indices]

    @property
    def noise(self) -> ColumnNoise:
        """The noise of every column."""
        noise = self.dataset.noise
        all_noise = noise._replace(noise_rates=noise.noise_rates + self.noise_rates)
        return all_noise.select_columns(self.dataset_indices)

    @property
    def family(self) -> str:
        """The model family that a tree of the variables would have."""
        if self.model_name != "auto":
            return self.model_name
        return "ising" if set(self.variable_kinds) == {"binary"} else "mixed"

    @cached_property
    def variable_kinds(self) -> list[str]:
        """The kind of each variable."""
        return [_get_kind(self.dataset, index) for index in self.variable_indices]

    @cached_property
    def _nonmonotone_mask(self) -> BoolArray:
        """The mask of the ordered columns of ``dataset`` with a direct non-monotone dependence.

        That is an edge of the Chow-Liu tree, or a strong pair that the tree's path does not
        explain. Others are mostly due to a mixture of groups, or to a style of responding.
        """
        statistics = self.statistics
        assert isinstance(statistics, MixedStatistics)
        ordered_mask = ~statistics.marginal_moments.nominal_mask
        pair_mask = ~statistics.signed_pair_mask & np.outer(ordered_mask, ordered_mask)
        if pair_mask.any():
            magnitudes = abs(statistics.correlation)
            edges = span(magnitudes)
            implied = reduce_paths(len(magnitudes), edges, magnitudes[*edges.T], np.multiply)
            direct_mask = get_nonmonotone_mask(statistics.information, implied)
            direct_mask &= magnitudes > _MIN_NONMONOTONE_STRENGTH
            direct_mask[*edges.T] = direct_mask[*edges.T[::-1]] = True
            pair_mask &= direct_mask
        return np.asarray(pair_mask.any(axis=1))

    @property
    def has_discrete_scale(self) -> bool:
        """Whether some variable is discrete and ordered, and so may be latent or observed."""
        return not self.raw_columns and not {"binary", "ordinal"}.isdisjoint(self.variable_kinds)

    def build_features(self, is_latent: bool) -> FeatureTable:
        """Return the features of all columns; raise `InputError` past `MAX_FEATURE_COUNT`.

        If ``is_latent``, a discrete ordered variable is a thresholded normal one, unless it has a
        non-monotone dependence. Otherwise it is represented by contrasts of its categories.
        """
        variable_count = len(self.variable_indices)
        columns = [
            self.raw_columns.get(index)
            or self._encode_column(index, is_latent, is_covariate=position >= variable_count)
            for position, index in enumerate(self.dataset_indices.tolist())
        ]
        require_count(
            "the number of columns, counting each category of a nominal one, for a graph, factors "
            "or given,",
            sum(column.features.feature_count for column in columns),
            0,
            MAX_FEATURE_COUNT,
        )
        if self.covariate_count:
            self._require_residual_rows(columns[variable_count:])
        if self.covariate_count and not self.raw_columns:
            columns[:variable_count] = rescore_given_covariates(
                columns[:variable_count], columns[variable_count:], self.dataset.design
            )
        marginal_moments = None
        if isinstance(self.statistics, MixedStatistics):
            marginal_moments = self.statistics.marginal_moments.select_columns(self.dataset_indices)
        return FeatureTable(
            columns,
            self.covariate_count,
            self.dataset.design,
            self.dataset_indices,
            marginal_moments,
        )

    def _require_residual_rows(self, covariates: list[EncodedColumn]) -> None:
        """Raise `InputError` if ``covariates`` leave hardly any degrees of freedom."""
        feature_counts = [column.features.feature_count for column in covariates]
        row_count = round(self.dataset.effective_sample_size)
        residual_count = max(row_count - 1 - sum(feature_counts), 0)
        if residual_count < max(_MIN_RESIDUAL_ROW_COUNT, _MIN_RESIDUAL_ROW_FRACTION * row_count):
            name = self.covariate_names[int(np.argmax(feature_counts))]
            raise InputError(
                f"given leaves {residual_count:,} degrees of freedom in {row_count:,} effective "
                f"rows, too few to test an edge; {name!r} takes {max(feature_counts):,}. Omit it "
                "from given, or merge its categories",
                ErrorCode.INSUFFICIENT_DATA,
            )

    def get_pair_correlations(self, features: FeatureTable) -> PairCorrelations | None:
        """Return the correlations of ``features`` if ``statistics`` has them, and otherwise None.

        It does if each column's one feature is a multiple of the score that it correlated.
        """
        statistics = self.statistics
        if self.covariate_count or self.dataset.noise.noise_rates.any():
            return None
        if not isinstance(statistics, MixedStatistics):
            return statistics.correlation, statistics.row_counts
        if all(
            column.is_ordered and len(column.scales) == 1 for column in features.encoded_columns
        ):
            return statistics.score_correlation, statistics.row_counts
        return None

    def _encode_column(self, index: int, is_latent: bool, is_covariate: bool) -> EncodedColumn:
        """Return the features of the column of ``dataset`` at ``index``; see `build_features`."""
        dataset = self.dataset
        assert isinstance(dataset, MixedDataset) and isinstance(self.statistics, MixedStatistics)
        encoding = dataset.column_encodings[index]
        attenuation = float(self.statistics.marginal_moments.hermite_coefficients[index, 0])
        is_expanded = is_covariate or self._nonmonotone_mask[index]
        if encoding.kind == "continuous":
            noise_rate = self.noise_rates[index]
            feature_count = _CONTINUOUS_FEATURE_COUNT if is_expanded and not noise_rate else 1
            if is_covariate:
                return encode_continuous_covariate(dataset, index, noise_rate, feature_count)
            return encode_latent_column(dataset, index, attenuation or 1, noise_rate, feature_count)
        if encoding.kind == "nominal" or is_covariate:
            return encode_observed_column(dataset, index, max_feature_count=None)
        if is_latent and attenuation > 0 and not is_expanded:
            return encode_latent_column(dataset, index, attenuation, noise_rate=0, feature_count=1)
        feature_count = _MAX_TOTAL_ORDINAL_FEATURE_COUNT // len(self.variable_indices)
        return encode_observed_column(
            dataset, index, int(np.clip(feature_count, 1, _MAX_ORDINAL_FEATURE_COUNT))
        )


def _get_kind(dataset: EncodedDataset, index: int) -> str:
    """Return the kind of the column at ``index`` of ``dataset``, which is mixed or Gaussian."""
    if isinstance(dataset, MixedDataset):
        return dataset.column_encodings[index].kind
    return "continuous"


def _find_covariates(names: list[Hashable], options: FitOptions) -> set[int]:
    """Return the indices in ``names`` of the option ``given``, which must leave two variables."""
    if not options.given:
        return set()
    indices = set(map(make_index_lookup(names, "column in given"), options.given))
    if len(names) - len(indices) < 2:
        raise InputError(
            f"given must leave at least two columns, but leaves {len(names) - len(indices)}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    return indices


def _encode_columns(chunks: Iterable[Chunk], options: FitOptions) -> EncodedDataset:
    """Encode ``chunks`` for the mixed family, or for the Gaussian one if all are its variables.

    The option ``model`` sets the kind of every variable, but not that of a covariate.
    """
    if options.model == "gaussian" and not options.given:
        return encode_table(
            chunks, "gaussian", False, options.kinds, max_column_count=MAX_FEATURE_COUNT
        )
    kinds = dict(options.kinds or {})
    if kind := _KIND_BY_MODEL.get(options.model):
        names = next(iter(chunks)).column_names
        variable_indices = set(range(len(names))) - _find_covariates(names, options)
        get_index = make_index_lookup(names, "column in kinds")
        if any(get_index(name) in variable_indices and kinds[name] != kind for name in kinds):
            raise InputError(
                f"kinds cannot be combined with model={options.model!r}, which treats all columns "
                "but the covariates as one kind; omit kinds",
                ErrorCode.CONFLICTING_OPTIONS,
            )
        kinds |= {names[index]: kind for index in variable_indices}
    return encode_table(chunks, "mixed", True, kinds, max_column_count=MAX_FEATURE_COUNT)
