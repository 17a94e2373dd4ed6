"""Real data: file -> table -> tree -> page, and table -> noisy copies -> trees -> scores."""

TABLE_ROWS_PATH = "results/datasets/{name}/table.arrows"
TABLE_RECORD_PATH = "results/datasets/{name}/table.json"
TREE_PATH = "results/datasets/{name}/tree.json"

DOWNLOAD_CLOSES = WorkflowStep.from_entries(
    Stage.DOWNLOAD_CLOSES, STUDY.datasets, DatasetEntry.describe_download_closes_job
)


rule download_closes:
    """Download closing prices through yfinance. A code change does not rerun this rule."""
    output:
        closes="downloads/{name}/closes.csv",
        record="downloads/{name}/closes.json",
    log:
        "logs/datasets/{name}/download.log",
    localrule: True  # A cluster's nodes may have no network.
    wildcard_constraints:
        name=build_wildcard_constraint(
            name for name, entry in STUDY.config["datasets"].items() if "tickers" in entry
        ),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=DOWNLOAD_CLOSES.estimate_memory_mb,
        runtime=DOWNLOAD_CLOSES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(DOWNLOAD_CLOSES, track_code=False),
    shell:
        "{params.command.line} 2> {log:q}"


READ_DATASET = WorkflowStep.from_entries(
    Stage.READ_DATASET, STUDY.datasets, DatasetEntry.describe_read_dataset_job
)


rule read_dataset:
    """Read a file, transform it (prices to up/down trends, for example) and cache the rows."""
    input:
        READ_DATASET.list_input_paths,
    output:
        rows=TABLE_ROWS_PATH,
        record=TABLE_RECORD_PATH,
    log:
        "logs/datasets/{name}/read.log",
    priority: 1  # An error in a table, such as a period with no rows, then stops the run at once.
    conda:
        ENVIRONMENT
    resources:
        mem_mb=READ_DATASET.estimate_memory_mb,
        runtime=READ_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(READ_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


LEARN_DATASET = WorkflowStep.from_entries(
    Stage.LEARN_DATASET, STUDY.datasets, DatasetEntry.describe_learn_dataset_job
)


rule learn_dataset:
    """Learn the tree or graph, with each edge's support and the goodness-of-fit check."""
    input:
        TABLE_ROWS_PATH,
        TABLE_RECORD_PATH,
    output:
        edges="results/datasets/{name}/edges.csv",
        tree=TREE_PATH,
    log:
        "logs/datasets/{name}/learn.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    threads: LEARN_DATASET.get_thread_count
    conda:
        ENVIRONMENT
    resources:
        mem_mb=LEARN_DATASET.estimate_memory_mb,
        runtime=LEARN_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(LEARN_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


SUMMARISE_DATASET = WorkflowStep.from_entries(
    Stage.SUMMARISE_DATASET, STUDY.datasets, DatasetEntry.describe_summarise_dataset_job
)


rule summarise_dataset:
    """Write each row's scores of the hidden nodes and factors, and each column's group."""
    input:
        TREE_PATH,
        SUMMARISE_DATASET.list_input_paths,
    output:
        scores="results/datasets/{name}/scores.csv",
        groups="results/datasets/{name}/groups.csv",
    log:
        "logs/datasets/{name}/summarise.log",
    wildcard_constraints:
        name=build_wildcard_constraint(
            name for name, entry in STUDY.datasets.items() if not entry.is_directed
        ),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=SUMMARISE_DATASET.estimate_memory_mb,
        runtime=SUMMARISE_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(SUMMARISE_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


EXPORT_LOADINGS = WorkflowStep.from_entries(
    Stage.EXPORT_LOADINGS, STUDY.datasets, DatasetEntry.describe_export_loadings_job
)


rule export_loadings:
    """Write each column's loadings on the factors."""
    input:
        TREE_PATH,
    output:
        "results/datasets/{name}/loadings.csv",
    log:
        "logs/datasets/{name}/loadings.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=EXPORT_LOADINGS.estimate_memory_mb,
        runtime=EXPORT_LOADINGS.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(EXPORT_LOADINGS),
    shell:
        "{params.command.line} 2> {log:q}"


IMPUTE_DATASET = WorkflowStep.from_entries(
    Stage.IMPUTE_DATASET, STUDY.datasets, DatasetEntry.describe_impute_dataset_job
)


rule impute_dataset:
    """Write copies of the table with its missing values drawn, for multiple imputation."""
    input:
        TABLE_ROWS_PATH,
        TABLE_RECORD_PATH,
        IMPUTE_DATASET.list_input_paths,
    output:
        "results/datasets/{name}/imputations.csv",
    log:
        "logs/datasets/{name}/impute.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=IMPUTE_DATASET.estimate_memory_mb,
        runtime=IMPUTE_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(IMPUTE_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


SCORE_DATASET = WorkflowStep.from_entries(
    Stage.SCORE_DATASET, STUDY.datasets, DatasetEntry.describe_score_dataset_job
)


rule score_dataset:
    """Score the tree and a plain Chow-Liu baseline against true edges or group labels."""
    input:
        TREE_PATH,
        TABLE_ROWS_PATH,
        TABLE_RECORD_PATH,
        SCORE_DATASET.list_input_paths,
    output:
        "results/datasets/{name}/accuracy.csv",
    log:
        "logs/datasets/{name}/score.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=SCORE_DATASET.estimate_memory_mb,
        runtime=SCORE_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(SCORE_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


COMPARE_DATASET = WorkflowStep.from_entries(
    Stage.COMPARE_DATASET, STUDY.datasets, DatasetEntry.describe_compare_dataset_job
)


rule compare_dataset:
    """Compare each edge between groups of rows; if undirected, test the differences."""
    input:
        COMPARE_DATASET.list_input_paths,
        TABLE_RECORD_PATH,  # So that only read_dataset reports an error in the table.
    output:
        "results/datasets/{name}/comparison.csv",
    log:
        "logs/datasets/{name}/compare.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=COMPARE_DATASET.estimate_memory_mb,
        runtime=COMPARE_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(COMPARE_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


COMPARE_DATASET_MODELS = WorkflowStep.from_entries(
    Stage.COMPARE_DATASET_MODELS, STUDY.datasets, DatasetEntry.describe_compare_dataset_models_job
)


rule compare_dataset_models:
    """Compare a tree, a latent tree, factors and a graph, by cross-validation."""
    input:
        COMPARE_DATASET_MODELS.list_input_paths,
        TABLE_RECORD_PATH,  # As in compare_dataset.
    output:
        "results/datasets/{name}/models.csv",
    log:
        "logs/datasets/{name}/compare_models.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=COMPARE_DATASET_MODELS.estimate_memory_mb,
        runtime=COMPARE_DATASET_MODELS.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(COMPARE_DATASET_MODELS),
    shell:
        "{params.command.line} 2> {log:q}"


PLAN_DATASET = WorkflowStep.from_entries(
    Stage.PLAN_DATASET, STUDY.datasets, DatasetEntry.describe_plan_dataset_job
)


rule plan_dataset:
    """Plan the size of a study for which the dataset is the pilot."""
    input:
        TREE_PATH,
    output:
        summary="results/datasets/{name}/plan/summary.csv",
        curve="results/datasets/{name}/plan/curve.csv",
        tied_edges="results/datasets/{name}/plan/tied_edges.csv",
    log:
        "logs/datasets/{name}/plan.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=PLAN_DATASET.estimate_memory_mb,
        runtime=PLAN_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(PLAN_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


LEARN_WINDOWS = WorkflowStep.from_entries(
    Stage.LEARN_WINDOWS, STUDY.datasets, DatasetEntry.describe_learn_windows_job
)


rule learn_windows:
    """Learn a tree or graph for each rolling window of rows, and compare with shuffled rows."""
    input:
        TREE_PATH,
        LEARN_WINDOWS.list_input_paths,
    output:
        edges="results/datasets/{name}/windows/edges.csv",
        summary="results/datasets/{name}/windows/summary.csv",
        baseline="results/datasets/{name}/windows/baseline.csv",
        changes="results/datasets/{name}/windows/changes.csv",
    log:
        "logs/datasets/{name}/windows.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=LEARN_WINDOWS.estimate_memory_mb,
        runtime=LEARN_WINDOWS.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(LEARN_WINDOWS),
    shell:
        "{params.command.line} 2> {log:q}"


PLOT_DATASET = WorkflowStep.from_entries(
    Stage.PLOT_DATASET, STUDY.datasets, DatasetEntry.describe_plot_dataset_job
)


rule plot_dataset:
    """Draw the tree."""
    input:
        TREE_PATH,
        PLOT_DATASET.list_input_paths,
    output:
        **declare_figure_outputs("{name}_tree", "Datasets"),
    log:
        "logs/datasets/{name}/plot.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=PLOT_DATASET.estimate_memory_mb,
        runtime=PLOT_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(PLOT_DATASET),
        caption=STUDY.build_caption,
    shell:
        "{params.command.line} 2> {log:q}"


DRAW_COPIES = WorkflowStep.from_entries(
    Stage.DRAW_COPIES, STUDY.datasets, DatasetEntry.describe_draw_copies_job
)


rule draw_copies:
    """Draw noisy copies of the table at each flip probability."""
    input:
        TABLE_ROWS_PATH,
        TABLE_RECORD_PATH,
    output:
        copies=declare_sample_output("results/datasets/{name}/copies/samples.npy"),
        design="results/datasets/{name}/copies/design.json",
    log:
        "logs/datasets/{name}/draw_copies.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=DRAW_COPIES.estimate_memory_mb,
        runtime=DRAW_COPIES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(DRAW_COPIES),
    shell:
        "{params.command.line} 2> {log:q}"


RECOVER_COPIES = WorkflowStep.from_entries(
    Stage.RECOVER_COPIES, STUDY.datasets, DatasetEntry.describe_recover_copies_job
)


rule recover_copies:
    """Learn the tree of each noisy copy at each sample size."""
    input:
        "results/datasets/{name}/copies/samples.npy",
        "results/datasets/{name}/copies/design.json",
    output:
        "results/datasets/{name}/copies/trees.npy",
    log:
        "logs/datasets/{name}/recover_copies.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=RECOVER_COPIES.estimate_memory_mb,
        runtime=RECOVER_COPIES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(RECOVER_COPIES),
    shell:
        "{params.command.line} 2> {log:q}"


SCORE_COPIES = WorkflowStep.from_entries(
    Stage.SCORE_COPIES, STUDY.datasets, DatasetEntry.describe_score_copies_job
)


rule score_copies:
    """Count the edges of each copy's tree that differ from the noise-free table's tree."""
    input:
        "results/datasets/{name}/copies/trees.npy",
        "results/datasets/{name}/copies/design.json",
    output:
        "results/datasets/{name}/copies/scores.csv",
    log:
        "logs/datasets/{name}/score_copies.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=SCORE_COPIES.estimate_memory_mb,
        runtime=SCORE_COPIES.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(SCORE_COPIES),
    shell:
        "{params.command.line} 2> {log:q}"


CHART_DATASET = WorkflowStep.from_entries(
    Stage.CHART_DATASET, STUDY.datasets, DatasetEntry.describe_chart_dataset_job
)


rule chart_dataset:
    """Plot one of a dataset's tables, such as its loadings, pair scores, sweep or windows."""
    input:
        CHART_DATASET.list_input_paths,
    output:
        **declare_figure_outputs("{name}_{kind}", "Datasets"),
    log:
        "logs/datasets/{name}/plot_{kind}.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
        kind="loadings|pairs|trajectories|windows|comparison|sweep|plan|copies",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=CHART_DATASET.estimate_memory_mb,
        runtime=CHART_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(CHART_DATASET),
        caption=STUDY.build_caption,
    shell:
        "{params.command.line} 2> {log:q}"
