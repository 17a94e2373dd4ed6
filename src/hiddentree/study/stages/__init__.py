"""The functions that the workflow's rules run. Each has the name of its rule.

A stage function takes its settings, then its rule's output paths, then its input paths. Stages
that share a module are rerun together when any code that the module imports changes.
"""

from enum import StrEnum
from typing import Any

type StageSettings = dict[str, Any]


class Stage(StrEnum):
    """The ``module:function`` of each stage, so that a rule can name it without importing it."""

    GENERATE_MODEL = "models:generate_model"
    DRAW_SAMPLES = "samples:draw_samples"
    RECOVER_TREES = "trees:recover_trees"
    AGGREGATE_SCORES = "scores:aggregate_scores"
    PLOT_EXPERIMENT = "figures:plot_experiment"

    DOWNLOAD_CLOSES = "intake:download_closes"
    READ_DATASET = "intake:read_dataset"
    LEARN_DATASET = "learning:learn_dataset"
    SUMMARISE_DATASET = "learning:summarise_dataset"
    EXPORT_LOADINGS = "learning:export_loadings"
    COMPARE_DATASET = "comparison:compare_dataset"
    COMPARE_DATASET_MODELS = "model_comparison:compare_dataset_models"
    LEARN_COMBINATION = "combinations:learn_combination"
    AGGREGATE_SWEEP = "sweep:aggregate_sweep"
    PLAN_DATASET = "planning:plan_dataset"
    IMPUTE_DATASET = "learning:impute_dataset"
    SCORE_DATASET = "accuracy:score_dataset"
    LEARN_WINDOWS = "windows:learn_windows"
    PLOT_DATASET = "figures:plot_dataset"
    DRAW_COPIES = "copies:draw_copies"
    RECOVER_COPIES = "copies:recover_copies"
    SCORE_COPIES = "copies:score_copies"
    CHART_DATASET = "figures:chart_dataset"
    EXPORT_COEFFICIENTS = "learning:export_coefficients"
    ESTIMATE_TRAJECTORIES = "learning:estimate_trajectories"

    GENERATE_SYSTEMS = "directed:generate_systems"
    SIMULATE_SERIES = "directed:simulate_series"
    RECOVER_DIRECTED = "directed:recover_directed"
    AGGREGATE_DIRECTED = "directed:aggregate_directed"
    PLOT_DIRECTED = "figures:plot_directed"

    RECORD_PROVENANCE = "provenance:record_provenance"
    REPORT_DATASET = "dataset_page:report_dataset"
    REPORT_INDEX = "report:report_index"

    @property
    def module_name(self) -> str:
        """The absolute name of the module that defines the stage function."""
        return f"{__name__}.{self.partition(':')[0]}"

    @property
    def function_name(self) -> str:
        """The name of the stage function, which is also that of its rule."""
        return self.partition(":")[2]
