"""A dataset's `sweep`: file -> one fit for each combination of options -> tables of all fits."""

LEARN_COMBINATION = WorkflowStep.from_entries(
    Stage.LEARN_COMBINATION, STUDY.sweeps, SweepEntry.describe_learn_combination_job
)


rule learn_combination:
    """Fit one combination. A hash of its settings names it, so no other one makes it rerun."""
    input:
        LEARN_COMBINATION.list_input_paths,
    output:
        tree="results/datasets/{name}/sweep/{fit}/tree.json",
        summary="results/datasets/{name}/sweep/{fit}/summary.json",
    log:
        "logs/datasets/{name}/sweep_{fit}.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.sweeps),
        fit="[0-9a-f]+",
    threads: LEARN_COMBINATION.get_thread_count
    conda:
        ENVIRONMENT
    resources:
        mem_mb=LEARN_COMBINATION.estimate_memory_mb,
        runtime=LEARN_COMBINATION.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(LEARN_COMBINATION),
    shell:
        "{params.command.line} 2> {log:q}"


AGGREGATE_SWEEP = WorkflowStep.from_entries(
    Stage.AGGREGATE_SWEEP, STUDY.sweeps, SweepEntry.describe_aggregate_sweep_job
)


rule aggregate_sweep:
    """Write a row for each fit, and one for each fit and edge."""
    input:
        AGGREGATE_SWEEP.list_input_paths,
    output:
        fits="results/datasets/{name}/sweep.csv",
        edges="results/datasets/{name}/sweep_edges.csv",
        pairs="results/datasets/{name}/sweep_pairs.csv",
    log:
        "logs/datasets/{name}/sweep.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.sweeps),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=AGGREGATE_SWEEP.estimate_memory_mb,
        runtime=AGGREGATE_SWEEP.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(AGGREGATE_SWEEP),
    shell:
        "{params.command.line} 2> {log:q}"
