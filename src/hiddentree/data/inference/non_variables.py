"""Accumulation, over the chunks of a table, of the evidence that a column is not a variable."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd

from hiddentree.data.chunks import Chunk, SystematicRowSample
from hiddentree.data.inference.column_names import normalize_column_name
from hiddentree.data.inference.decoding import ChunkDecoder
from hiddentree.data.inference.identifiers import (
    ExclusionReason,
    find_identifier_columns,
    is_trial_or_time_name,
)
from hiddentree.data.inference.subjects import SubjectDetector

_PLACEHOLDER_NAME_PATTERN = re.compile(r"(unnamed: \d+)?")


class NonVariableDetector:
    """A detector of identifiers and empty columns in the chunks that ``decoder`` decodes.

    Each method uses all the rows that have been added so far.
    """

    def __init__(self, decoder: ChunkDecoder) -> None:
        self._decoder = decoder
        self._row_sample = SystematicRowSample()
        self._subject_detector = SubjectDetector()
        self._time_candidate_frames: list[pd.DataFrame] = []
        self._subject_names: list[Hashable] | None = None
        self.column_names: list[Hashable] = []

    def add_chunk(self, frame: pd.DataFrame) -> None:
        """Update the row sample and the evidence on each column with the decoded rows ``frame``."""
        self.column_names = frame.columns.tolist()
        self._row_sample.add_chunk(Chunk.from_frame(frame))
        self._subject_detector.add_chunk(frame)
        self._subject_names = None
        time_names = [name for name in self.column_names if is_trial_or_time_name(name)]
        self._time_candidate_frames.append(frame[time_names].copy())

    def get_time_candidates(self) -> pd.DataFrame:
        """Return all rows of the columns whose names suggest a trial or a time."""
        return pd.concat(self._time_candidate_frames)

    def find_subject_columns(self) -> list[Hashable]:
        """Return the columns that identify subjects. The result is cached until the next chunk."""
        if self._subject_names is None:
            self._subject_names = self._subject_detector.find_subject_columns(self._decoder)
        return self._subject_names

    def find_exclusion_reasons(self) -> dict[Hashable, ExclusionReason]:
        """Return the reason to exclude each identifier or high-cardinality text column, by name."""
        reasons = find_identifier_columns(self.column_names, self._row_sample, self._decoder)
        for name in self.find_subject_columns():
            reasons.setdefault(name, ExclusionReason.SUBJECT_IDENTIFIER)
        return reasons

    def find_identifiers(self) -> set[Hashable]:
        """Return the names of the columns that identify a row or its subject."""
        reasons = find_identifier_columns(self.column_names, self._row_sample, self._decoder)
        row_identifiers = {
            name for name, reason in reasons.items() if reason is ExclusionReason.ROW_IDENTIFIER
        }
        return row_identifiers.union(self.find_subject_columns())

    def find_empty_unnamed_columns(self) -> list[Hashable]:
        """Return the columns with no name and no values, such as a trailing separator creates."""
        empty_names = []
        for j in np.flatnonzero(np.isnan(self._row_sample.get_values()).all(axis=0)):
            name = self.column_names[j]
            profile = self._decoder.column_profiles.get(name)
            has_text = profile is not None and profile.nonmissing_count > 0
            if not has_text and _PLACEHOLDER_NAME_PATTERN.fullmatch(normalize_column_name(name)):
                empty_names.append(name)
        return empty_names
