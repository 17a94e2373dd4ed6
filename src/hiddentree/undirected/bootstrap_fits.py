"""Refits of a table under the Bayesian bootstrap (Rubin 1981), for proper multiple imputation."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.options import FitOptions
from hiddentree.progress import track_progress
from hiddentree.result import Result
from hiddentree.undirected.dispatch import fit_undirected
from hiddentree.undirected.fit import read_dataset
lazy from hiddentree.undirected.graphs.feature_source import FeatureSource


def iter_bootstrap_fits(
    table: PreprocessedTable, options: FitOptions, fit_count: int
) -> Iterator[Result]:
    """Yield ``fit_count`` fits of ``table`` that vary as its edges and parameters are uncertain.

    In each, every independent unit of the sampling design has a standard exponential weight. Unlike
    a resample, that loses no rare category. With ``structure="tree"``, no edge is pruned, which
    would set its strength to 0.
    """
    if options.given:  # The encoding of a tree would require covariates of the variables' kind.
        dataset = FeatureSource.from_table(table, options).dataset
    else:
        dataset = read_dataset(table, options)
    unit_indices = dataset.design.unit_indices
    refit_options = replace(options, prune=options.structure != "tree", bootstrap=0)
    rng = np.random.default_rng(options.seed)
    for _ in track_progress(range(fit_count), "Refitting"):
        weight_factors = rng.exponential(size=unit_indices.max() + 1)[unit_indices]
        fit_record = fit_undirected(
            table, refit_options, False, with_intervals=False, weight_factors=weight_factors
        )
        yield Result(fit_record)
