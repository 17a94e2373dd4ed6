"""The codes of notes and errors. Code branches on these, and never on a message's text.

The codes of notes are stored in saved trees, so their values must not change.
"""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class NoteCode(StrEnum):
    """The category of a diagnostic note: the step or the finding that the note reports."""

    INPUT_READ = "input_read"  # The size, layout, encoding or dates that the reader found.
    INPUT_DROPPED = "input_dropped"  # Rows or columns that were left out.
    INPUT_SUSPECT = "input_suspect"  # Values that were kept, but may be wrong.
    CONSTANT_SUM = "constant_sum"  # Columns that sum to a constant, which alone creates edges.
    MISSING_VALUES = "missing_values"
    PREPROCESSING = "preprocessing"  # A transform, or the removal of trends, cycles or outliers.
    FIT_DESCRIPTION = "fit_description"  # The model, method, kinds and weights that were used.
    NOISE = "noise"  # The noise that was given or estimated.
    AUTOCORRELATION = "autocorrelation"
    FEW_CLUSTERS = "few_clusters"  # Too few clusters for support to be reliable.
    PRUNED_EDGES = "pruned_edges"
    HIDDEN_NODES = "hidden_nodes"  # Hidden nodes, states, factors or processes.
    ORIENTATION = "orientation"  # What the data show of the edges' directions.
    MODEL_SELECTION = "model_selection"
    MODEL_ADVICE = "model_advice"  # Which model does better than one that the fit check rejects.
    EDGE_INTERVALS = "edge_intervals"  # Why significant edges have intervals that include 0.
    EDGE_SUPPORT = "edge_support"
    GOODNESS_OF_FIT = "goodness_of_fit"
    GROUP_COMPARISON = "group_comparison"
    CONTRADICTION = "contradiction"  # The data reject the noise given, or a directed tree.
    PILOT_TAKEN_AS_TRUE = "pilot_taken_as_true"  # A plan ignores the error of its pilot.
    TIED_EDGES = "tied_edges"  # A plan promises no edge of its pilot.
    UNCLASSIFIED = "unclassified"  # From a tree that was saved without codes.


class ErrorCode(StrEnum):
    """The category of an `InputError`: the reason that the input was rejected."""

    INVALID_OPTION = "invalid_option"  # An argument, flag or config key, or its value.
    CONFLICTING_OPTIONS = "conflicting_options"
    UNSUPPORTED_OPERATION = "unsupported_operation"  # For this model or kind of tree.
    UNKNOWN_COLUMN = "unknown_column"
    UNREADABLE_FILE = "unreadable_file"  # It is absent, damaged or in an unsupported format.
    AMBIGUOUS_TABLE = "ambiguous_table"  # An option of `hiddentree.read_table` settles it.
    INVALID_DATA = "invalid_data"
    INSUFFICIENT_DATA = "insufficient_data"
    LIMIT_EXCEEDED = "limit_exceeded"
    DOWNLOAD_FAILED = "download_failed"
    OUTPUT_UNAVAILABLE = "output_unavailable"  # The directory is locked, full or holds user files.


@dataclass(frozen=True, slots=True)
class Note:
    """A diagnostic message about a fit: its ``text`` for the user, and its category ``code``.

    ``advised_options`` are the values of any options that would address its finding.
    """

    text: str
    code: NoteCode
    advised_options: dict[str, Any] = field(default_factory=dict, compare=False, repr=False)

    def __str__(self) -> str:
        return self.text
