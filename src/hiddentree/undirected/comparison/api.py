"""The public function `compare_groups`."""

from collections.abc import Hashable
from typing import Any

from hiddentree.data.table import open_table
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.options import ComparisonOptions
from hiddentree.progress import report_progress
from hiddentree.undirected.api import parse_learn_options
from hiddentree.undirected.comparison.fit import fit_group_comparison
from hiddentree.undirected.comparison.grouped_table import read_grouped_rows
from hiddentree.undirected.comparison.result import GroupComparison


@report_progress("Comparing groups")
def compare_groups(
    data: Any, group_column: Hashable, permutation_count: int = 1000, **options: Any
) -> GroupComparison:
    """Test whether the columns of ``data`` depend on each other differently in groups of rows.

    Like the network comparison test [1]_, this permutes the groups' labels: among rows, or among
    clusters or blocks of time where the rows have them. It compares every pair's latent
    correlation, which is estimated from ranks within each group. So a shift, a change of scale or
    other thresholds of an ordinal item are no difference in dependence. A p-value is at least that
    of random sign flips within the groups, which keeps the level for small or unequal groups.

    With ``structure="graph"``, it compares partial correlations. With ``given`` or
    ``factor_count``, it compares the dependence that remains, so the groups may differ in their
    regressions and loadings.

    Parameters
    ----------
    data : DataFrame, Arrow table, 2-D array, path or Table
        The rows of all groups, as for `hiddentree.learn`. They are held in memory.
    group_column : column name
        The column of each row's group, with 2 to 20 distinct values. It is no variable, and no
        transform applies to it. Rows in which it is missing are left out.
    permutation_count : int, default 1000
        The number of random permutations. No p-value is below 1 / (``permutation_count`` + 1).
    **options
        The options of `hiddentree.learn`. They apply to every group, and ``seed`` also to the
        permutations. The family, kinds and category orders are inferred from all rows.

    Returns
    -------
    GroupComparison
        The ``p_value`` for any difference; the ``edges`` of all groups' fits, with each group's
        strength and a p-value that is adjusted for all pairs [2]_; and the ``results`` by group.

    Raises
    ------
    InputError
        If ``data`` or an option is invalid, or a group cannot be fitted.

    References
    ----------
    .. [1] van Borkulo and others (2023). Comparing network structures on three aspects: a
       permutation test. Psychological Methods 28(6), 1273-1285.
    .. [2] Westfall and Young (1993). Resampling-Based Multiple Testing. Wiley.

    Examples
    --------
    The first two columns agree in group 0, and disagree in group 1.

    >>> rows = [[x, x ^ group, group] for x in (0, 1) for group in (0, 1)] * 20
    >>> compare_groups(rows, group_column=2, permutation_count=99).p_value
    0.01
    """
    comparison_options = ComparisonOptions(
        group_column=group_column, permutation_count=permutation_count
    )
    if group_column is None:
        raise InputError("group_column must name a column, got None", ErrorCode.INVALID_OPTION)
    run_fit_check = options.pop("check", False)
    fit_options, transform_options, read_options = parse_learn_options(options)
    table = open_table(data, **read_options)
    rows = read_grouped_rows(table, group_column, transform_options, fit_options)
    return fit_group_comparison(rows, comparison_options, fit_options, run_fit_check)
