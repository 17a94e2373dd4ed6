"""Recognition of a diary, whose rows are the numbered prompts of each day."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiddentree.data.clusters.partitions import compute_key_evidence
from hiddentree.data.column_selection import match_column_names
from hiddentree.data.inference.column_names import matches_role
from hiddentree.data.row_codes import combine_codes
from hiddentree.data.time_index.time_columns import parse_time_column
from hiddentree.options import ReadOptions


class DiaryTimes(NamedTuple):
    """Each row's day, and its prompt within that day. Both are named as their columns are."""

    days: pd.Series
    prompts: pd.Series


def find_diary_times(
    frame: pd.DataFrame, subject_codes: pd.Series | None, options: ReadOptions
) -> DiaryTimes | None:
    """Return the days and prompts of the undecoded ``frame``, or None if it is not a diary.

    One column must be named as a day or a date, and one as a prompt, such as "beep". If the option
    ``time_column`` names the two, they need no confirmation. Otherwise the prompts must form a key
    with the days of each of ``subject_codes``.
    """
    if options.time_column:
        names = match_column_names(
            options.time_column, frame.columns.tolist(), requires_match=False
        )
        if len(names) == 2 and _is_day_name(names[0]) and matches_role("prompt", names[1]):
            return DiaryTimes(*(parse_time_column(frame[name], options.dates) for name in names))
        return None
    reserved_names = set(map(str, (*options.columns, *options.exclude_columns)))
    names = [name for name in frame if isinstance(name, str) and name not in reserved_names]
    prompt_name = next((name for name in names if matches_role("prompt", name)), None)
    if prompt_name is None:
        return None
    subjects = np.zeros(len(frame), np.int64) if subject_codes is None else subject_codes.to_numpy()
    for day_name in filter(_is_day_name, names):
        day_codes = combine_codes([subjects, pd.factorize(frame[day_name])[0]])
        if compute_key_evidence(day_codes, pd.factorize(frame[prompt_name])[0]):
            columns = frame[day_name], frame[prompt_name]
            return DiaryTimes(*(parse_time_column(column, options.dates) for column in columns))
    return None


def _is_day_name(name: Hashable) -> bool:
    """Return whether the column ``name`` suggests a day or a date."""
    return matches_role("day", name) or matches_role("date", name)
