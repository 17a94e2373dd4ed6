"""The notes that describe how a directed tree was learned."""

from collections.abc import Hashable, Sequence
from itertools import compress

import numpy as np

from hiddentree.diagnostics import Note, NoteCode
from hiddentree.directed.statistics.coherence import CoherenceEstimate
from hiddentree.directed.statistics.dependence import PairwiseLaggedDependence
from hiddentree.errors import format_names
from hiddentree.graph import BoolArray

# Below either, a note warns that hidden processes may be wrong. Empirical: higher limits warn of
# more errors, and also of more correct results.
MIN_RELIABLE_STEP_COUNT = 2_000
MIN_RELIABLE_TRIAL_LENGTH = 8
_MAX_REPORTED_NOISE_COUNT = 10


def describe_search(
    dependence: PairwiseLaggedDependence,
    dependent_mask: BoolArray,
    max_neighbor_lag: int,
    max_tested_lag: int,
) -> list[Note]:
    """Return notes on the lags used, and on deterministic or independent processes.

    ``dependent_mask`` flags the dependent pairs. ``max_neighbor_lag`` is the longest peak lag in
    the spanning forest, and ``max_tested_lag`` is the longest lag in the tests of direction.
    """
    text = (
        f"Lags up to {dependence.max_lag} were searched. The longest between neighbours is "
        f"{max_neighbor_lag}, so directions were tested over lags 1 to {max_tested_lag}."
    )
    notes = [Note(text, NoteCode.FIT_DESCRIPTION)]
    if max_neighbor_lag >= dependence.max_lag:
        text = f"That equals max_lag={dependence.max_lag}: longer lags would have been missed."
        notes.append(Note(text, NoteCode.FIT_DESCRIPTION))
    if dependence.prewhitened_names:
        text = (
            f"The past of {format_names(dependence.prewhitened_names)} predicts it almost exactly, "
            "as with a trend or a gain that accumulates along a long chain. The tree may be wrong "
            "there."
        )
        notes.append(Note(text, NoteCode.AUTOCORRELATION))
    isolated_names = list(compress(dependence.time_series.names, ~dependent_mask.any(axis=0)))
    if isolated_names:
        text = f"No dependence on any other process was found for {format_names(isolated_names)}."
        notes.append(Note(text, NoteCode.FIT_DESCRIPTION))
    return notes


def describe_merged_nodes(
    names: Sequence[Hashable], nonlinear_processes: list[int], noise_ratios: dict[int, float]
) -> list[Note]:
    """Return notes on the results of `merge_redundant_nodes`, which index ``names``."""
    notes = []
    if nonlinear_processes:
        nonlinear_names = format_names(names[process] for process in nonlinear_processes)
        text = f"The effect of {nonlinear_names} is not linear; strengths show its linear part."
        notes.append(Note(text, NoteCode.FIT_DESCRIPTION))
    if noise_ratios:
        reported_nodes = sorted(noise_ratios)[:_MAX_REPORTED_NOISE_COUNT]
        ratio_list = ", ".join(f"{names[node]} {noise_ratios[node]:.2g}" for node in reported_nodes)
        text = (
            "Some processes are measured with noise, and their noise-free values are not reported "
            f"as hidden processes. Noise variance over signal variance: {ratio_list}."
        )
        notes.append(Note(text, NoteCode.NOISE))
    return notes


def describe_short_series(
    dependence: PairwiseLaggedDependence, spectra: CoherenceEstimate
) -> list[Note]:
    """Return a note if the series is too short to find hidden processes reliably, or else []."""
    sample_size = int(np.median(spectra.effective_sample_sizes[dependence.dependent_pair_mask]))
    trial_length = dependence.time_series.trial_length
    if sample_size >= MIN_RELIABLE_STEP_COUNT and trial_length >= MIN_RELIABLE_TRIAL_LENGTH:
        return []
    text = (
        f"The series is short (an effective sample size of about {sample_size:,} steps, in trials "
        f"of {trial_length:,}), so hidden processes may be missed or attached to the wrong nodes."
    )
    return [Note(text, NoteCode.HIDDEN_NODES)]


def describe_roots(tree_count: int, has_collider: bool) -> list[Note]:
    """Return notes on why a forest of ``tree_count`` trees has several roots, if it does."""
    texts = []
    if tree_count > 1:
        texts.append(f"The processes form {tree_count} unrelated trees, each with its own root.")
    if has_collider:
        texts.append(
            "Some process has independent parents (a collider), so a tree has several roots."
        )
    return [Note(text, NoteCode.ORIENTATION) for text in texts]
