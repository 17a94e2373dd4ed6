"""An example of a dataset that a rule creates. Every .smk file in this directory is included.

The config's entry `survey` names this rule's output as its `path`.
"""


rule private_survey:
    """Simulate 12 related yes/no questions, answered by randomized response with q = 0.25."""
    output:
        answers="results/inputs/survey/samples.csv",
        truth="results/inputs/survey/true_edges.csv",
    log:
        "logs/inputs/survey.log",
    conda:
        ENVIRONMENT
    resources:
        mem_mb=700,
        runtime=5,
    params:
        hiddentree=HIDDENTREE,  # An edit to the library reruns the rule.
        output_directory=subpath(output.answers, parent=True),
    shell:
        "{params.hiddentree} simulate --nodes 12 --correlation 0.6 --correlation 0.85 --signs mixed"
        " --noise 0.25 --samples 20000 --out {params.output_directory:q} 2> {log:q}"
