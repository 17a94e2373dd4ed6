"""Detection of the column that says which subject, site or firm each row belongs to.

A column qualifies if its name and its values both mark it so, or if it forms a key with a time
column. The tests use only which rows share a value, so the order of the rows does not affect them.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiddentree.data.clusters.partitions import (
    MIN_EXPECTED_COLLISION_COUNT,
    Partition,
    compute_key_evidence,
    factorize_labels,
)
from hiddentree.data.inference.column_names import (
    TRIAL_COLUMN,
    has_row_key_name,
    matches_role,
    normalize_column_name,
)
from hiddentree.data.inference.subjects import get_min_subject_count, is_numeric_identifier
from hiddentree.data.row_codes import combine_codes, to_hashable
from hiddentree.data.time_index.dates import find_date_columns
from hiddentree.data.time_index.timeline import has_mostly_distinct_times
from hiddentree.graph import IndexArray, NumericArray
from hiddentree.options import ReadOptions

# Empirical. A column with fewer values is an ordinary factor, unless the user names it.
MIN_CLUSTER_COUNT = 5
# More than a seven-point scale has, for a column whose name does not mark it.
_MIN_UNNAMED_CLUSTER_COUNT = 8
# The number of distinct values that confirms a name that is not that of a person. Empirical.
_MIN_CLUSTER_COUNTS_BY_ROLE = {"unit": _MIN_UNNAMED_CLUSTER_COUNT, "group": 20, "area": 20}
# With 30 clusters, the two-sided 0.1% point of t is 11% above the normal one; with 15, 26%.
_MIN_COARSE_CLUSTER_COUNT = 30
# Below this design effect, as when a few forms are submitted twice, no interval widens by 2.5%.
_MIN_DESIGN_EFFECT = 1.05
# These bound the time and the memory of the search for a key whose name does not mark it.
_MAX_SCREENED_COLUMN_COUNT = 256
_SCREENED_ROW_COUNT = 1024
_MAX_KEY_CANDIDATE_COUNT = 16


class ClusterColumns(NamedTuple):
    """The columns that define the clusters of a table.

    Attributes
    ----------
    subject_name
        The column within whose values the rows form one series.
    cluster_name
        The column whose values are independent: ``subject_name``, or one in which that is nested.
    cluster_count
        The number of clusters, or None if the user named the column.
    crossed_names
        Other identifiers, which neither contain the clusters nor are nested in them.
    """

    subject_name: Hashable
    cluster_name: Hashable
    cluster_count: int | None = None
    crossed_names: tuple[Hashable, ...] = ()


class ClusterDetector:
    """A detector of the cluster column, updated with each undecoded frame of one pass.

    It retains the columns that may be times or identifiers. ``options`` define the missing values,
    and ``variable_names`` are the columns that the user has named for another purpose.
    """

    def __init__(self, options: ReadOptions, variable_names: Collection[str]) -> None:
        self._options = options
        self._variable_names = variable_names
        self._time_names: list[Hashable] = []
        self._candidate_names: list[Hashable] = []
        self._column_parts: dict[Hashable, list[pd.Series]] = defaultdict(list)
        self._parsed_times: pd.Series | None = None
        self._has_rows = False

    def add_frame(
        self, frame: pd.DataFrame, times: pd.Series | None, subject_names: Collection[Hashable]
    ) -> None:
        """Retain the times and the possible identifiers in ``frame``, the next rows.

        ``times`` are the parsed times of a table that is one frame, if it has any. The first frame
        determines the columns, which include ``subject_names``.
        """
        if not self._has_rows:
            self._has_rows = True
            self._parsed_times = times
            self._select_columns(frame, subject_names)
        for name in {*self._time_names, *self._candidate_names}:
            self._column_parts[name].append(frame[name].copy())

    def _select_columns(self, frame: pd.DataFrame, subject_names: Collection[Hashable]) -> None:
        """Choose the columns to retain, from the first ``frame``."""
        names = frame.columns.tolist()
        self._time_names = [name for name in names if _is_time_name(name)]
        self._candidate_names = [
            name
            for name in names
            if (name in subject_names or _get_min_label_count(name)) and self._is_eligible(name)
        ]
        head = frame.iloc[:_SCREENED_ROW_COUNT]
        head_times = [head[name] for name in self._time_names if not matches_role("age", name)]
        if self._parsed_times is not None:
            head_times.append(self._parsed_times.iloc[:_SCREENED_ROW_COUNT])
        if not head_times:
            return
        time_codes = combine_codes([pd.factorize(to_hashable(t))[0] + 1 for t in head_times])
        key_names = (
            name
            for name in _find_discrete_columns(head.iloc[:, :_MAX_SCREENED_COLUMN_COUNT])
            if name not in self._candidate_names
            and self._is_eligible(name)
            and _may_complete_key(head[name], time_codes)
        )
        key_frame = head[list(islice(key_names, _MAX_KEY_CANDIDATE_COUNT))]
        date_indices = find_date_columns(key_frame)
        self._candidate_names += [name for j, name in enumerate(key_frame) if j not in date_indices]
        if self._parsed_times is not None and self._parsed_times.dtype.kind == "M":
            dates = head_times[-1].dt
            fields = np.array([dates.month, dates.day, dates.hour, dates.minute, dates.second])
            self._candidate_names = [
                name for name in self._candidate_names if not _equals_any_field(head[name], fields)
            ]

    def _is_eligible(self, name: Hashable) -> bool:
        """Return whether the column ``name`` is named, and is no time, trial or known variable."""
        return not (
            _is_time_name(name)
            or str(name) in self._variable_names
            or normalize_column_name(name) in ("", TRIAL_COLUMN)
        )

    def _build_partition(self, name: Hashable) -> Partition:
        """Return the rows so far, grouped by the retained column ``name``."""
        column = pd.concat(self._column_parts[name])
        return Partition(name, *factorize_labels(column, self._options))

    def _build_time_partitions(self) -> list[Partition]:
        """Return the rows grouped by each time column, the parsed times and the columns combined.

        The last two partitions have the name None.
        """
        partitions = [self._build_partition(name) for name in self._time_names]
        components = [time.codes for time in partitions if not matches_role("age", time.name)]
        if self._parsed_times is not None:
            partitions.append(Partition(None, *pd.factorize(self._parsed_times)))
        if len(components) > 1:
            partitions.append(Partition(None, *pd.factorize(pd.Index(combine_codes(components)))))
        return partitions

    def find_key_times(self, subject_codes: IndexArray) -> list[Hashable]:
        """Return the time columns that form a key with ``subject_codes``, the clearest first.

        None stands for the parsed times, and for the combination of all time columns.
        """
        evidence = [
            (time.name, compute_key_evidence(subject_codes, time.codes))
            for time in self._build_time_partitions()
        ]
        evidence.sort(key=lambda item: (item[0] is None, matches_role("age", item[0]), -item[1]))
        return [name for name, expected_count in evidence if expected_count]

    def find_clusters(
        self, subject_names: Collection[Hashable], *, is_time_series: bool
    ) -> ClusterColumns | None:
        """Return the columns that define the clusters of the rows so far, if any do.

        ``subject_names`` are the text columns that identify subjects by their values alone. With
        ``is_time_series``, two subjects suffice, since no difference may span them.
        """
        if not self._candidate_names:
            return None
        times = self._build_time_partitions()
        is_one_series = any(map(_is_time_axis, times)) or (
            self._parsed_times is not None and has_mostly_distinct_times(self._parsed_times)
        )
        min_count = 2 if is_time_series else MIN_CLUSTER_COUNT
        keys = []
        others = []
        for identifier in map(self._build_partition, self._candidate_names):
            if len(identifier.labels) < min_count or identifier.design_effect < _MIN_DESIGN_EFFECT:
                continue
            has_subject_values = identifier.name in subject_names and identifier.has_repeats
            if _is_panel_key(identifier, times, is_time_series):
                keys.append(identifier)
            elif _is_confirmed_by_values(identifier) or (has_subject_values and not is_one_series):
                others.append(identifier)
        if not (keys or others):
            return None
        return _choose_cluster_columns(_choose_subjects(keys, others), keys + others)


def _choose_subjects(keys: list[Partition], others: list[Partition]) -> Partition:
    """Return the subjects, of the identifiers that form ``keys`` with a time, and the ``others``.

    An identifier is *named* if its name suggests clusters. A key comes first, unless it is unnamed
    and a named identifier does not contain it. Otherwise the finest named identifier is chosen, or
    else the coarsest unnamed one; but if its labels only number the rows within each group, as
    those of pupils may within a school, that group is.
    """

    def compute_rank(identifier: Partition) -> tuple[bool, int]:
        """Return a key that sorts first the named identifiers, and of those the finest."""
        label_count = len(identifier.labels)
        if _get_min_label_count(identifier.name):
            return False, -label_count
        return True, label_count  # With more values, it may be a slowly varying measurement.

    named_others = [other for other in others if _get_min_label_count(other.name)]
    for key in sorted(keys, key=compute_rank):
        if _get_min_label_count(key.name) or all(map(key.is_nested_in, named_others)):
            return key
    subjects = min(others, key=compute_rank)
    groups = (
        other
        for other in named_others
        if matches_role("group", other.name) and compute_key_evidence(subjects.codes, other.codes)
    )
    return next(groups, subjects)


def _choose_cluster_columns(subjects: Partition, identifiers: list[Partition]) -> ClusterColumns:
    """Return the clusters of ``subjects``, which is one of the ``identifiers``.

    They are those of the coarsest named identifier that contains the subjects, and that has at
    least ``_MIN_COARSE_CLUSTER_COUNT`` values; or else the subjects themselves.
    """
    others = [
        other
        for other in identifiers
        if other is not subjects and _get_min_label_count(other.name) and other.has_repeats
    ]
    containers = [
        other
        for other in others
        if len(other.labels) >= _MIN_COARSE_CLUSTER_COUNT and subjects.is_nested_in(other)
    ]
    clusters = min([subjects, *containers], key=lambda partition: len(partition.labels))
    crossed_names = tuple(
        other.name
        for other in others
        if not (other.is_nested_in(clusters) or clusters.is_nested_in(other))
    )
    cluster_count = len(clusters.labels) + int((clusters.codes < 0).sum())
    return ClusterColumns(subjects.name, clusters.name, cluster_count, crossed_names)


def _is_time_axis(time: Partition) -> bool:
    """Return whether ``time`` has one row for each of equally spaced numbers, as one series has."""
    if time.name is None or time.design_effect > 1 or time.numbers is None:
        return False
    return len(np.unique(np.diff(np.sort(time.numbers)))) == 1


def _is_time_name(name: Hashable) -> bool:
    """Return whether the column ``name`` may say when a subject was observed."""
    return isinstance(name, str) and matches_role("any_time", name)


def _get_min_label_count(name: Hashable) -> int:
    """Return how many distinct values confirm that the column ``name`` identifies clusters.

    The result is 0 if ``name`` does not suggest it.
    """
    if not has_row_key_name([name]):  # A quick screen, for a table of many columns.
        return 0
    role_counts = (
        count for role, count in _MIN_CLUSTER_COUNTS_BY_ROLE.items() if matches_role(role, name)
    )
    return get_min_subject_count(name) or next(role_counts, 0)


def _is_confirmed_by_values(identifier: Partition) -> bool:
    """Return whether the name of ``identifier`` suggests clusters, and its values agree.

    Text under the name of an area, such as "country", is a nominal variable. Only an identifier of
    subjects may have under two rows for each value.
    """
    min_count = _get_min_label_count(identifier.name)
    if identifier.numbers is not None and matches_role("person", identifier.name):
        min_count = MIN_CLUSTER_COUNT  # Only as text may "subject" be that of a lesson.
    if not 0 < min_count <= len(identifier.labels):
        return False
    if identifier.numbers is None:
        is_confirmed = not matches_role("area", identifier.name)
    else:
        value_counts = pd.Series(identifier.sizes, identifier.numbers).sort_index()
        is_confirmed = is_numeric_identifier(value_counts, min_count)
    return is_confirmed and (identifier.has_repeats or bool(get_min_subject_count(identifier.name)))


def _is_panel_key(identifier: Partition, times: list[Partition], is_time_series: bool) -> bool:
    """Return whether ``identifier`` is the subject of a panel, with one row at each of some time.

    It must be text or integers that repeat. Unless its name marks it, an age does not count as a
    time; and except with ``is_time_series``, it must then have more values than an ordinal scale,
    and not be named like a factor of an experiment.
    """
    numbers = identifier.numbers
    if not identifier.has_repeats or (numbers is not None and (numbers != numbers.round()).any()):
        return False
    has_name = bool(_get_min_label_count(identifier.name))
    if not has_name:
        times = [time for time in times if not matches_role("age", time.name)]
        has_few_values = len(identifier.labels) < _MIN_UNNAMED_CLUSTER_COUNT
        if not is_time_series and (has_few_values or matches_role("factor", identifier.name)):
            return False
    # A difference across two subjects is wrong even in a table that is too small for a test.
    min_count = 1 if has_name and is_time_series else MIN_EXPECTED_COLLISION_COUNT
    return any(compute_key_evidence(identifier.codes, time.codes, min_count) for time in times)


def _equals_any_field(column: pd.Series, fields: NumericArray) -> bool:
    """Return whether the numbers in ``column`` equal a row of ``fields``, such as the months."""
    codes, labels = pd.factorize(to_hashable(column))
    numbers = pd.to_numeric(labels, errors="coerce").to_numpy(float, na_value=np.nan)
    return bool((np.append(numbers, np.nan)[codes] == fields).all(axis=1).any())


def _find_discrete_columns(frame: pd.DataFrame) -> list[Hashable]:
    """Return the columns of ``frame`` that hold text, or numbers with no fractions."""
    dtype_kinds = np.array([dtype.kind for dtype in frame.dtypes.tolist()], str)
    is_discrete = np.isin(dtype_kinds, list("iuO"))
    floats = frame.iloc[:, dtype_kinds == "f"].to_numpy(float, na_value=np.nan)
    is_discrete[dtype_kinds == "f"] = ~(floats > np.floor(floats)).any(axis=0)
    return list(frame.columns[is_discrete].tolist())


def _may_complete_key(column: pd.Series, time_codes: IndexArray) -> bool:
    """Return whether ``column`` and ``time_codes`` together identify most rows."""
    pair_codes = combine_codes([time_codes, pd.factorize(to_hashable(column))[0]])
    return bool(2 * (pair_codes.max() + 1) > len(pair_codes))
