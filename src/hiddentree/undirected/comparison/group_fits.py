"""What a comparison needs from the fits of its groups, whichever their model."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

from hiddentree.diagnostics import Note
from hiddentree.errors import InputError
from hiddentree.graph import FloatArray, IndexArray
from hiddentree.noise.channels import ColumnNoise
from hiddentree.options import FitOptions
from hiddentree.resampling.permutation import RowScores
from hiddentree.result import Result
from hiddentree.statistics.dataset import EncodedDataset
from hiddentree.statistics.mixed.dataset import MixedDataset
from hiddentree.statistics.sampling_design import SamplingDesign


class GroupFits(NamedTuple):
    """The fits of all groups, and the statistics by which they are compared.

    Attributes
    ----------
    names
        The sorted names of the compared columns.
    results
        The result of each group.
    design, group_designs
        The sampling design of all rows together, and that of each group.
    edges, strengths, scales
        The edges of any group, their strengths of shape (groups, edges), and each edge's scale.
    column_pairs
        The two columns of each statistic, the smaller index first.
    iter_scores
        Yields the statistics in that order, given their `RowScores.sum_weights` and each row's
        sampling weight.
    test_description
        The sentences that say what the statistics measure.
    notes
        Any further notes.
    """

    names: list[Hashable]
    results: list[Result]
    design: SamplingDesign
    group_designs: list[SamplingDesign]
    edges: IndexArray
    strengths: FloatArray
    scales: list[str]
    column_pairs: IndexArray
    iter_scores: Callable[[FloatArray, FloatArray], Iterator[RowScores]]
    test_description: str
    notes: list[Note]


@contextmanager
def prefix_group_errors(label: Hashable) -> Iterator[None]:
    """Give an `InputError` the ``label`` of its group as a prefix."""
    try:
        yield
    except InputError as error:
        raise InputError(f"in the group {label!r}: {error}", error.code) from None


def fix_column_kinds(
    options: FitOptions, dataset: EncodedDataset, noise: ColumnNoise
) -> FitOptions:
    """Return ``options`` that give each group the family, kinds and orders of ``dataset``.

    Any confusion matrix is replaced by that in ``noise``, which follows those orders.
    """
    if not isinstance(dataset, MixedDataset):
        return options
    kinds: dict[Hashable, Any] = {}
    for name, encoding in zip(dataset.sorted_names, dataset.column_encodings, strict=True):
        has_order = encoding.kind in ("binary", "ordinal") and len(encoding.categories) > 1
        kinds[name] = encoding.categories if has_order else encoding.kind
    options = replace(options, model="mixed", kinds=kinds)
    if not noise.confusion_matrices:
        return options
    noise_by_name = {
        name: noise.confusion_matrices.get(j, float(noise.noise_rates[j]))
        for j, name in enumerate(dataset.sorted_names)
    }
    return replace(options, noise=noise_by_name, epsilon=None)
