"""hiddentree: the papers' figures, and a tree for each of your datasets."""

from pathlib import Path

from hiddentree.errors import exit_on_user_error
from hiddentree.study import snakemake_adapter
from hiddentree.study.plan import Study
from hiddentree.study.snakemake_adapter import follow_contents
from hiddentree.study.working_directory import require_free_disk_space

WORKFLOW_DIRECTORY = Path(workflow.snakefile).parent

with exit_on_user_error():
    STUDY = Study(snakemake_adapter.split_config_layers(workflow, config), WORKFLOW_DIRECTORY)


report: "workflow/report/workflow.rst"


rule all:
    input:
        STUDY.list_targets(),
        "reports/index.html",
    default_target: True


onerror:
    with exit_on_user_error():
        require_free_disk_space()


include: "workflow/rules/common.smk"
include: "workflow/rules/simulation.smk"
include: "workflow/rules/datasets.smk"
include: "workflow/rules/directed_datasets.smk"
include: "workflow/rules/sweeps.smk"
include: "workflow/rules/directed.smk"
include: "workflow/rules/report.smk"


BUILT_IN_RULES = set(workflow.rules)

for user_rule_file in sorted(WORKFLOW_DIRECTORY.glob("workflow/rules/datasets/*.smk")):

    include: user_rule_file


if not snakemake_adapter.is_imported_as_module(workflow):  # An importer may still add rules.
    with exit_on_user_error():
        STUDY.require_input_files(snakemake_adapter.compile_output_patterns(workflow))

# The rules that read the user's files.
follow_contents([rules.read_dataset.rule, rules.generate_model.rule])
follow_contents([rules.compare_dataset.rule, rules.impute_dataset.rule])
follow_contents([rules.summarise_dataset.rule, rules.estimate_trajectories.rule])
follow_contents([rules.learn_windows.rule, rules.learn_combination.rule, rules.aggregate_sweep.rule])
follow_contents([rules.compare_dataset_models.rule, rules.report_dataset.rule])
follow_contents([rules.score_dataset.rule, rules.plot_dataset.rule, rules.record_provenance.rule])
follow_contents(set(workflow.rules) - BUILT_IN_RULES)
snakemake_adapter.install_hooks(workflow, STAGE_LAUNCHER.base_argv)
