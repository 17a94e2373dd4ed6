"""Latent trees under known noise."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from measure import Section, TableRows, print_requested_sections

import hiddentree as ht

NODE_COUNT = 14
ROW_COUNT = 8000
RUN_COUNT = 40
EPSILON = 2.5
ORDINAL_THRESHOLDS = (-1.2, -0.4, 0.4, 1.2)


def simulate_noisy_table(edges: list[Any], kind: str, seed: int) -> tuple[pd.DataFrame, dict]:
    """Return noisy rows of all nodes of the tree ``edges``, and the options of their noise."""
    if kind == "binary":
        return ht.simulate(edges, ROW_COUNT, noise=0.1, seed=seed), {"noise": 0.1}
    if kind == "continuous":
        return ht.simulate(edges, ROW_COUNT, model="gaussian", noise=0.5, seed=seed), {"noise": 0.5}
    rng = np.random.default_rng(seed)
    rows = ht.simulate(edges, ROW_COUNT, model="gaussian", seed=seed)
    rows = rows.apply(np.digitize, bins=ORDINAL_THRESHOLDS)
    retained_mask = rng.random(rows.shape) < np.expm1(EPSILON) / (np.exp(EPSILON) + 4)
    return rows.where(retained_mask, rng.integers(5, size=rows.shape)), {"epsilon": EPSILON}


def index_by_endpoints(edges: Iterable[Any], hidden_node: Any) -> dict[frozenset[Any], Any]:
    """Return the third field of each of ``edges``, by its endpoints; ``hidden_node`` is "H1"."""
    return {
        frozenset("H1" if node == hidden_node else node for node in (u, v)): value
        for u, v, value in edges
    }


def measure_latent_trees() -> TableRows:
    """Yield the recovery of random trees whose node of highest degree is hidden."""
    for kind in ("continuous", "ordinal", "binary"):
        exact_count = 0
        hidden_counts, coverage = [], []
        for seed in range(100, 100 + RUN_COUNT):
            edges = ht.shape("random", NODE_COUNT, (0.55, 0.75), seed=seed)
            hub = np.bincount([node for u, v, _ in edges for node in (u, v)]).argmax()
            rows, options = simulate_noisy_table(edges, kind, seed)
            rows = rows.drop(columns=hub)
            result = ht.learn(rows, method="latent", **options)
            hidden_counts.append([len(result.hidden), len(ht.learn(rows, method="latent").hidden)])
            table = result.edges
            intervals = table[["lower", "upper"]].to_numpy()
            bounds = index_by_endpoints(
                zip(table.source, table.target, intervals, strict=True), hub
            )
            strengths = index_by_endpoints(edges, hub)
            if bounds.keys() == strengths.keys():
                exact_count += 1
                coverage += [bounds[key][0] <= strengths[key] <= bounds[key][1] for key in bounds]
        mean_counts = np.mean(hidden_counts, axis=0).round(2)
        yield [kind, f"{exact_count} of {RUN_COUNT}", f"{np.mean(coverage):.1%}", *mean_counts]


SECTIONS = {
    "latent": Section(
        measure_latent_trees,
        ["Columns", "Exact", "Coverage", "Hidden nodes", "Hidden nodes, noise omitted"],
    ),
}

if __name__ == "__main__":
    print_requested_sections(SECTIONS)
