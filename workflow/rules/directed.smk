"""Directed trees: systems -> series -> trees -> scores -> figures."""

GENERATE_SYSTEMS = WorkflowStep.from_entries(
    Stage.GENERATE_SYSTEMS,
    STUDY.directed_experiments,
    DirectedExperimentEntry.describe_generate_systems_job,
)


rule generate_systems:
    """Draw random trees of processes, some of them hidden."""
    output:
        "results/directed/{name}/systems/{shard}.json",
    log:
        "logs/directed/{name}/generate_{shard}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=GENERATE_SYSTEMS.estimate_memory_mb,
        runtime=GENERATE_SYSTEMS.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(GENERATE_SYSTEMS),
    shell:
        "{params.command.line} 2> {log:q}"


SIMULATE_SERIES = WorkflowStep.from_entries(
    Stage.SIMULATE_SERIES,
    STUDY.directed_experiments,
    DirectedExperimentEntry.describe_simulate_series_job,
)


rule simulate_series:
    """Simulate the time series of each system's observed processes."""
    input:
        "results/directed/{name}/systems/{shard}.json",
    output:
        declare_sample_output("results/directed/{name}/series/{shard}.npy"),
    log:
        "logs/directed/{name}/simulate_{shard}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=SIMULATE_SERIES.estimate_memory_mb,
        runtime=SIMULATE_SERIES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(SIMULATE_SERIES),
    shell:
        "{params.command.line} 2> {log:q}"


RECOVER_DIRECTED = WorkflowStep.from_entries(
    Stage.RECOVER_DIRECTED,
    STUDY.directed_experiments,
    DirectedExperimentEntry.describe_recover_directed_job,
)


rule recover_directed:
    """Learn each system's tree at each sample size with one method."""
    input:
        "results/directed/{name}/series/{shard}.npy",
    output:
        "results/directed/{name}/trees/{method}/{shard}.json",
    log:
        "logs/directed/{name}/recover_{method}_{shard}.log",
    priority: 1  # Temporary series are then deleted before more are simulated.
    conda:
        ENVIRONMENT
    resources:
        mem_mb=RECOVER_DIRECTED.estimate_memory_mb,
        runtime=RECOVER_DIRECTED.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(RECOVER_DIRECTED),
    shell:
        "{params.command.line} 2> {log:q}"


AGGREGATE_DIRECTED = WorkflowStep.from_entries(
    Stage.AGGREGATE_DIRECTED,
    STUDY.directed_experiments,
    DirectedExperimentEntry.describe_aggregate_directed_job,
)


rule aggregate_directed:
    """Tabulate the exact recovery rates and the counts of wrong directed edges."""
    input:
        AGGREGATE_DIRECTED.list_input_paths,
    output:
        scores="results/directed/{name}/scores.csv",
        example="results/directed/{name}/example.json",
    log:
        "logs/directed/{name}/aggregate.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=AGGREGATE_DIRECTED.estimate_memory_mb,
        runtime=AGGREGATE_DIRECTED.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(AGGREGATE_DIRECTED),
    shell:
        "{params.command.line} 2> {log:q}"


PLOT_DIRECTED = WorkflowStep.from_entries(
    Stage.PLOT_DIRECTED,
    STUDY.directed_experiments,
    DirectedExperimentEntry.describe_plot_directed_job,
)


rule plot_directed:
    """Draw one figure of a directed experiment."""
    input:
        "results/directed/{name}/scores.csv",
        "results/directed/{name}/example.json",
    output:
        **declare_figure_outputs("{name}_{kind}", "Directed simulations"),
    log:
        "logs/directed/{name}/plot_{kind}.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.directed_experiments),
        kind="recovery|trees|discrepancy",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=PLOT_DIRECTED.estimate_memory_mb,
        runtime=PLOT_DIRECTED.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(PLOT_DIRECTED),
        caption=STUDY.build_caption,
    shell:
        "{params.command.line} 2> {log:q}"
