"""Detection of the columns that identify rows: counters, keys, free text, trials and time steps."""

from collections.abc import Collection, Hashable
from enum import StrEnum

import numpy as np
import pandas as pd

from hiddentree.data.chunks import MAX_CATEGORY_COUNT, SystematicRowSample
from hiddentree.data.inference.column_names import (
    STEP_COLUMN,
    TRIAL_COLUMN,
    matches_role,
    normalize_column_name,
)
from hiddentree.data.inference.column_profile import ColumnProfile
from hiddentree.data.inference.decoding import ChunkDecoder
from hiddentree.graph import FloatArray, NumericArray

# These are empirical choices. Lowering one excludes more identifiers, and more variables of small
# tables by mistake.
_MIN_DISTINCT_VALUE_COUNT = 20  # So many unrepeated values are not the categories of a variable.
_MIN_COUNTER_LENGTH = 10  # For consecutive integers under any name.
_MIN_NAMED_VALUE_COUNT = 3  # For a column whose name suggests its role.
_MIN_DISTINCT_PROPORTION = 0.9  # An identifier may repeat, as when a form is submitted twice.
_MIN_REGULAR_INTERVAL_PROPORTION = 0.5  # A time axis may skip steps.
_INTERVAL_RELATIVE_TOLERANCE = 1e-3  # Times are often rounded.


class ExclusionReason(StrEnum):
    """Why a column is not a variable. Each value completes the note "Left out 'x', which ..."."""

    ROW_IDENTIFIER = "identifies rows"
    SUBJECT_IDENTIFIER = "looks like an identifier of subjects; the option kinds keeps it"
    FREE_TEXT = "holds free text"
    TOO_MANY_CATEGORIES = f"has over {MAX_CATEGORY_COUNT - 1} categories"
    TRIAL = "numbers the trials"
    STEP = "orders the rows"


def find_identifier_columns(
    names: list[Hashable], row_sample: SystematicRowSample, decoder: ChunkDecoder
) -> dict[Hashable, ExclusionReason]:
    """Return the reason to exclude each row identifier or high-cardinality text column, by name.

    Of the columns ``names``, the numeric ones are tested on ``row_sample``, and the text ones on
    their profiles in ``decoder``.
    """
    reasons: dict[Hashable, ExclusionReason] = {}
    values = row_sample.get_values()
    with np.errstate(invalid="ignore"):
        differences = np.diff(values, axis=0)
    may_be_counter = (abs(differences) == row_sample.stride).any(axis=0)
    for j, name in enumerate(names):
        profile = decoder.column_profiles.get(name)
        has_id_name = isinstance(name, str) and matches_role("id", name)
        if profile and profile.label_count and (has_id_name or decoder.is_categorical(name)):
            reason = _get_high_cardinality_reason(profile, row_sample.total_row_count, has_id_name)
            if reason:
                reasons[name] = reason
        elif (may_be_counter[j] or has_id_name) and _is_integer_row_identifier(
            values[:, j], row_sample.stride, has_id_name
        ):
            reasons[name] = ExclusionReason.ROW_IDENTIFIER
    return reasons


def _get_high_cardinality_reason(
    profile: ColumnProfile, row_count: int, has_id_name: bool
) -> ExclusionReason | None:
    """Return why the text column of ``profile`` has too many distinct values, or None.

    ``row_count`` is the length of the table. With ``has_id_name``, which says that the column is
    named like an identifier, fewer values suffice.
    """
    value_count = profile.nonmissing_count
    min_value_count = _MIN_NAMED_VALUE_COUNT if has_id_name else _MIN_DISTINCT_VALUE_COUNT
    is_nearly_unique = profile.distinct_count >= _MIN_DISTINCT_PROPORTION * value_count
    if is_nearly_unique and value_count >= min_value_count:
        is_mostly_observed = value_count > row_count / 2
        return ExclusionReason.ROW_IDENTIFIER if is_mostly_observed else ExclusionReason.FREE_TEXT
    if profile.distinct_count == value_count > 2 and row_count >= _MIN_DISTINCT_VALUE_COUNT:
        return ExclusionReason.FREE_TEXT
    if profile.distinct_count >= MAX_CATEGORY_COUNT:
        return ExclusionReason.TOO_MANY_CATEGORIES
    return None


def _is_integer_row_identifier(column: FloatArray, stride: int, has_id_name: bool) -> bool:
    """Return whether ``column``, sampled every ``stride`` rows, is an integer row identifier.

    If the column is named like an identifier (``has_id_name``), its values must be nearly all
    distinct. Otherwise they must count up or down by one.
    """
    row_indices = np.flatnonzero(np.isfinite(column))
    values = column[row_indices]
    if len(values) < _MIN_NAMED_VALUE_COUNT or (values % 1).any():
        return False
    if has_id_name:
        return len(np.unique(values)) >= _MIN_DISTINCT_PROPORTION * len(values)
    increments = np.diff(values) / stride
    # The counter may or may not include the empty rows.
    is_consecutive = ((abs(increments) == 1) | (abs(increments) == np.diff(row_indices))).all()
    return (
        len(values) >= _MIN_COUNTER_LENGTH
        and bool(is_consecutive)
        and len(set(np.sign(increments))) == 1
    )


def is_trial_or_time_name(name: Hashable) -> bool:
    """Return whether the column ``name`` suggests a trial number or a time."""
    return normalize_column_name(name) == TRIAL_COLUMN or matches_role("time", name)


def find_trial_and_step_columns(
    frame: pd.DataFrame,
    times: pd.Series | None,
    index_names: Collection[Hashable],
    subject_codes: pd.Series | None = None,
) -> dict[str, Hashable]:
    """Map ``TRIAL_COLUMN`` and ``STEP_COLUMN`` to the columns of ``frame`` that have those roles.

    A role is absent unless a column's values confirm its name. ``index_names`` are the columns that
    were index levels: a trial level needs no confirmation, nor does a step level that accompanies
    it. If the rows already have ``times``, a step column is found only within trials. With
    ``subject_codes``, each subject has its own trials and steps.
    """
    frame = frame.dropna(how="all")
    series_codes = np.zeros(len(frame), np.int64)
    if subject_codes is not None:
        series_codes = subject_codes[frame.index].to_numpy()
    trial_name = next((name for name in frame if normalize_column_name(name) == TRIAL_COLUMN), None)
    step_names = [name for name in frame if name != trial_name and frame[name].dtype.kind in "iuf"]
    step_names.sort(key=lambda name: normalize_column_name(name) != STEP_COLUMN)
    if trial_name is not None:
        trial_codes, trial_labels = pd.factorize(frame[trial_name])
        if subject_codes is not None:
            trial_codes, trial_labels = pd.factorize(series_codes * len(frame) + trial_codes)
        is_index_level = trial_name in index_names
        if is_index_level and step_names and step_names[0] in index_names:
            return {TRIAL_COLUMN: trial_name, STEP_COLUMN: step_names[0]}
        if is_index_level or 2 * len(trial_labels) <= len(trial_codes):
            for name in step_names:
                if _is_time_axis(frame[name].to_numpy(float), trial_codes):
                    return {TRIAL_COLUMN: trial_name, STEP_COLUMN: name}
            change_count = np.count_nonzero(np.diff(trial_codes[trial_codes >= 0]))
            are_trials_contiguous = change_count < len(trial_labels)
            is_key = times is not None and _is_composite_key(trial_codes, times[frame.index])
            if are_trials_contiguous or is_key or is_index_level:
                return {TRIAL_COLUMN: trial_name}
    if times is None:
        for name in step_names:
            if _is_time_axis(frame[name].to_numpy(float), series_codes):
                return {STEP_COLUMN: name}
    return {}


def _is_composite_key(trial_codes: NumericArray, times: pd.Series) -> bool:
    """Return whether ``times`` identify the rows together with ``trial_codes``, but not alone."""
    return not times.is_unique and pd.MultiIndex.from_arrays([trial_codes, times]).is_unique


def _is_time_axis(times: FloatArray, trial_codes: NumericArray) -> bool:
    """Return whether ``times`` are strictly monotonic, or mostly equally spaced, in each trial.

    ``trial_codes`` numbers each row's trial. At least 90% of ``times`` must be observed, and
    monotonicity suffices only with ``_MIN_DISTINCT_VALUE_COUNT`` or more intervals.
    """
    is_observed = ~np.isnan(times)
    if is_observed.sum() < max(_MIN_NAMED_VALUE_COUNT, _MIN_DISTINCT_PROPORTION * len(times)):
        return False
    if not is_observed.all():
        times = times[is_observed]
        trial_codes = trial_codes[is_observed]

    def compute_intervals(row_order: NumericArray) -> FloatArray:
        """Return the differences of consecutive times within trials, in ``row_order``."""
        with np.errstate(invalid="ignore"):
            return np.diff(times[row_order])[np.diff(trial_codes[row_order]) == 0]

    intervals = compute_intervals(np.argsort(trial_codes, kind="stable"))
    is_monotonic = (intervals > 0).all() or (intervals < 0).all()
    if is_monotonic and len(intervals) >= _MIN_DISTINCT_VALUE_COUNT:
        return True
    intervals = compute_intervals(np.lexsort((times, trial_codes)))
    median_interval = np.median(intervals) if len(intervals) else 0
    is_regular = np.isclose(intervals, median_interval, rtol=_INTERVAL_RELATIVE_TOLERANCE, atol=0)
    return bool(
        median_interval > 0
        and is_regular.mean() >= _MIN_REGULAR_INTERVAL_PROPORTION
        and (intervals == 0).mean() < 1 - _MIN_DISTINCT_PROPORTION
    )
