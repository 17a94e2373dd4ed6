"""The definitions that all rules share.

A step has one name. The rule `read_dataset` has the `WorkflowStep` `READ_DATASET`, whose jobs
`describe_read_dataset_job` describes, and it runs `Stage.READ_DATASET`, which is the function
`read_dataset`.

Inputs are literal paths: with `rules.NAME.output`, a module's rule could not be overridden.
"""

from hiddentree.study.commands import PackageLauncher, StageLauncher
from hiddentree.study.jobs.base import WorkflowStep
from hiddentree.study.jobs.datasets import DatasetEntry
from hiddentree.study.jobs.directed import DirectedExperimentEntry
from hiddentree.study.jobs.simulations import ExperimentEntry
from hiddentree.study.jobs.sweep import SweepEntry
from hiddentree.study.plan import build_wildcard_constraint, get_figure_kind
from hiddentree.study.snakemake_adapter import is_conda_enabled
from hiddentree.study.stages import Stage

ENVIRONMENT = str(WORKFLOW_DIRECTORY / "envs" / "environment.yaml")
HIDDENTREE = PackageLauncher("hiddentree", is_conda_enabled(workflow), shell.get_executable)
STAGE_LAUNCHER = StageLauncher(is_conda_enabled(workflow), shell.get_executable)


def declare_sample_output(path):
    """Return the output `path`, marked as temporary unless the config sets `keep_samples`."""
    return path if STUDY.config["keep_samples"] else temp(path)


def declare_figure_outputs(stem, category):
    """Return the outputs of the figure `stem`: an image for each format, and the plotted table.

    The first image appears in Snakemake's `--report`, under `category`.
    """
    formats = STUDY.config["figures"]["format"]
    first_image, *other_images = (f"reports/figures/{stem}.{suffix}" for suffix in formats)
    reported_image = report(
        first_image,
        caption=str(WORKFLOW_DIRECTORY / "workflow" / "report" / "figure.rst"),
        category=category,
        subcategory="{name}",
        labels=lambda wildcards, output: {
            "entry": wildcards.name,
            "figure": get_figure_kind(output),
        },
    )
    return {"images": [reported_image, *other_images], "csv": f"reports/figures/{stem}.csv"}
