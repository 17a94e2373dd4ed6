"""The further tables of a dataset with `directed: true`."""

DIRECTED_DATASET_NAMES = [name for name, entry in STUDY.datasets.items() if entry.is_directed]

EXPORT_COEFFICIENTS = WorkflowStep.from_entries(
    Stage.EXPORT_COEFFICIENTS, STUDY.datasets, DatasetEntry.describe_export_coefficients_job
)


rule export_coefficients:
    """Write each edge's coefficients by lag, and the score of every ordered pair."""
    input:
        TREE_PATH,
    output:
        coefficients="results/datasets/{name}/coefficients.csv",
        pair_scores="results/datasets/{name}/pair_scores.csv",
    log:
        "logs/datasets/{name}/coefficients.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=EXPORT_COEFFICIENTS.estimate_memory_mb,
        runtime=EXPORT_COEFFICIENTS.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(EXPORT_COEFFICIENTS),
    shell:
        "{params.command.line} 2> {log:q}"


ESTIMATE_TRAJECTORIES = WorkflowStep.from_entries(
    Stage.ESTIMATE_TRAJECTORIES, STUDY.datasets, DatasetEntry.describe_estimate_trajectories_job
)


rule estimate_trajectories:
    """Write each step's scores of the hidden processes."""
    input:
        TREE_PATH,
        ESTIMATE_TRAJECTORIES.list_input_paths,
    output:
        "results/datasets/{name}/scores.csv",
    log:
        "logs/datasets/{name}/trajectories.log",
    wildcard_constraints:
        name=build_wildcard_constraint(DIRECTED_DATASET_NAMES),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=ESTIMATE_TRAJECTORIES.estimate_memory_mb,
        runtime=ESTIMATE_TRAJECTORIES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(ESTIMATE_TRAJECTORIES),
    shell:
        "{params.command.line} 2> {log:q}"
