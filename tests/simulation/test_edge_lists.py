"""Edge lists pass through the table reader, and preserve every row and name as written."""

import pytest

from hiddentree.errors import InputError
from hiddentree.simulation.edge_lists import read_edges


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "names", [("a", "é", "c"), ("01", "1", "1.50"), ("NA", "null", "x"), ("a", "total", "count")]
)
def test_read_edges_any_dialect_preserves_names(names, encoding, separator, tmp_path):
    expected_edges = [(names[0], names[1], 0.5), (names[1], names[2], -0.1234567890123456)]
    rows = [("source", "target", "strength"), *expected_edges]
    path = tmp_path / "edges.csv"
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows), encoding)
    assert read_edges(path) == expected_edges


def test_read_edges_header_only_returns_no_edges(tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text("source,target,strength\n")
    assert read_edges(path) == []


@pytest.mark.parametrize("text", ["from,to,strength\na,b,0.5", "source,target,strength\na,b,high"])
def test_read_edges_missing_column_or_non_numeric_strength_raises(text, tmp_path):
    path = tmp_path / "edges.csv"
    path.write_text(text)
    with pytest.raises(InputError, match="columns source, target and strength"):
        read_edges(path)
