"""The evaluation of the papers' claims on a run's tables."""

import base64
import json
import re

import numpy as np
import pandas as pd
from studies import REPOSITORY_ROOT

from hiddentree.study.claims import evaluate_simulation_claims
from hiddentree.study.plan import Study
from hiddentree.study.stages.report import report_index
from hiddentree.theorem_names import ISING_SUFFICIENT_THEOREM

NODE_COUNTS = 4, 16, 64
LOGARITHMIC_SIZES = [200, 400, 600]
LINEAR_SIZES = [400, 1600, 6400]


def build_size_table(ising_sizes, gaussian_sizes=None, theorem_sizes=None):
    """Return the ``needed.csv`` of an experiment.

    Each argument lists required sample sizes at `NODE_COUNTS`: simulated for Ising trees, simulated
    for Gaussian trees, and from Theorem 1.
    """
    curves = [
        ("ising", "correlation", ising_sizes),
        ("gaussian", "correlation", gaussian_sizes),
        ("ising", ISING_SUFFICIENT_THEOREM, theorem_sizes),
    ]
    rows = [
        (model, basis, node_count, 0.1, 2, size)
        for model, basis, sizes in curves
        if sizes
        for node_count, size in zip(NODE_COUNTS, sizes, strict=True)
    ]
    return pd.DataFrame(rows, columns=["model", "basis", "nodes", "flip", "levels", "samples"])


def compute_claim_headlines(*sizes, **named_sizes):
    """Return the headline of each claim on `build_size_table`, by the claim's first word."""
    table = build_size_table(*sizes, **named_sizes)
    results = evaluate_simulation_claims({"mine": table}, hard_entry_names=[])
    return {result.claim.statement.split()[0]: result.summary.headline for result in results}


def test_evaluate_simulation_claims_logarithmic_growth_under_the_bound_holds():
    headlines = compute_claim_headlines(
        LOGARITHMIC_SIZES, LOGARITHMIC_SIZES, theorem_sizes=[9000] * 3
    )
    assert headlines == {
        "The": "holds.",
        "Theorem": "holds, loosely.",
        "Gaussian": "does not hold.",
    }


def test_evaluate_simulation_claims_linear_growth_over_the_bound_does_not_hold():
    headlines = compute_claim_headlines(LOGARITHMIC_SIZES, LINEAR_SIZES, theorem_sizes=[300] * 3)
    assert headlines == {
        "The": "does not hold.",
        "Theorem": "does not hold.",
        "Gaussian": "holds.",
    }


def test_evaluate_simulation_claims_without_sample_sizes_yields_nothing():
    assert compute_claim_headlines([np.nan] * 3) == {}


def render_index(directory, figure_kinds_by_entry, table):
    """Return the index page of experiments with these figures, which all have the ``table``."""
    experiments = {
        name: {"nodes": 4, "sizes": [9, 99], "figures": kinds}
        for name, kinds in figure_kinds_by_entry.items()
    }
    study = Study({"run": list(experiments), "experiments": experiments}, REPOSITORY_ROOT)
    provenance = dict.fromkeys(["hiddentree", "python", "platform"], "") | {"packages": {}}
    provenance |= study.describe_record_provenance_job(None).settings
    (directory / "provenance.json").write_text(json.dumps(provenance))
    table.to_csv(directory / "needed.csv", index=False)
    report_index(
        study.describe_report_index_job(None).settings,
        directory / "index.html",
        directory / "provenance.json",
        *[directory / "needed.csv"] * len(experiments),
    )
    return (directory / "index.html").read_text()


def get_linked_image(page, claim_prefix):
    """Return the ``src`` of the image that is linked from the claim ``claim_prefix``."""
    figure_id = re.search(rf'href="#([^"]+)">{claim_prefix}', page)[1]
    return re.search(rf'<figure id="{figure_id}">.*?src="([^"]+)"', page, re.DOTALL)[1]


def test_report_index_theorem_links_to_the_figure_with_its_bound_and_names_its_paper(tmp_path):
    table = build_size_table(LOGARITHMIC_SIZES, theorem_sizes=[9000] * 3)
    table = pd.concat(
        [table, table[:3].assign(basis="chow-liu"), table[:3].assign(basis="refined")]
    )
    page = render_index(tmp_path, {"a": ["curves", "methods"], "b": ["curves", "nodes"]}, table)
    assert get_linked_image(page, "Theorem 1") == "figures/b_nodes.png"
    assert get_linked_image(page, "The refined method") == "figures/a_methods.png"
    paper_text, own_text = page.split("Our own claims")
    assert "Nikolakakis, Kalogerias and Sarwate (2019)</a> in Theorem 1" in paper_text
    assert "Learning tree structures from noisy data" in paper_text
    assert "refined method" in own_text and "refined method" not in paper_text


def test_report_index_without_a_figure_of_the_bound_embeds_one(tmp_path):
    table = build_size_table(LOGARITHMIC_SIZES, theorem_sizes=[9000] * 3).query("nodes == 4")
    page = render_index(tmp_path, {"a": ["curves"]}, table)
    image = base64.b64decode(get_linked_image(page, "Theorem 1").partition(",")[2])
    assert ISING_SUFFICIENT_THEOREM in image.decode()
