"""The crossings, overlaps, size and time of trees' layouts, beside networkx's spring layout.

It needs HIDDENTREE_REFERENCE. Arguments select sections.
"""

import os
import time
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from measure import Section, TableRows, format_duration, print_requested_sections

import hiddentree as ht
from hiddentree.output.plots.layouts import compute_layout

TABLE_NAMES = "nltcs", "tretail", "pumsb_star", "dna", "msweb", "bbc"


def count_crossings(positions: np.ndarray, edges: np.ndarray) -> int:
    """Count the pairs of straight ``edges`` that cross, between complex ``positions``."""
    starts, ends = positions[edges].T
    start_sides, end_sides = (
        ((ends - starts).conj()[:, None] * (points - starts[:, None])).imag.round(9)
        for points in (starts, ends)
    )
    straddle_mask = start_sides * end_sides < 0
    return np.count_nonzero(straddle_mask & straddle_mask.T) // 2


def count_overlaps(positions: np.ndarray, sizes: np.ndarray) -> int:
    """Count the pairs of boxes that overlap. ``positions`` and ``sizes`` are complex."""
    offsets = 2 * (positions[:, None] - positions)
    size_sums = sizes[:, None] + sizes
    overlap_mask = (abs(offsets.real) < size_sums.real) & (abs(offsets.imag) < size_sums.imag)
    return np.count_nonzero(np.triu(overlap_mask, 1))


def measure_layouts() -> TableRows:
    """Yield a row for each table's tree. The spring layout is scaled to the same rectangle."""
    directory = Path(os.environ["HIDDENTREE_REFERENCE"], "data", "debd")
    for name in TABLE_NAMES:
        graph = ht.learn(pd.read_csv(directory / f"{name}.train.csv.gz", header=None)).graph
        start_time = time.process_time()
        layout = compute_layout(graph)
        seconds = time.process_time() - start_time
        positions = layout.node_positions
        extent = np.ptp(positions.real), np.ptp(positions.imag)
        network = nx.empty_graph(len(graph.nodes))
        network.add_edges_from(graph.edges.tolist())
        start_time = time.process_time()
        points = np.array(list(nx.spring_layout(network, seed=0).values()))
        peer_seconds = time.process_time() - start_time
        peer_positions = (points / np.ptp(points, axis=0) * extent) @ [1, 1j]
        candidates = positions, peer_positions
        yield [
            name,
            len(graph.nodes),
            "{:.0f} by {:.0f}".format(*extent),
            " / ".join(str(count_crossings(centers, graph.edges)) for centers in candidates),
            " / ".join(str(count_overlaps(centers, layout.node_sizes)) for centers in candidates),
            " / ".join(map(format_duration, (seconds, peer_seconds))),
        ]


SECTIONS = {
    "layouts": Section(
        measure_layouts,
        ["Table", "Nodes", "Inches", "Crossings, ours / networkx", "Overlaps", "CPU time"],
    ),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
