"""Tables of true trees whose rows are clustered, duplicated or autocorrelated, or lack values."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from scipy.special import ndtr

import hiddentree as ht

CATEGORY_COUNT = 4


def draw_innovations(design, row_count, cluster_size, rng):
    """Return ``row_count`` standard normal values that depend on each other as ``design`` says.

    The intraclass correlation or the autocorrelation is drawn for each call, so columns differ.
    """
    row_values = rng.normal(size=row_count)
    if design == "independent":
        return row_values
    if design == "autocorrelated":
        coefficient = rng.uniform(0.6, 0.9)
        innovations = row_values * np.sqrt(1 - coefficient**2)
        return lfilter([1], [1, -coefficient], np.append(row_values[0], innovations[1:]))
    share = 1 if design == "duplicated" else rng.uniform(0, 1)
    cluster_values = rng.normal(size=row_count // cluster_size).repeat(cluster_size)
    return np.sqrt(share) * cluster_values + np.sqrt(1 - share) * row_values


def simulate_tree_table(
    edges, kind, design="independent", row_count=2000, seed=0, noise=0, cluster_size=10
):
    """Return a table whose rows each follow the tree ``edges``, and the options that read it.

    ``kind`` is "binary", "continuous", "ordinal" or "nominal", and ``design`` is "independent",
    "clustered", "duplicated" or "autocorrelated". ``noise``, of binary or continuous columns,
    follows the design too. A parent must precede its children in ``edges``.
    """
    rng = np.random.default_rng([seed, 1])

    def draw_normal():
        return draw_innovations(design, row_count, cluster_size, rng)

    def draw_root():
        if kind in ("continuous", "ordinal"):
            return draw_normal()
        return np.floor(ndtr(draw_normal()) * (2 if kind == "binary" else CATEGORY_COUNT))

    columns = {edges[0][0]: draw_root()}
    for parent, child, strength in edges:
        if kind in ("continuous", "ordinal"):
            columns[child] = strength * columns[parent] + np.sqrt(1 - strength**2) * draw_normal()
        else:
            columns[child] = np.where(ndtr(draw_normal()) < strength, columns[parent], draw_root())
    table = pd.DataFrame(columns).add_prefix("x")
    for name in table:
        if kind == "ordinal":
            table[name] = np.digitize(table[name], [-1.2, -0.4, 0.3, 1])
        elif noise and kind == "binary":
            table[name] = abs(table[name] - (ndtr(draw_normal()) < noise))
        elif noise:
            table[name] += np.sqrt(noise) * draw_normal()
    options = {"model": "categorical"} if kind == "nominal" else {}
    if design in ("clustered", "duplicated"):
        table["subject"] = np.arange(row_count) // cluster_size
        options["cluster_column"] = "subject"
    return table, options | {"transform": "none"}


def simulate_selectively_missing_chain(kind, row_count=3000, seed=0, has_shortcut=False):
    """Return a chain x0 to x4 and its options. Both ends are mostly missing where x2 is low.

    If ``has_shortcut``, x4 copies x0 in a third of the rows, so that no tree fits.
    """
    table, options = simulate_tree_table(
        ht.shape("chain", 5, 0.75), kind, row_count=row_count, seed=seed
    )
    rng = np.random.default_rng([seed, 2])
    if has_shortcut:
        table["x4"] = table["x4"].mask(rng.random(row_count) < 1 / 3, table["x0"])
    low_mask = table["x2"] < table["x2"].mean()
    for name in ("x0", "x4"):
        table[name] = table[name].mask(low_mask & (rng.random(row_count) < 0.9))
    return table, options
