"""The partition of a table's rows by a column's values, and the test that two columns form a key.

A *collision* is a pair of rows that agree in both a column and the time. If the two are
independent, the number of collisions is approximately Poisson, with mean A B / C(n, 2), where A and
B count the pairs of rows that agree in each. The identifier of a panel has none.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from hiddentree.data.inference import numerals
from hiddentree.data.inference.vocabulary import format_as_token
from hiddentree.data.row_codes import to_hashable
from hiddentree.graph import IndexArray
from hiddentree.options import ReadOptions

# An independent column has no collision with probability exp(-10) = 5e-5, or less.
MIN_EXPECTED_COLLISION_COUNT = 10
# Of the expected collisions. It allows for a few rows that were entered twice. Empirical.
_MAX_COLLISION_PROPORTION = 0.05


def factorize_labels(column: pd.Series, options: ReadOptions) -> tuple[IndexArray, pd.Index]:
    """Return each row's index into the distinct values of ``column``, or -1, and those values.

    A missing value has the index -1, as have the codes in ``options.missing``. Unless all values
    are numbers and there are no such codes, they are compared, and returned, as normalized text.
    Letter case is retained, since generated identifiers can differ only in it.
    """
    codes, labels = pd.factorize(to_hashable(column))
    if column.dtype.kind in "biufMm" and not options.missing:
        return codes, labels
    normalized_labels = _normalize_texts([format_as_token(label) for label in labels.tolist()])
    missing_keys = numerals.MISSING_TOKENS
    if missing_codes := [code.removeprefix(f"{column.name}=") for code in options.missing]:
        code_keys = numerals.compute_match_keys(_normalize_texts(missing_codes))
        missing_keys = missing_keys | set(code_keys.to_pylist())
    label_keys = numerals.compute_match_keys(normalized_labels)
    is_missing = numerals.get_membership_mask(label_keys, missing_keys)
    texts = normalized_labels.to_numpy(zero_copy_only=False)
    is_missing[is_missing] = [text not in options.genuine for text in texts[is_missing]]
    texts[is_missing] = None
    text_codes, texts = pd.factorize(texts)
    return np.append(text_codes, -1)[codes], pd.Index(texts, dtype=object)


def _normalize_texts(texts: list[str]) -> pa.Array:
    """Return ``texts`` with normalized Unicode and whitespace."""
    return numerals.normalize_text(pa.array(texts, pa.string()))


@dataclass
class Partition:
    """The rows grouped by the column ``name``: the result of `factorize_labels`."""

    name: Hashable
    codes: IndexArray
    labels: pd.Index

    @cached_property
    def sizes(self) -> IndexArray:
        """The number of rows with each label."""
        return np.bincount(self.codes[self.codes >= 0], minlength=len(self.labels))

    @cached_property
    def numbers(self) -> pd.Index | None:
        """The labels as numbers, or None if any is text."""
        numbers = pd.to_numeric(self.labels, errors="coerce")
        return None if numbers.hasnans else numbers.astype(float)

    @property
    def has_repeats(self) -> bool:
        """Whether the labels have at least two rows each, on average."""
        return bool(self.sizes.sum() >= 2 * len(self.sizes))

    @property
    def design_effect(self) -> float:
        """The factor by which the variance of a mean grows if it is constant for each label."""
        return 1 + int(self.sizes @ (self.sizes - 1)) / len(self.codes)

    def is_nested_in(self, other: Partition) -> bool:
        """Return whether the rows that share a label also share one of ``other``."""
        is_observed = self.codes >= 0
        other_codes = other.codes[is_observed]
        code_by_label = np.empty(len(self.labels), np.int64)
        code_by_label[self.codes[is_observed]] = other_codes
        is_constant = np.array_equal(code_by_label[self.codes[is_observed]], other_codes)
        return is_constant and bool((other_codes >= 0).all())


def compute_key_evidence(
    codes: IndexArray,
    time_codes: IndexArray,
    min_expected_count: float = MIN_EXPECTED_COLLISION_COUNT,
) -> float:
    """Return the expected number of collisions if ``codes`` and ``time_codes`` form a key, or 0.

    Rows in which either is -1 are ignored, but must be the minority. With fewer than
    ``min_expected_count`` expected collisions, their absence is no evidence.

    >>> subjects, times = np.divmod(np.arange(50), 5)
    >>> round(compute_key_evidence(subjects, times)), compute_key_evidence(subjects // 2, times)
    (18, 0.0)
    """
    is_observed = (codes >= 0) & (time_codes >= 0)
    row_count = int(is_observed.sum())
    if row_count < max(2, len(codes) / 2):
        return 0.0
    codes = codes[is_observed].astype(np.int64)
    time_codes = time_codes[is_observed]
    expected_count = _count_pairs(codes) * _count_pairs(time_codes) / math.comb(row_count, 2)
    if expected_count < min_expected_count:
        return 0.0
    _, pair_sizes = np.unique(codes * (time_codes.max() + 1) + time_codes, return_counts=True)
    collision_count = pair_sizes @ (pair_sizes - 1) // 2
    return expected_count if collision_count <= _MAX_COLLISION_PROPORTION * expected_count else 0.0


def _count_pairs(codes: IndexArray) -> int:
    """Return the number of pairs of equal ``codes``, which are not negative."""
    counts = np.bincount(codes)
    return int(counts @ (counts - 1)) // 2
