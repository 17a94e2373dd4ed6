"""The dataset class of each model family, and the choice of a family from a table's values."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from contextlib import suppress
from itertools import chain, islice

from hiddentree.data.chunks import MAX_COLUMN_COUNT, Chunk
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, TooFewColumnsError, make_index_lookup, require_count
from hiddentree.statistics.categorical_dataset import CategoricalDataset
from hiddentree.statistics.categories import CategoryLimit
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.gaussian import GaussianDataset
from hiddentree.statistics.ising import IsingDataset
from hiddentree.statistics.mixed.column_kinds import UserKind
from hiddentree.statistics.mixed.dataset import MixedDataset

DATASET_CLASS_BY_FAMILY: dict[str, type[EncodedDataset]] = {
    "ising": IsingDataset,
    "gaussian": GaussianDataset,
    "categorical": CategoricalDataset,
    "mixed": MixedDataset,
}

# A few values of one column rule out most tables that are not binary, before any are packed.
_BINARY_SCREEN_ROW_COUNT = 16
_MAX_BINARY_CODE_COUNT = 3  # Two categories, and the code of a missing label.


class _NotBinaryError(Exception):
    """A column has more than two categories."""


_BINARY_CATEGORY_LIMIT = CategoryLimit(2, lambda *_: _NotBinaryError())


def encode_table(
    chunks: Iterable[Chunk],
    model: str,
    is_resamplable: bool,
    kinds: Mapping[Hashable, UserKind] | None = None,
    category_columns: Collection[Hashable] = (),
    max_column_count: int = MAX_COLUMN_COUNT,
) -> EncodedDataset:
    """Encode a table for the family ``model``.

    Raise InputError unless it has two effective rows or more, and 2 to ``max_column_count``
    columns.

    Parameters
    ----------
    chunks
        The table. It is iterated more than once for the mixed model.
    model
        A key of `DATASET_CLASS_BY_FAMILY`, or "auto", which is "ising" if every column is binary
        and otherwise "mixed".
    is_resamplable
        Whether the dataset must support resampling.
    kinds
        The user's kind or category order for some columns, by name.
    category_columns
        The columns of a categorical type. The categorical model accepts any numbers in them, and in
        the columns that ``kinds`` calls nominal.
    """
    remaining_chunks = iter(chunks)
    leading_chunks = list(islice(remaining_chunks, 2))
    column_names = leading_chunks[0].column_names
    single_pass_chunks = chain(leading_chunks, remaining_chunks)
    # A table of one chunk is not read again.
    multi_pass_chunks = chunks if len(leading_chunks) > 1 else leading_chunks
    require_count("the number of columns", len(column_names), 0, max_column_count)
    if len(column_names) < 2:
        raise TooFewColumnsError(
            f"a tree needs at least two columns, got {len(column_names)}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    kind_by_index = _index_user_kinds(kinds or {}, column_names, model)
    dataset: EncodedDataset | None = None
    if model not in ("auto", "mixed"):
        dataset_class = DATASET_CLASS_BY_FAMILY[model]
        dataset = dataset_class.from_chunks(column_names, single_pass_chunks, is_resamplable)
        if isinstance(dataset, CategoricalDataset):
            nominal_names = (column_names[j] for j in kind_by_index)
            dataset.reject_measurement_columns({*category_columns, *nominal_names})
    elif model == "auto" and _is_possibly_binary(leading_chunks[0], kind_by_index):
        user_orders = {j: kind for j, kind in kind_by_index.items() if kind != "binary"}
        with suppress(_NotBinaryError):
            dataset = IsingDataset.pack_chunks(
                column_names, single_pass_chunks, _BINARY_CATEGORY_LIMIT, user_orders
            )
    if dataset is None:
        dataset = MixedDataset.from_chunks_and_kinds(column_names, multi_pass_chunks, kind_by_index)
    if dataset.effective_sample_size < 2:
        raise InputError(
            f"a tree needs at least two rows, got {dataset.effective_sample_size:g}",
            ErrorCode.INSUFFICIENT_DATA,
        )
    return dataset


def _index_user_kinds(
    kinds: Mapping[Hashable, UserKind], column_names: list[Hashable], model: str
) -> dict[int, UserKind]:
    """Key the user's ``kinds`` by column index; raise InputError if ``model`` rejects ``kinds``."""
    if not kinds:
        return {}
    get_column_index = make_index_lookup(column_names, "column in kinds")
    kind_by_index = {get_column_index(name): kind for name, kind in kinds.items()}
    is_all_nominal = all(kind == "nominal" for kind in kind_by_index.values())
    if model not in ("auto", "mixed") and not (model == "categorical" and is_all_nominal):
        raise InputError(
            f"kinds cannot be combined with model={model!r}, which treats all columns as one "
            "kind; omit kinds",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    return kind_by_index


def _is_possibly_binary(chunk: Chunk, kind_by_index: Mapping[int, UserKind]) -> bool:
    """Return False if a quick screen shows a non-binary column, and otherwise True.

    The screen checks the user's kinds in ``kind_by_index``, and the first
    `_BINARY_SCREEN_ROW_COUNT` values of one column of ``chunk``.
    """
    leading_values = chunk.blocks[-1].values[:_BINARY_SCREEN_ROW_COUNT, 0].tolist()
    distinct_count = len({value for value in leading_values if value == value})
    has_binary_kinds = all(kind == "binary" or len(kind) <= 2 for kind in kind_by_index.values())
    return has_binary_kinds and distinct_count <= _MAX_BINARY_CODE_COUNT
