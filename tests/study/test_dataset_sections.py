"""The tables that a dataset's page shows of its run's results."""

import pandas as pd
import pytest
from directed_helpers import EDGES_OF_EVERY_KIND, build_directed_record

from hiddentree.csv_export import to_escaped_csv
from hiddentree.study.dataset_findings import read_result_table
from hiddentree.study.dataset_sections import iter_page_sections


def build_section(directory, kind, columns):
    """Return the only section of a dataset whose one table, of ``kind``, has ``columns``."""
    path = directory / "table.csv"
    path.write_text(to_escaped_csv(pd.DataFrame(columns)))
    fit_record = build_directed_record(EDGES_OF_EVERY_KIND)
    (section,) = iter_page_sections(fit_record, {kind: read_result_table(path)}, {kind: ""}, {})
    return section


def test_iter_page_sections_names_like_numbers_or_formulas_stay_as_written(tmp_path):
    columns = {"source": ["007", "NA"], "target": ["=a", "1.50"], "strength_b_2": [0.5, 0.25]}
    (table,) = build_section(tmp_path, "comparison", columns).tables
    assert table.headings == ["Source", "Target", "Strength in b_2"]
    assert table.rows == [["007", "=a", 0.5], ["NA", "1.50", 0.25]]


@pytest.mark.parametrize(
    ("overall_p_value", "p_values", "expected_text"),
    [
        (0.01, [0.9, 0.02], "differs most clearly is b – d"),
        (0.01, [0.9, 0.0], "(adjusted p < 1e-290)"),
        (0.01, [0.9, 0.2], "no single edge"),
        (0.3, [0.9, 0.4], "no evidence of a difference"),
    ],
)
def test_iter_page_sections_group_comparison_names_the_groups_and_the_outcome(
    tmp_path, overall_p_value, p_values, expected_text
):
    columns = {"source": ["a", "b"], "target": ["c", "d"], "strength_x": 0.5, "strength_y": 0.2}
    columns |= {"p_value": p_values, "overall_p_value": overall_p_value}
    text = " ".join(build_section(tmp_path, "comparison", columns).sentences)
    assert "('x', 'y')" in text and expected_text in text


def test_iter_page_sections_sweep_with_a_failed_fit_shows_its_options_and_reason(tmp_path):
    columns = {
        "fit": [1, 2],
        "level": ["0.012345", "1e-9"],
        "edges": [1200, None],
        "check_p_value": [0.0, None],
        "overlap_with_first": [1, None],
        "verdict": ["It can be trusted.", None],
        "not_fitted": [None, "too few rows"],
    }
    section = build_section(tmp_path, "sweep", columns)
    (table,) = section.tables
    assert table.rows[0] == [1, "0.012345", 1200, "<1e-290", 1]
    assert table.remarks == ["It can be trusted.", "Not fitted: too few rows"]
    assert "level: 1e-9, and its reason is: too few rows." in section.sentences[-1]
