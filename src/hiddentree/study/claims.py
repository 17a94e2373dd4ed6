"""The papers' claims and our own, evaluated on the result tables of one run.

A claim that no table of the run tests is omitted. The thresholds are empirical choices that select
the report's wording, and are not significance tests.
"""

import math
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from hiddentree.output.fit_summary import FitSummary
from hiddentree.study import claim_statements as statements
from hiddentree.study.claim_statements import Claim
from hiddentree.theorem_names import ISING_NECESSARY_THEOREM, THEOREM_NAMES

type TablesByEntry = Mapping[str, pd.DataFrame]

_CASE_COLUMNS = ["entry", "model", "nodes", "flip", "levels"]
_FLIP_DECIMAL_COUNT = 6  # Equivalent noise in two models then has an equal flip probability.
_MAX_LISTED_VALUE_COUNT = 6
# The ratio of two simulated sample sizes that sampling error explains, with a hundred trials.
_SAMPLING_ERROR_RATIO = 1.25
_LOOSE_BOUND_RATIO = 3  # A bound that is further from the simulated size holds "loosely".
# The last doubling of the node count may cost this many times the first, for growth to count as
# logarithmic. A larger ratio allows more sampling error, but also accepts faster growth.
_MAX_SLOPE_RATIO = 2
_MIN_PURE_NOISE_FLIP = 0.45  # At 0.5, a copy is independent of the table.
_MIN_RANDOM_ERROR_FRACTION = 0.9  # Of a random tree's wrong edges, for a tree to count as random.
_MIN_RECOVERY_RATE = 0.9  # Of exact skeletons, for a directed estimator to count as successful.


class ClaimResult(NamedTuple):
    """The evaluation of a ``claim``, whose ``summary`` says whether it holds, and why.

    ``entry_names`` are the config entries whose numbers the summary quotes.
    """

    claim: Claim
    entry_names: list[str]
    summary: FitSummary


def evaluate_simulation_claims(
    sample_size_tables: TablesByEntry, hard_entry_names: Collection[str]
) -> Iterator[ClaimResult]:
    """Yield the evaluation of each claim about the sample size that recovers a tree.

    ``sample_size_tables`` maps each experiment's name to its ``needed.csv``. Theorem 2 applies only
    to ``hard_entry_names``, the experiments with the shape "hard". A claim that the tables do not
    test is omitted.
    """
    if not sample_size_tables:
        return
    table = pd.concat(
        entry_table.assign(entry=name) for name, entry_table in sample_size_tables.items()
    ).dropna(subset="samples")
    table["flip"] = table["flip"].round(_FLIP_DECIMAL_COUNT)
    simulated_sizes = table[~table["basis"].isin(THEOREM_NAMES)]
    chow_liu_sizes = table[table["basis"].isin(["correlation", "chow-liu"])]
    yield from _evaluate_noise_claim(simulated_sizes)
    yield from _evaluate_log_growth_claim(simulated_sizes)
    for theorem, claim in statements.BOUND_CLAIMS.items():
        bounds = table[table["basis"] == theorem]
        is_lower_bound = theorem == ISING_NECESSARY_THEOREM
        if is_lower_bound:
            bounds = bounds[bounds["entry"].isin(hard_entry_names)]
        cases = _compute_size_ratios(bounds, chow_liu_sizes, _CASE_COLUMNS)
        yield from _evaluate_bound_claim(claim, cases, is_lower_bound=is_lower_bound)
    yield from _evaluate_model_family_claim(chow_liu_sizes)
    yield from _evaluate_refined_method_claim(simulated_sizes)


def _build_claim_summary(is_confirmed: bool, reason: str, qualifier: str = "") -> FitSummary:
    """Return a summary that says whether a claim holds, with the evidence ``reason``.

    ``qualifier``, such as ", loosely", is appended to the headline if ``is_confirmed``.
    """
    if is_confirmed:
        return FitSummary("good", f"holds{qualifier}.", [reason])
    return FitSummary("poor", "does not hold.", [reason])


def _list_entry_names(cases: pd.DataFrame) -> list[str]:
    """List the distinct values of the column ``entry`` of ``cases``, in order."""
    return list(dict.fromkeys(cases["entry"]))


def _compute_size_ratios(
    numerator_sizes: pd.DataFrame, denominator_sizes: pd.DataFrame, key_columns: list[str]
) -> pd.DataFrame:
    """Join two tables of sample sizes on ``key_columns``, and add a column ``ratio``.

    The ratio is ``samples`` in ``numerator_sizes`` over ``samples`` in ``denominator_sizes``.
    """
    cases = numerator_sizes.merge(denominator_sizes, on=key_columns, suffixes=("", "_denominator"))
    return cases.assign(ratio=cases["samples"] / cases["samples_denominator"])


def _split_into_curves(
    table: pd.DataFrame, varying_column: str, min_length: int
) -> list[pd.DataFrame]:
    """Split ``table`` into curves: rows whose case and basis differ only in ``varying_column``.

    Each curve is sorted by that column. Curves of fewer than ``min_length`` rows are dropped.
    """
    fixed_columns = [column for column in (*_CASE_COLUMNS, "basis") if column != varying_column]
    return [
        curve.sort_values(varying_column)
        for _, curve in table.groupby(fixed_columns, sort=False)
        if len(curve) >= min_length
    ]


def _format_value_list(values: pd.Series, format_spec: str = ",.0f") -> str:
    """Format two or more ``values`` as "a, b and c", each with ``format_spec``.

    More than `_MAX_LISTED_VALUE_COUNT` values are subsampled at a constant stride.
    """
    stride = math.ceil(len(values) / _MAX_LISTED_VALUE_COUNT)
    *leading_texts, last_text = (format(value, format_spec) for value in values.iloc[::stride])
    return f"{', '.join(leading_texts)} and {last_text}"


def _format_range(values: pd.Series, format_spec: str = ",.0f") -> str:
    """Format ``values`` as "minimum to maximum", or as one number if both format equally."""
    endpoints = (format(value, format_spec) for value in (values.min(), values.max()))
    return " to ".join(dict.fromkeys(endpoints))


def _evaluate_noise_claim(simulated_sizes: pd.DataFrame) -> Iterator[ClaimResult]:
    """Yield the evaluation of the claim that noise increases the required sample size.

    The claim holds if each curve in ``simulated_sizes`` is higher at its largest flip probability
    than at its smallest. Yield nothing if no curve has two flip probabilities.
    """
    curves = _split_into_curves(simulated_sizes, "flip", min_length=2)
    if not curves:
        return
    increasing_count = sum(curve["samples"].iloc[-1] > curve["samples"].iloc[0] for curve in curves)
    example_curve = curves[0]
    reason = (
        f"It takes {_format_value_list(example_curve['samples'])} samples "
        f"at q = {_format_value_list(example_curve['flip'], '.2g')}. "
        f"They increase with the noise in {increasing_count} of {len(curves)} settings."
    )
    summary = _build_claim_summary(increasing_count == len(curves), reason)
    yield ClaimResult(statements.NOISE_CLAIM, _list_entry_names(example_curve), summary)


def _evaluate_log_growth_claim(simulated_sizes: pd.DataFrame) -> Iterator[ClaimResult]:
    """Yield the evaluation of the claim that the required sample size grows as log(node count).

    The claim holds if, on each curve of sample size against log2(node count), the last slope is
    less than `_MAX_SLOPE_RATIO` times the first, which is clipped below at 1. Yield nothing if no
    curve in ``simulated_sizes`` has three node counts.
    """
    curves = _split_into_curves(simulated_sizes, "nodes", min_length=3)
    if not curves:
        return
    slopes_by_curve = [
        np.diff(curve["samples"]) / np.diff(np.log2(curve["nodes"])) for curve in curves
    ]
    example_curve = curves[0]
    reason = (
        f"It takes {_format_value_list(example_curve['samples'])} samples "
        f"for {_format_value_list(example_curve['nodes'])} nodes. Doubling them adds "
        f"{slopes_by_curve[0][0]:,.0f} at first, and {slopes_by_curve[0][-1]:,.0f} at last."
    )
    is_confirmed = all(
        slopes[-1] < _MAX_SLOPE_RATIO * max(slopes[0], 1) for slopes in slopes_by_curve
    )
    summary = _build_claim_summary(is_confirmed, reason)
    yield ClaimResult(statements.LOG_GROWTH_CLAIM, _list_entry_names(example_curve), summary)


def _evaluate_bound_claim(
    claim: Claim, cases: pd.DataFrame, *, is_lower_bound: bool
) -> Iterator[ClaimResult]:
    """Yield the evaluation of ``claim``, that a theorem bounds the required sample size.

    The column ``ratio`` of ``cases`` is the bound divided by the simulated sample size. Within
    sampling error, every ratio must be at most 1 if ``is_lower_bound``, and otherwise at least 1.
    Yield nothing if ``cases`` is empty.
    """
    if cases.empty:
        return
    slack_factors = 1 / cases["ratio"] if is_lower_bound else cases["ratio"]
    min_slack_factor = slack_factors.min()
    factor_range = _format_range(slack_factors, ",.0f" if min_slack_factor > 10 else ",.1f")
    if is_lower_bound:
        comparison = f"Simulation needs {factor_range} times what it gives"
    else:
        comparison = f"It asks for {factor_range} times what simulation needs"
    summary = _build_claim_summary(
        is_confirmed=min_slack_factor * _SAMPLING_ERROR_RATIO >= 1,
        reason=f"{comparison}, over {len(cases)} settings.",
        qualifier=", loosely" if min_slack_factor > _LOOSE_BOUND_RATIO else "",
    )
    yield ClaimResult(claim, _list_entry_names(cases), summary)


def _evaluate_model_family_claim(chow_liu_sizes: pd.DataFrame) -> Iterator[ClaimResult]:
    """Yield the evaluation of the claim that Gaussian trees need more samples than Ising trees.

    The claim holds if the median ratio of ``chow_liu_sizes`` at equivalent noise exceeds 1 by more
    than sampling error. Yield nothing if no case was simulated for both models.
    """
    cases = _compute_size_ratios(
        chow_liu_sizes[chow_liu_sizes["model"] == "gaussian"],
        chow_liu_sizes[chow_liu_sizes["model"] == "ising"],
        ["entry", "nodes", "flip", "basis"],
    )
    if cases.empty:
        return
    median_ratio = cases["ratio"].median()
    reason = (
        f"At equivalent noise they need {_format_range(cases['ratio'], '.2f')} times as many, "
        f"over {len(cases)} settings. The median is {median_ratio:.2f}."
    )
    summary = _build_claim_summary(median_ratio > _SAMPLING_ERROR_RATIO, reason)
    yield ClaimResult(statements.MODEL_FAMILY_CLAIM, _list_entry_names(cases), summary)


def _evaluate_refined_method_claim(simulated_sizes: pd.DataFrame) -> Iterator[ClaimResult]:
    """Yield the evaluation of the claim that "refined" needs fewer samples than "chow-liu".

    The statistic is the median ratio of the two methods' ``simulated_sizes`` under noise. Yield
    nothing if no noisy case was simulated with both methods.
    """
    cases = _compute_size_ratios(
        simulated_sizes[simulated_sizes["basis"] == "refined"],
        simulated_sizes[simulated_sizes["basis"] == "chow-liu"],
        _CASE_COLUMNS,
    ).query("flip > 0")
    if cases.empty:
        return
    median_ratio = cases["ratio"].median()
    reason = (
        f"Under noise it needs {_format_range(100 * cases['ratio'])}% of Chow-Liu's samples, "
        f"over {len(cases)} settings."
    )
    if median_ratio < 1 <= median_ratio * _SAMPLING_ERROR_RATIO:
        summary = FitSummary("mixed", "not settled: the gain is within sampling error.", [reason])
    else:
        summary = _build_claim_summary(median_ratio < 1, reason)
    yield ClaimResult(statements.REFINED_METHOD_CLAIM, _list_entry_names(cases), summary)


def evaluate_noisy_copy_claim(copy_score_tables: TablesByEntry) -> Iterator[ClaimResult]:
    """Yield the evaluation of the claim that nearly pure noise makes the learned tree random.

    ``copy_score_tables`` maps each dataset's name to its ``copies/scores.csv``. Only the first
    dataset with a flip probability above `_MIN_PURE_NOISE_FLIP` is used. If there is none, yield
    nothing.
    """
    for name, table in copy_score_tables.items():
        if "flip" not in table or table["flip"].max() <= _MIN_PURE_NOISE_FLIP:
            continue
        curve = table[table["n"] == table["n"].max()]
        wrong_edge_counts = curve["wrong_edges"]
        random_tree_error_count = curve["random_tree"].iloc[0]
        reason = (
            f"With {curve['n'].iloc[0]:,} rows of {name}, {wrong_edge_counts.iloc[0]:.1f} edges "
            f"are wrong at a flip probability q = {curve['flip'].iloc[0]:.2g}, and "
            f"{wrong_edge_counts.iloc[-1]:.1f} at q = {curve['flip'].iloc[-1]:.2g}. "
            f"A random tree has {random_tree_error_count:.1f} wrong."
        )
        is_confirmed = (
            wrong_edge_counts.iloc[-1] > _MIN_RANDOM_ERROR_FRACTION * random_tree_error_count
        )
        summary = _build_claim_summary(is_confirmed, reason)
        yield ClaimResult(statements.NOISY_COPY_CLAIM, [name], summary)
        return


def evaluate_directed_claims(score_tables: TablesByEntry) -> Iterator[ClaimResult]:
    """Yield, for each directed experiment and method, whether the method recovers the tree.

    ``score_tables`` maps each experiment's name to its ``scores.csv``. The criterion is the
    proportion of exact skeletons at the largest sample size.
    """
    for name, table in score_tables.items():
        largest_size_rows = table[table["size"] == table["size"].max()].set_index("method")
        for method, row in largest_size_rows.iterrows():
            recovery_rate = row["exact_skeleton"]
            smallest_size_rate = table.loc[table["method"] == method, "exact_skeleton"].iloc[0]
            reason = (
                f"At the largest size, {row['size']:,.0f}, the skeleton is exact in "
                f"{recovery_rate:.0%} of the systems, and all directions too in "
                f"{row['exact_rooted']:.0%}. At the smallest, the skeleton is exact in "
                f"{smallest_size_rate:.0%}."
            )
            if recovery_rate >= _MIN_RECOVERY_RATE:
                summary = _build_claim_summary(True, reason)
            else:
                summary = FitSummary("mixed", "not yet, at these sizes.", [reason])
            claim = statements.DIRECTED_ESTIMATOR_CLAIM
            if method == "discrepancy":
                claim = statements.DISCREPANCY_CLAIM
            claim = claim._replace(statement=f"{claim.statement} ({name})")
            yield ClaimResult(claim, [name], summary)
