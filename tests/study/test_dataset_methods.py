"""The sentences that a dataset's further analyses add to its methods paragraph."""

import pandas as pd
import pytest
from directed_helpers import EDGES_OF_EVERY_KIND, build_directed_record

from hiddentree.output.methods_paragraph import describe_methods
from hiddentree.study.dataset_methods import iter_analysis_sentences

GROUP_STRENGTHS = {"strength_x": [0.5], "strength_y": [0.2]}
SWEEP_COLUMNS = {"fit": [1, 2], "level": ["0.01", "0.05"], "edges": [3, None]}


@pytest.mark.parametrize(
    ("entry", "columns_by_kind", "expected_phrases", "expected_authors"),
    [
        (
            {},
            {"sweep": SWEEP_COLUMNS | {"not_fitted": [None, "too few rows"]}},
            ["2 settings of level (0.01, 0.05), of which 1 could not be fitted"],
            set(),
        ),
        (
            {"group_column": "site", "permutation_count": 99},
            {"comparison": GROUP_STRENGTHS | {"overall_p_value": [0.01]}},
            ["by 'site' ('x', 'y')", "with 99 permutations"],
            {"Westfall"},
        ),
        ({"group_column": "site"}, {"comparison": GROUP_STRENGTHS}, ["were not tested"], set()),
        (
            {"windows": {"size": 50, "step": 10}},
            {
                "windows": {"window": [0, 1, 2]},
                "windows_baseline": {"shuffled_survival": [0.3], "p_value": [0.2]},
            },
            ["3 windows of 50 consecutive rows, at steps of 10", "shuffled rows", "was tested"],
            {"Onnela", "Westfall"},
        ),
        (
            {"windows": {"size": 50}},
            {"windows": {"window": [0]}, "windows_baseline": {"p_value": [None]}},
            ["1 window of 50 consecutive rows, at steps of 50"],
            {"Onnela"},
        ),
    ],
    ids=["sweep", "tested groups", "untested groups", "tested windows", "untested windows"],
)
def test_describe_methods_with_further_analyses_states_and_cites_those_that_ran(
    entry, columns_by_kind, expected_phrases, expected_authors
):
    fit_record = build_directed_record(EDGES_OF_EVERY_KIND)
    tables = {kind: pd.DataFrame(columns) for kind, columns in columns_by_kind.items()}
    paragraph = describe_methods(fit_record, list(iter_analysis_sentences(entry, tables)))
    assert all(phrase in paragraph.text for phrase in expected_phrases)
    new_references = set(paragraph.references) - set(describe_methods(fit_record).references)
    assert {reference.split(",")[0] for reference in new_references} == expected_authors
