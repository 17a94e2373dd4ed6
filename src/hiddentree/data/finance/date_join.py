"""The outer join of several securities' prices on their dates."""

import pandas as pd

from hiddentree.data.time_index.timeline import merge_duplicate_dates
from hiddentree.diagnostics import ErrorCode, Note
from hiddentree.errors import InputError


def join_on_dates(price_frames: list[pd.DataFrame]) -> tuple[pd.DataFrame, list[Note]]:
    """Return the outer join of ``price_frames`` on their date indices, and notes.

    If each has at most one row a day, times of day are ignored: markets close at different hours.
    Rows with the same date are merged. Raise if their values conflict, or if there are no frames.
    """
    if not price_frames:
        raise InputError("there are no prices", ErrorCode.INSUFFICIENT_DATA)
    frames = []
    notes = []
    for price_frame in price_frames:
        frame, merge_notes = merge_duplicate_dates(price_frame)
        frames.append(frame)
        notes += merge_notes
    if all(frame.index.normalize().is_unique for frame in frames):
        frames = [frame.set_axis(frame.index.normalize()) for frame in frames]
    return pd.concat(frames, axis=1, sort=True), notes
