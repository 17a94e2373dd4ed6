"""The public function `learn`, which fits an undirected tree or graph to a table."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import open_table
from hiddentree.dataset_settings import validate_keywords
from hiddentree.learners.methods import Method
from hiddentree.options import FitOptions, TransformOptions
from hiddentree.result import Result
from hiddentree.undirected.constraints import NamedEdges
from hiddentree.undirected.dispatch import fit_undirected


def learn(
    data: Any,
    *,
    structure: str = "tree",
    factor_count: int | str = 0,
    given: Any = (),
    model: str = "auto",
    kinds: Mapping[Any, str | Sequence[Any]] | None = None,
    weights: Any = None,
    counts: Any = None,
    noise: Any = 0.0,
    epsilon: Any = None,
    states: int | str | None = None,
    method: Method = "auto",
    prune: bool = True,
    level: float = 0.01,
    bootstrap: int = 0,
    seed: int = 0,
    transform: str | None = None,
    weekly: bool = False,
    unchanged: str = "down",
    required: NamedEdges = (),
    forbidden: NamedEdges = (),
    check: bool = False,
    block: int | None = None,
    cluster_column: Hashable = None,
    time_column: Any = None,
    exclude_columns: Iterable[Hashable] = (),
    transpose: bool = False,
    **read_options: Any,
) -> Result:
    """Learn an undirected tree or graph of the dependencies among the columns of ``data``.

    By default, the tree is the maximum spanning tree of the pairwise mutual informations [1]_,
    without the edges that are not significant.

    Parameters
    ----------
    data : DataFrame, Arrow table, 2-D array, path or Table
        One observation in each row; values may be missing. A DataFrame may be from pandas or
        polars, and a Table is from `hiddentree.read_table`. Files are streamed.
    structure : {"tree", "graph", "auto"}, default "tree"
        ``"graph"`` joins the columns that are dependent given all the others; its strengths are
        partial correlations. ``"auto"`` is the simplest of a tree, a latent tree, factors and a
        graph that explains the data.
    factor_count : int or "auto", default 0
        The number of hidden factors that load on every column; ``"auto"`` selects it. The edges
        are the dependence that remains. See `Result.loadings` and `Result.scores`.
    given : column name or list of column names, optional
        Covariates of any kind, such as age, site or a market index. They are conditioned on, and
        get no edges.
    model : {"auto", "ising", "gaussian", "categorical", "mixed"}, default "auto"
        The model family. ``"auto"`` is ``"ising"`` if no column has more than two values, and
        otherwise ``"mixed"``, which accepts columns of any kinds. ``"gaussian"`` treats all columns
        as normally distributed, and ``"categorical"`` treats all as nominal.
    kinds : mapping, optional
        By column: ``"binary"``, ``"ordinal"``, ``"continuous"``, ``"nominal"``, or its categories
        in order. The kinds of the other columns are inferred; see `Result.kinds`.
    weights : column name or array_like, optional
        Sampling weights. Tests and support use the effective sample size.
    counts : column name or array_like, optional
        Frequencies: the number of identical observations that each row represents.
    noise : float, matrix, mapping or "estimate", default 0
        The measurement noise [2]_. For a discrete column, it is the misclassification probability,
        or a confusion matrix whose entry [i][j] is the probability that category i is reported as
        category j. For a continuous column, it is the ratio of noise variance to signal variance.
        One value applies to all columns; the columns that a mapping omits are noise-free.
        ``"estimate"`` estimates one value for all columns.
    epsilon : float or mapping, optional
        The privacy parameter of randomized response [3]_ over each column's categories: one for
        all discrete columns, or a mapping by column.
    states : int or "auto", optional
        Give every column a hidden node with this number of states [4]_; ``"auto"`` selects the
        number on a validation set. The edges are unchanged, but likelihoods, samples and
        predictions can improve. It requires a tree with no factors or covariates.
    method : {"auto", "chow-liu", "correlation", "refined", "latent"} or callable, default "auto"
        The structure learner. ``"refined"`` maximises the likelihood of a noisy tree, and
        ``"latent"`` adds hidden nodes. A callable maps pairwise statistics to edges. ``"auto"`` is
        ``"refined"`` if a noisy tree fits the data, and otherwise ``"chow-liu"``, corrected for
        ``noise``. A graph accepts only ``"auto"``, and a tree with ``factor_count`` or ``given``
        also ``"chow-liu"``.
    prune : bool, default True
        Remove the edges that are not significant, allowing for clusters and autocorrelation. The
        result may be a forest. A graph is always pruned.
    level : float, default 0.01
        The familywise significance level of pruning: the probability of any edge among independent
        columns. For a graph, or with ``factor_count`` or ``given``, it is the false discovery
        rate: the expected fraction of the edges that are false. An edge is significant if its
        ``p_value`` is at most ``level``.
    bootstrap : int, default 0
        The number of resamples that estimate each edge's ``support``. Despite the name, the scheme
        is subsampling without replacement, a delete-d jackknife [5]_: each resample retains each
        row, block of rows or cluster with probability 3/8. `Result.verdict` needs 20 or more.
    seed : int, default 0
        The random seed of resampling and EM.
    transform : {"trend", "returns", "difference", "none"}, optional
        See `hiddentree.transform`. Without it, a table whose columns have unit roots, as prices
        do, is rejected.
    weekly : bool, default False
        Use the last closing price of each week.
    unchanged : {"down", "missing"}, default "down"
        How to encode an unchanged closing price.
    required, forbidden : iterable of pairs of column names, optional
        The edges that the fit must, or must not, have. Only a graph's may form a cycle.
    check : bool, default False
        Test whether the fit explains the dependence of every pair of columns; see `Result.check`.
    block : int, optional
        The number of consecutive rows that a resample retains or deletes together. By default it
        is estimated from the lag-1 autocorrelation of a time series. Blocks replace any clusters in
        resamples and intervals, but not in p-values.
    cluster_column : column name, optional
        The subject, site, firm or trial of each row. Tests, intervals and support allow for any
        dependence within a cluster, and no transform crosses from one to the next. By default, it
        is recognised; see `hiddentree.read_table`.
    time_column : column name or list of column names, optional
        The column that orders the rows; if several, the coarsest first.
    exclude_columns : iterable of column names, optional
        The columns to exclude.
    transpose : bool, default False
        Read each row as a variable.
    **read_options
        The other options of `hiddentree.read_table`, such as ``missing``.

    Returns
    -------
    Result
        The edges with their strengths, the fitted distribution, and notes on the fit.

    Raises
    ------
    InputError
        If ``data`` or an option is invalid. It is a `ValueError` whose message names the cause.

    References
    ----------
    .. [1] Chow and Liu (1968). Approximating discrete probability distributions with dependence
       trees. IEEE Transactions on Information Theory 14(3), 462-467.
    .. [2] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.
    .. [3] Warner (1965). Randomized response: a survey technique for eliminating evasive answer
       bias. Journal of the American Statistical Association 60(309), 63-69.
    .. [4] Liu and Van den Broeck (2021). Tractable regularization of probabilistic circuits.
       NeurIPS 34.
    .. [5] Shao and Wu (1989). A general theory for jackknife variance estimation. Annals of
       Statistics 17(3), 1176-1197.

    Examples
    --------
    >>> rows = [[0, 0, 0]] * 40 + [[0, 0, 1]] * 10 + [[1, 1, 1]] * 40 + [[0, 1, 1]] * 10
    >>> learn(rows).edges[["source", "target"]].values.tolist()
    [[0, 1], [1, 2]]
    """
    validate_keywords(learn, read_options)
    table = open_table(
        data,
        exclude_columns=exclude_columns,
        cluster_column=cluster_column,
        time_column=time_column,
        transpose=transpose,
        **read_options,
    )
    preprocessed_table = PreprocessedTable(
        table, TransformOptions(transform=transform, weekly=weekly, unchanged=unchanged)
    )
    fit_options = FitOptions(
        structure=structure,
        factor_count=factor_count,
        given=given,
        model=model,
        kinds=kinds,
        weights=weights,
        counts=counts,
        noise=noise,
        epsilon=epsilon,
        states=states,
        method=method,
        prune=prune,
        level=level,
        bootstrap=bootstrap,
        block=block,
        required=required,
        forbidden=forbidden,
        seed=seed,
    )
    return Result(fit_undirected(preprocessed_table, fit_options, run_fit_check=check))


def parse_learn_options(
    options: Mapping[str, Any],
) -> tuple[FitOptions, TransformOptions, dict[str, Any]]:
    """Split ``options``, keywords of `learn` other than ``check``, into its groups.

    The last holds those of `open_table`. Raise `InputError` for an unknown keyword.
    """
    fit_options = FitOptions.from_mixed_settings(options)
    transform_options = TransformOptions.from_mixed_settings(options)
    other_names = FitOptions.get_option_specs().keys() | TransformOptions.get_option_specs()
    read_options = {name: value for name, value in options.items() if name not in other_names}
    validate_keywords(learn, read_options)
    return fit_options, transform_options, read_options
