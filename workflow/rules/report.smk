"""The page of each dataset, the index page with all figures, and the record of their provenance."""

REPORT_DATASET = WorkflowStep(Stage.REPORT_DATASET, STUDY.describe_report_dataset_job)


rule report_dataset:
    """Write a dataset's page, with its fit and all its other results."""
    input:
        TREE_PATH,
        REPORT_DATASET.list_input_paths,
    output:
        "reports/datasets/{name}.html",
    log:
        "logs/datasets/{name}/page.log",
    wildcard_constraints:
        name=build_wildcard_constraint(STUDY.datasets),
    conda:
        ENVIRONMENT
    resources:
        mem_mb=REPORT_DATASET.estimate_memory_mb,
        runtime=REPORT_DATASET.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(REPORT_DATASET),
    shell:
        "{params.command.line} 2> {log:q}"


RECORD_PROVENANCE = WorkflowStep(Stage.RECORD_PROVENANCE, STUDY.describe_record_provenance_job)


rule record_provenance:
    """Record the package versions, the merged config, the seeds and the inputs' checksums."""
    input:
        RECORD_PROVENANCE.list_input_paths,  # A function keeps the paths out of --report.
    output:
        "reports/provenance.json",
    log:
        "logs/provenance.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=RECORD_PROVENANCE.estimate_memory_mb,
        runtime=30,  # It hashes every input.
    params:
        **STAGE_LAUNCHER.build_rule_params(RECORD_PROVENANCE),
    shell:
        "{params.command.line} 2> {log:q}"


REPORT_INDEX = WorkflowStep(Stage.REPORT_INDEX, STUDY.describe_report_index_job)


rule report_index:
    """Summarize the results, and show the figures, of every entry in the config's `run`."""
    input:
        "reports/provenance.json",
        REPORT_INDEX.list_input_paths,
    output:
        "reports/index.html",
    log:
        "logs/index.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=REPORT_INDEX.estimate_memory_mb,
        runtime=REPORT_INDEX.estimate_runtime_minutes,
    params:
        **STAGE_LAUNCHER.build_rule_params(REPORT_INDEX),
    shell:
        "{params.command.line} 2> {log:q}"
