"""The reader of a dataset's true edges and group labels."""

import pytest

import hiddentree as ht
from hiddentree.study.ground_truth import read_ground_truth

NODES = ["KO", "PEP", "NA", 7]


@pytest.mark.parametrize(
    "text",
    [
        "source,target\nKO,PEP\nNA,7\n",
        "KO,PEP\nNA,7\n",
        "From;To\r\nko; pep\r\n\r\nNA;7\r\n",
        "\ufeffweight\tTarget\tSource\n0.5\tPEP\tKO\n1\t7\tNA\n",
        "Known links\n\nsource,target\nKO,PEP\nNA,7\nKO,PEP\n",
    ],
)
def test_read_ground_truth_edges_in_any_layout_returns_the_same_pairs(text, tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text(text, encoding="utf-8", newline="")
    assert read_ground_truth("truth", path, NODES) == ([("KO", "PEP"), ("NA", "7")], [])


@pytest.mark.parametrize(
    "source",
    [
        "KO,Soda\nPEP,soda\nNA,Other\n",
        "No,Item,Text,Subscale\n1,KO,Coke,Soda\n2,PEP,Pepsi,SODA\n3,NA,Bank,Other\n",
        "Size;Group;Ticker\nbig;Soda;ko\nsmall;Soda;pep\nbig;Other;na\n",
        "Soda,Other\nKO,NA\nPEP,\n",
        {"Soda": ["KO", "PEP"], "NA": "Other", 7: None},
    ],
)
def test_read_ground_truth_labels_in_any_layout_returns_the_same_pairs(source, tmp_path):
    if isinstance(source, str):
        (tmp_path / "labels.csv").write_text(source)
        source = tmp_path / "labels.csv"
    expected_pairs = [("KO", "Soda"), ("PEP", "Soda"), ("NA", "Other")]
    assert read_ground_truth("labels", source, NODES) == (expected_pairs, [])


def test_read_ground_truth_ambiguous_group_column_raises(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("a,b,c\nKO,x,u\nPEP,x,v\nNA,y,v\n")
    with pytest.raises(ht.InputError, match="name it 'group'"):
        read_ground_truth("labels", path, NODES)


def test_read_ground_truth_typo_in_the_first_row_is_not_parsed_as_a_header(tmp_path):
    path = tmp_path / "truth.csv"
    path.write_text("Koo,PEP\nNA,KO\n")
    assert read_ground_truth("truth", path, NODES) == ([("NA", "KO")], ["Koo"])


def test_read_ground_truth_groups_named_after_nodes_are_read_as_groups(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("name,head\nKO,KO\nPEP,KO\nNA,NA\n")
    pairs, _ = read_ground_truth("labels", path, NODES)
    assert dict(pairs) == {"KO": "KO", "PEP": "KO", "NA": "NA"}


def test_read_ground_truth_unknown_names_are_reported():
    assert read_ground_truth("labels", {"KO": 1, "Fanta": 1}, NODES) == ([("KO", "1")], ["Fanta"])
    with pytest.raises(ht.InputError, match="truth names 'a', 'b', but the columns are 'KO'"):
        read_ground_truth("truth", [["a", "b"]], NODES)


@pytest.mark.parametrize("node", ["count", "Total", "mean"])
def test_read_ground_truth_last_row_named_like_a_footer_is_retained(node, tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text(f"column,group\nKO,1\nPEP,1\n{node},2\n")
    pairs, _ = read_ground_truth("labels", path, ["KO", "PEP", node])
    assert pairs == [("KO", "1"), ("PEP", "1"), (node, "2")]
