"""Export to other programs: networkx graphs, GraphML, and Bayesian networks in BIF."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
lazy import networkx as nx

from hiddentree.graph import FloatArray, Graph
from hiddentree.models.discrete import DiscreteModel

# In a name, pgmpy takes `table` or `default` before one of these for the start of a row of numbers.
_PGMPY_KEYWORD_SUFFIX_PATTERN = re.compile(r"(?:(?<=table)|(?<=default))[0-9eE.-]")
# networkx writes these values as Python does, which the readers of other programs may refuse.
_XML_LITERALS = {"nan": "NaN", "inf": "INF", "-inf": "-INF", "True": "true", "False": "false"}
_INVALID_XML_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def to_networkx(graph: Graph) -> nx.Graph:
    """Convert ``graph`` to networkx, with its edge attributes and the node attribute ``hidden``.

    The result is a multigraph if a pair has two edges, such as a lagged and a contemporaneous one.
    """
    has_parallel_edges = len(np.unique(graph.edges, axis=0)) < len(graph.edges)
    if graph.is_directed:
        network = nx.MultiDiGraph() if has_parallel_edges else nx.DiGraph()
    else:
        network = nx.MultiGraph() if has_parallel_edges else nx.Graph()
    network.add_nodes_from(
        (node, {"hidden": index >= graph.observed_count}) for index, node in enumerate(graph.nodes)
    )
    attributes = {key: values.tolist() for key, values in graph.edge_attributes.items()}
    for index, edge in enumerate(graph.list_named_edges()):
        network.add_edge(*edge, **{key: values[index] for key, values in attributes.items()})
    return network


def to_graphml(graph: Graph) -> str:
    """Return `to_networkx` of ``graph`` as GraphML, with U+FFFD for characters that XML forbids."""
    lines = nx.generate_graphml(to_networkx(graph), named_key_ids=True)
    text = "\n".join(['<?xml version="1.0" encoding="utf-8"?>', *lines, ""])
    for python_literal, xml_literal in _XML_LITERALS.items():
        text = text.replace(f">{python_literal}</data>", f">{xml_literal}</data>")
    return _INVALID_XML_CHARACTER_PATTERN.sub("\ufffd", text)


def to_bif(tree: Graph, model: DiscreteModel) -> str:
    """Return ``model`` as BIF text, with names and categories encoded by `_encode_bif_tokens`.

    ``tree`` supplies the node names. A noisy column is the child of its noise-free value, which is
    named ``<column>_clean``, or ``clean?<column>`` if that name is in use. A column's hidden state
    is ``<column>_state``.
    """
    order, parents, conditional_tables = model.rooted_factorization
    noisy_nodes = np.flatnonzero(model.noise_rates).tolist()
    state_names = [f"{node}_state" for node in tree.nodes[: len(order) - len(tree.nodes)]]
    names = _encode_bif_tokens([*tree.nodes, *state_names], are_variable_names=True)
    clean_names = _name_clean_variables(names, noisy_nodes)
    categories = [_encode_bif_tokens(node_categories) for node_categories in model.categories]
    variable_blocks = []
    probability_blocks = []
    for node in order:
        name = clean_names[node]
        parent = parents[node]
        table = conditional_tables[node]
        variable_blocks.append(_format_variable_block(name, categories[node]))
        if parent < 0:
            block = _format_probability_block(name, table)
        else:
            block = _format_probability_block(name, table, clean_names[parent], categories[parent])
        probability_blocks.append(block)
    for node in noisy_nodes:
        name = names[node]
        table = model.get_confusion_matrix(node)
        variable_blocks.append(_format_variable_block(name, categories[node]))
        block = _format_probability_block(name, table, clean_names[node], categories[node])
        probability_blocks.append(block)
    return "".join(["network hiddentree {\n}\n", *variable_blocks, *probability_blocks])


def _name_clean_variables(names: Sequence[str], noisy_nodes: Iterable[int]) -> list[str]:
    """Return ``names``, with the noise-free variable's name at each index in ``noisy_nodes``.

    That name is ``<name>_clean``, or ``clean?<name>`` if the former is in use, ignoring case.
    """
    clean_names = list(names)
    used_names = {name.lower() for name in names}
    for node in noisy_nodes:
        clean_name = f"{names[node]}_clean"
        if clean_name.lower() in used_names:
            clean_name = f"clean?{names[node]}"
        clean_names[node] = clean_name
        used_names.add(clean_name.lower())
    return clean_names


def _format_variable_block(name: str, categories: Sequence[str]) -> str:
    """Return the BIF declaration of the discrete variable ``name``."""
    declaration = f"type discrete [ {len(categories)} ] {{ {', '.join(categories)} }};"
    return f"variable {name} {{\n  {declaration}\n}}\n"


def _format_probability_block(
    name: str,
    table: FloatArray,
    parent_name: str | None = None,
    parent_categories: Sequence[str] = (),
) -> str:
    """Return the BIF block of the conditional probability ``table`` of the variable ``name``.

    ``table`` has a row for each of ``parent_categories``, or a single row if ``parent_name`` is
    None.
    """
    if parent_name is None:
        variables = name
        row_labels = ["table"]
    else:
        variables = f"{name} | {parent_name}"
        row_labels = [f"({category})" for category in parent_categories]
    rows = zip(row_labels, table.tolist(), strict=True)
    body = "".join(f"  {label} {', '.join(map(repr, row))};\n" for label, row in rows)
    return f"probability ( {variables} ) {{\n{body}}}\n"


def _encode_bif_tokens(values: Iterable[object], are_variable_names: bool = False) -> list[str]:
    """Encode ``values`` as distinct tokens, since BIF has no quoting.

    A token is the value's text, percent-encoded. Its type and a ``?`` come first if another value
    has the same text, or if the token would be empty, or has an escape and starts with no letter
    (which pyAgrum refuses). pgmpy ignores the case of variable names, so those that differ only in
    case are numbered too. ``urllib.parse.unquote(token.split("?")[-1])`` recovers the text.

    >>> _encode_bif_tokens(["M. Work", "<140", -1, 2.0, 1, "1", ""])
    ['M.%20Work', 'str?%3C140', '-1', '2', 'int?1', 'str?1', 'str?']
    >>> _encode_bif_tokens(["table1", "age", "Age"], are_variable_names=True)
    ['table%31', 'age', 'str_2?Age']
    """
    typed_texts = [(type(value).__name__, _format_value(value)) for value in values]
    text_counts = Counter(text for _, text in typed_texts)
    normalize_case = str.lower if are_variable_names else str
    tokens: dict[str, str] = {}
    for type_name, text in typed_texts:
        escaped_text = "".join(
            char if _is_unreserved_character(char) else _percent_encode_character(char)
            for char in text
        )
        if are_variable_names:
            escaped_text = _PGMPY_KEYWORD_SUFFIX_PATTERN.sub(
                lambda match: _percent_encode_character(match[0]), escaped_text
            )
        has_invalid_start = not escaped_text or (
            "%" in escaped_text and not escaped_text[0].isalpha()
        )
        token = (
            f"{type_name}?{escaped_text}"
            if text_counts[text] > 1 or has_invalid_start
            else escaped_text
        )
        duplicate_number = 1
        while normalize_case(token) in tokens:
            duplicate_number += 1
            token = f"{type_name}_{duplicate_number}?{escaped_text}"
        tokens[normalize_case(token)] = token
    return list(tokens.values())


def _format_value(value: object) -> str:
    """Return ``value`` as text, with no decimal point in an integral float."""
    return f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)


def _is_unreserved_character(char: str) -> bool:
    """Return whether ``char`` is a letter, digit or combining mark of any script, or in "_.-"."""
    return char.isalnum() or char in "_.-" or unicodedata.category(char).startswith("M")


def _percent_encode_character(char: str) -> str:
    return "".join(f"%{byte:02X}" for byte in char.encode())
