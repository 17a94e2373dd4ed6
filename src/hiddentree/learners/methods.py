"""The registry of methods. A learner maps pairwise statistics, or a stack of them, to edges."""

import sys
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from pkgutil import resolve_name

import numpy as np

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_choice
from hiddentree.graph import IndexArray, has_cycle
from hiddentree.learners.chow_liu import learn_chow_liu_tree, learn_mean_product_tree
from hiddentree.learners.constraints import SearchConstraints
from hiddentree.learners.noisy_likelihood.search import learn_refined_tree
from hiddentree.statistics.base import PairwiseStatistics, split_trials
lazy from hiddentree.learners.latent.search import learn_latent_tree

Learner = Callable[[PairwiseStatistics, SearchConstraints], IndexArray]
UserMethod = Callable[[PairwiseStatistics], Iterable[Iterable[int]]]
Method = str | UserMethod


def _learn_latent_observed_edges(
    pairs: PairwiseStatistics, constraints: SearchConstraints
) -> IndexArray:
    """Return the edges between observed nodes in each trial's latent tree.

    A simulation cannot score an edge at a hidden node, so such edges are omitted. Each forest is
    padded with self-loops. Raise `InputError` if ``constraints`` require or forbid an edge.
    """

    def learn_observed_edges(trial_pairs: PairwiseStatistics) -> IndexArray:
        """Return the edges between observed nodes in the latent tree of one trial."""
        edges, _ = learn_latent_tree(trial_pairs.correlation, trial_pairs.n, trial_pairs.prevalence)
        return edges[edges.max(axis=1) < trial_pairs.column_count]

    return _run_method_per_trial(learn_observed_edges, pairs, constraints)


BUILTIN_LEARNERS: dict[str, Learner] = {
    "chow-liu": learn_chow_liu_tree,
    "correlation": learn_mean_product_tree,
    "refined": learn_refined_tree,
    "latent": _learn_latent_observed_edges,
}


def resolve_learner(method: Method, has_noise: bool) -> tuple[str, Learner]:
    """Return the name and learner of ``method``: a name, a function or ``"module:function"``.

    ``"auto"`` resolves to ``"refined"`` if ``has_noise``, and otherwise to ``"chow-liu"``.
    """
    if isinstance(method, str) and ":" in method:
        return method, partial(_run_method_per_trial, _import_user_method(method))
    if callable(method):
        return getattr(method, "__name__", "user method"), partial(_run_method_per_trial, method)
    require_choice("method", method, ["auto", *BUILTIN_LEARNERS])
    if method == "auto":
        method = "refined" if has_noise else "chow-liu"
    return method, BUILTIN_LEARNERS[method]


def is_builtin_method(method: Method) -> bool:
    """Return whether ``method`` names a built-in learner, which is known to be thread-safe."""
    return isinstance(method, str) and ":" not in method


def _import_user_method(qualified_name: str) -> UserMethod:
    """Import ``qualified_name``, of the form ``"module:function"``, or raise `InputError`.

    The working directory is first appended to ``sys.path``, unless it is already there.
    """
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        function: UserMethod = resolve_name(qualified_name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot load method {qualified_name!r}: {error}", ErrorCode.INVALID_OPTION
        ) from None
    return function


def _run_method_per_trial(
    function: UserMethod, pairs: PairwiseStatistics, constraints: SearchConstraints
) -> IndexArray:
    """Call ``function`` on each trial of ``pairs``, and return edges of shape (..., p - 1, 2).

    A forest is padded with self-loops, which count as no edge. Raise `InputError` if
    ``constraints`` require or forbid an edge, or if ``function`` does not return a forest.
    """
    if constraints.has_edge_constraints:
        raise InputError(
            "required and forbidden edges need a built-in method, not a function",
            ErrorCode.CONFLICTING_OPTIONS,
        )
    edge_count = pairs.column_count - 1
    stacked_edges = np.zeros((*pairs.row_counts.shape[:-2], edge_count, 2), np.int64)
    trials = zip(stacked_edges.reshape(-1, edge_count, 2), split_trials(pairs), strict=True)
    for padded_edges, trial_pairs in trials:
        edges = _validate_method_edges(function(trial_pairs), pairs.column_count)
        padded_edges[: len(edges)] = edges
    return stacked_edges


def _validate_method_edges(method_output: Iterable[Iterable[int]], column_count: int) -> IndexArray:
    """Return ``method_output`` as an edge array; raise `InputError` unless it is a forest.

    Its nodes must be column indices below ``column_count``.
    """
    try:
        edges = np.array([(u, v) for u, v in method_output]).reshape(-1, 2)
        is_valid = bool(np.isin(edges, np.arange(column_count)).all())
    except TypeError, ValueError:
        is_valid = False
    if not is_valid:
        raise InputError(
            f"method must return pairs of column indices, from 0 to {column_count - 1}",
            ErrorCode.INVALID_OPTION,
        )
    edges = edges.astype(np.int64)
    if has_cycle(column_count, edges):
        raise InputError(
            "method must return a tree or forest, but its edges contain a cycle",
            ErrorCode.INVALID_OPTION,
        )
    return edges
