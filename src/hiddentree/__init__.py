"""Recover the tree of dependencies behind noisy or partly hidden data.

Each public name is imported on first use, so that a program loads only what it calls.
"""

from hiddentree.version import __version__ as __version__
lazy from hiddentree import bounds, estimators
lazy from hiddentree.data.table import read_table
lazy from hiddentree.data.transforms import transform
lazy from hiddentree.directed.api import discrepancy_matrix, minimal_tree, tree_from_discrepancy
lazy from hiddentree.directed.directed_information import (
    directed_graph,
    directed_information,
    directed_information_test,
)
lazy from hiddentree.directed.discrepancy.estimation import estimate_discrepancy
lazy from hiddentree.directed.fit import learn_directed
lazy from hiddentree.directed.result import DirectedResult
lazy from hiddentree.errors import InputError, MissingFontWarning, UnknownLevelWarning
lazy from hiddentree.loading import load
lazy from hiddentree.models.families import equivalent_noise
lazy from hiddentree.noise.channels import randomized_response
lazy from hiddentree.result import Result
lazy from hiddentree.simulation.api import error_curve, plan_study, samples_needed, simulate
lazy from hiddentree.simulation.plans import StudyPlan
lazy from hiddentree.simulation.shapes import shape
lazy from hiddentree.structure import Structure
lazy from hiddentree.undirected.api import learn
lazy from hiddentree.undirected.comparison.api import compare_groups
lazy from hiddentree.undirected.comparison.result import GroupComparison
lazy from hiddentree.undirected.model_comparison import compare_models

__all__ = [
    "DirectedResult",
    "GroupComparison",
    "InputError",
    "MissingFontWarning",
    "Result",
    "Structure",
    "StudyPlan",
    "UnknownLevelWarning",
    "bounds",
    "compare_groups",
    "compare_models",
    "directed_graph",
    "directed_information",
    "directed_information_test",
    "discrepancy_matrix",
    "equivalent_noise",
    "error_curve",
    "estimate_discrepancy",
    "estimators",
    "learn",
    "learn_directed",
    "load",
    "minimal_tree",
    "plan_study",
    "randomized_response",
    "read_table",
    "samples_needed",
    "shape",
    "simulate",
    "transform",
    "tree_from_discrepancy",
]
