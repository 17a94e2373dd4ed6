"""Simulations: model -> noisy samples -> trees -> scores -> figures."""

GENERATE_MODEL = WorkflowStep.from_entries(
    Stage.GENERATE_MODEL, STUDY.experiments, ExperimentEntry.describe_generate_model_job
)


rule generate_model:
    """Write the true tree."""
    input:
        GENERATE_MODEL.list_input_paths,
    output:
        "results/simulations/{name}/models/{nodes}.json",
    log:
        "logs/simulations/{name}/generate_{nodes}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=GENERATE_MODEL.estimate_memory_mb,
        runtime=GENERATE_MODEL.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(GENERATE_MODEL),
    shell:
        "{params.command.line} 2> {log:q}"


DRAW_SAMPLES = WorkflowStep.from_entries(
    Stage.DRAW_SAMPLES, STUDY.experiments, ExperimentEntry.describe_draw_samples_job
)


rule draw_samples:
    """Draw noisy samples: the pairwise statistics that all methods share, and one trial's rows."""
    input:
        DRAW_SAMPLES.list_input_paths,
    output:
        statistics=declare_sample_output("results/simulations/{name}/samples/{case}/{shard}.npy"),
        rows=declare_sample_output(
            "results/simulations/{name}/samples/{case}/{shard}.rows.parquet"
        ),
    log:
        "logs/simulations/{name}/draw_{case}_{shard}.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=DRAW_SAMPLES.estimate_memory_mb,
        disk_mb=DRAW_SAMPLES.estimate_disk_mb,
        runtime=DRAW_SAMPLES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(DRAW_SAMPLES),
    shell:
        "{params.command.line} 2> {log:q}"


RECOVER_TREES = WorkflowStep.from_entries(
    Stage.RECOVER_TREES, STUDY.experiments, ExperimentEntry.describe_recover_trees_job
)


rule recover_trees:
    """Learn the tree of each trial at each sample size with one method."""
    input:
        "results/simulations/{name}/samples/{case}/{shard}.npy",
        RECOVER_TREES.list_input_paths,
    output:
        "results/simulations/{name}/trees/{case}/{method}/{shard}.npy",
    log:
        "logs/simulations/{name}/recover_{case}_{method}_{shard}.log",
    priority: 1  # Temporary samples are then deleted before more are drawn.
    conda:
        ENVIRONMENT
    resources:
        mem_mb=RECOVER_TREES.estimate_memory_mb,
        runtime=RECOVER_TREES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(RECOVER_TREES),
    shell:
        "{params.command.line} 2> {log:q}"


AGGREGATE_SCORES = WorkflowStep.from_entries(
    Stage.AGGREGATE_SCORES, STUDY.experiments, ExperimentEntry.describe_aggregate_scores_job
)


rule aggregate_scores:
    """Tabulate the error rates and the required sample sizes."""
    input:
        AGGREGATE_SCORES.list_input_paths,
    output:
        scores="results/simulations/{name}/scores.csv",
        needed="results/simulations/{name}/needed.csv",
    log:
        "logs/simulations/{name}/aggregate.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=AGGREGATE_SCORES.estimate_memory_mb,
        runtime=AGGREGATE_SCORES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(AGGREGATE_SCORES),
    shell:
        "{params.command.line} 2> {log:q}"


PLOT_EXPERIMENT = WorkflowStep.from_entries(
    Stage.PLOT_EXPERIMENT, STUDY.experiments, ExperimentEntry.describe_plot_experiment_job
)


rule plot_experiment:
    """Draw one figure of an experiment."""
    input:
        "results/simulations/{name}/scores.csv",
        "results/simulations/{name}/needed.csv",
    output:
        **declare_figure_outputs("{name}_{kind}", "Simulations"),
    log:
        "logs/simulations/{name}/plot_{kind}.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.experiments),
        kind="curves|map|noise|nodes|privacy|methods",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=PLOT_EXPERIMENT.estimate_memory_mb,
        runtime=PLOT_EXPERIMENT.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(PLOT_EXPERIMENT),
        caption=STUDY.build_caption,
    shell:
        "{params.command.line} 2> {log:q}"
