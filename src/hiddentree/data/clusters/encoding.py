"""The codes that replace the labels of clusters, so that no later stage can disclose one."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hiddentree.data.clusters.partitions import factorize_labels
from hiddentree.data.inference.column_names import (
    CLUSTER_LEVEL,
    TRIAL_COLUMN,
    normalize_column_name,
)
from hiddentree.data.inference.vocabulary import format_as_token
from hiddentree.graph import IndexArray
from hiddentree.options import ReadOptions


class ClusterEncoder:
    """An encoder of the labels in consecutive chunks as integers from 0.

    A row whose label is missing, under ``options``, gets a code of its own.

    Attributes
    ----------
    row_count
        The number of rows so far.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._code_by_label: dict[str, int] = {}
        self._missing_count = 0
        self.row_count = 0

    @property
    def label_count(self) -> int:
        """The number of distinct labels that are not missing."""
        return len(self._code_by_label)

    @property
    def code_count(self) -> int:
        """The number of distinct codes."""
        return self.label_count + self._missing_count

    def encode_labels(self, column: pd.Series) -> pd.Series:
        """Return the code of each row of ``column``, under the same index."""
        label_indices, labels = factorize_labels(column, self._options)
        # As text, since a column may be parsed as numbers in one chunk and as text in another.
        label_codes = [
            self._code_by_label.setdefault(format_as_token(label), self.code_count)
            for label in labels.tolist()
        ]
        codes = np.array([*label_codes, 0], np.int64)[label_indices]
        missing_rows = np.flatnonzero(label_indices < 0)
        codes[missing_rows] = self.code_count + np.arange(len(missing_rows))
        self._missing_count += len(missing_rows)
        self.row_count += len(column)
        return pd.Series(codes, column.index, name=column.name)


@dataclass(frozen=True)
class Panel:
    """The subjects of a table in time order, whose index level ``CLUSTER_LEVEL`` numbers them.

    Attributes
    ----------
    labels
        Each subject's value in its column, whose name this has.
    cluster_codes
        Each subject's cluster, or None if the subjects are too few to be clusters.
    time_names
        The columns that were found to order each subject's rows, if any.
    """

    labels: pd.Index
    cluster_codes: IndexArray | None
    time_names: tuple[Hashable, ...]

    @property
    def is_trials(self) -> bool:
        """Whether the subjects are trials, which have an index level of their own."""
        return normalize_column_name(self.labels.name) == TRIAL_COLUMN

    def get_cluster_codes(self, index: pd.Index) -> IndexArray | None:
        """Return the cluster of each row of ``index``, or None if there are no clusters."""
        if self.cluster_codes is None:
            return None
        return self.cluster_codes[index.get_level_values(CLUSTER_LEVEL)]

    def restore_labels(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Return ``frame`` indexed by the subjects' labels instead of their codes."""
        levels = [frame.index.get_level_values(k) for k in range(frame.index.nlevels)]
        if self.is_trials and TRIAL_COLUMN in frame.index.names:
            del levels[0]
        else:
            levels[0] = self.labels[levels[0]]
        return frame.set_axis(pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else levels[0])
