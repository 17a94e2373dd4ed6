"""The public functions that simulate a known tree: samples, error rates and sample sizes."""

import warnings
from collections.abc import Sequence

import numpy as np
lazy import pandas as pd

from hiddentree.diagnostics import NoteCode
from hiddentree.fit_record import FitRecord
from hiddentree.learners.methods import Method, resolve_learner
from hiddentree.option_types import EpsilonSetting, NoiseSetting
from hiddentree.progress import report_progress
from hiddentree.result import Result
from hiddentree.simulation import curves
from hiddentree.simulation.limits import validate_learning_cost, validate_sample_sizes
from hiddentree.simulation.plans import PlanOptions, StudyPlan, build_study_plan
from hiddentree.simulation.shapes import CorrelationEdges, build_tree_from_edges
from hiddentree.simulation.sources import SimulationDesign, create_trial_source


@report_progress("Estimating error rates")
def error_curve(
    edges: CorrelationEdges | Result,
    sizes: Sequence[int],
    *,
    model: str | None = None,
    noise: NoiseSetting = None,
    epsilon: EpsilonSetting = None,
    levels: int | None = None,
    method: Method = "auto",
    trials: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Estimate the probability that a method fails to recover a tree, at each sample size.

    Each trial draws noisy rows from the tree and learns a spanning tree from them. It fails if any
    true edge is missed. As in [1]_, no edge is pruned. Within a trial, each sample extends the next
    smaller one, so the estimates at different sizes are correlated.

    Parameters
    ----------
    edges : list of tuple, DataFrame or Result
        The true tree or forest: a list of ``(u, v, correlation)``, with the correlation before
        noise; a result's ``.edges``; or a result, which also supplies its model, noise and
        marginal distributions.
    sizes : sequence of int
        The sample sizes, in rows.
    model : {"ising", "gaussian"}, optional
        The model family. The default is that of a result, and otherwise ``"ising"``.
    noise, epsilon : optional
        The noise, as in `hiddentree.simulate`. The default is that of a result, and otherwise none.
    levels : int, optional
        The number of categories of each node, as in `hiddentree.simulate`. It cannot be combined
        with a result.
    method : str or callable, default "auto"
        The structure learner, as in `hiddentree.learn`. ``"auto"`` is ``"refined"`` if there is
        noise, and otherwise ``"chow-liu"``.
    trials : int, default 1000
        The number of Monte Carlo trials.
    seed : int, default 0
        The seed of the random number generator.

    Returns
    -------
    DataFrame
        One row for each entry of ``sizes``, with the sample size ``n``; ``error_rate``, the
        proportion of trials that failed; ``low`` and ``high``, its 95% Wilson interval [2]_; and
        ``wrong_edges``, the mean number of true edges that were missed.

    Raises
    ------
    InputError
        If an argument is invalid, or the simulation exceeds a limit on its size or running time.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.
    .. [2] Wilson (1927). Probable inference, the law of succession, and statistical inference.
       Journal of the American Statistical Association 22, 209-212.

    Examples
    --------
    >>> error_curve([(0, 1, 0.6), (1, 2, 0.6)], [2000], trials=50)["error_rate"].tolist()
    [0.0]
    """
    source = create_trial_source(edges, SimulationDesign(model, noise, epsilon, levels), seed)
    node_count = len(source.true_tree.nodes)
    block_size = 1 if source.category_counts is None else int(source.category_counts.max())
    unique_sizes = validate_sample_sizes(sizes, node_count, trials, source.family_name, block_size)
    method_name, _ = resolve_learner(method, has_noise=bool(source.noise.noise_rates.any()))
    validate_learning_cost(trials * len(unique_sizes), node_count, method_name)
    missed_counts = curves.simulate_missed_edge_counts(source, unique_sizes, range(trials), method)
    summary = curves.summarize_error_rates(unique_sizes, missed_counts)
    row_indices = np.searchsorted(unique_sizes, sizes)
    return pd.DataFrame({name: column[row_indices] for name, column in summary.items()})


def samples_needed(
    pilot: CorrelationEdges | Result,
    tolerance: float = 0.05,
    *,
    delta: float = 0.05,
    model: str | None = None,
    noise: NoiseSetting = None,
    epsilon: EpsilonSetting = None,
    levels: int | None = None,
    method: Method = "auto",
    prune: bool = True,
    seed: int = 0,
) -> int:
    """Estimate by simulation the sample size at which `hiddentree.learn` recovers a tree.

    For a fitted pilot, each trial draws a population that the pilot's whole matrix of pairs allows,
    and then a sample from it. It succeeds if the fit retains every edge that exceeds both its
    rivals and zero by ``tolerance`` [1]_. A list of edges is taken as true, and every edge must be
    found. `hiddentree.plan_study` also returns the curve of success, and the tied edges.

    Parameters
    ----------
    pilot : Result, list of tuple or DataFrame
        The fit of a pilot study, or the true tree or forest, as in `hiddentree.error_curve`. To
        take a fit's edges as true, pass its ``.edges``.
    tolerance : float, default 0.05
        The margin in absolute ``strength``, above 0 and below 1, from which an edge must be found.
        It has no effect on a tree that is taken as true.
    delta : float, default 0.05
        The acceptable probability of missing any such edge: at least 0.0001, and below 1. The plan
        is for a slightly lower one, to allow for Monte Carlo error.
    model : {"ising", "gaussian"}, optional
        The model family. The default is that of a result, and otherwise ``"ising"``.
    noise, epsilon : optional
        The noise, as in `hiddentree.simulate`. The default is that of a result, and otherwise none.
    levels : int, optional
        The number of categories of each node, as in `hiddentree.simulate`. It cannot be combined
        with a result.
    method : str or callable, default "auto"
        The structure learner, as in `hiddentree.error_curve`.
    prune : bool, default True
        Whether each fit prunes its nonsignificant edges, as in `hiddentree.learn`.
    seed : int, default 0
        The seed of the random number generator.

    Returns
    -------
    int
        The number of rows. For a pilot, they have its missing values, weights, and clusters or
        autocorrelation. For a tree that is taken as true, they are complete and independent.

    Raises
    ------
    InputError
        If an argument is invalid, the pilot retained no edge, or the sample size or the running
        time exceeds the planner's limit.

    Warns
    -----
    UserWarning
        If a fit is taken as true: it has over 200 columns, an earlier release saved it, or
        ``model`` is not its own. Also if the plan for a mixed table does not reach ``delta``, or
        if every edge of the pilot is tied at ``tolerance``.

    References
    ----------
    .. [1] Bechhofer (1954). A single-sample multiple decision procedure for ranking means of
       normal populations with known variances. Annals of Mathematical Statistics 25, 16-39.

    Examples
    --------
    >>> edges = [(0, 1, 0.6), (1, 2, 0.6)]
    >>> samples_needed(edges, noise=0.1) > samples_needed(edges)
    True
    """
    design = SimulationDesign(model, noise, epsilon, levels)
    plan = build_study_plan(pilot, design, PlanOptions(tolerance, delta, method, prune, seed))
    for note in plan.diagnostics:
        if note.code in (
            NoteCode.PILOT_TAKEN_AS_TRUE,
            NoteCode.MODEL_SELECTION,
            NoteCode.TIED_EDGES,
        ):
            warnings.warn(str(note), stacklevel=2)
    return plan.row_count


def plan_study(
    pilot: CorrelationEdges | Result,
    tolerance: float = 0.05,
    *,
    delta: float = 0.05,
    model: str | None = None,
    noise: NoiseSetting = None,
    epsilon: EpsilonSetting = None,
    levels: int | None = None,
    method: Method = "auto",
    prune: bool = True,
    seed: int = 0,
) -> StudyPlan:
    """Plan a study as `hiddentree.samples_needed` does, and return the whole plan.

    Parameters
    ----------
    pilot : Result, list of tuple or DataFrame
        The fit of a pilot study, or the true tree or forest.
    tolerance, delta, model, noise, epsilon, levels, method, prune, seed : optional
        As in `hiddentree.samples_needed`.

    Returns
    -------
    StudyPlan
        The numbers of rows and clusters, the probability of success at other sizes, the pilot's
        edges that are tied with a rival, and notes.

    Raises
    ------
    InputError
        As `hiddentree.samples_needed` does.

    Examples
    --------
    >>> import hiddentree as ht
    >>> table = simulate([("a", "b", 0.99), ("b", "c", 0.5)], 4000, model="gaussian")
    >>> plan_study(ht.learn(table)).tied_edges["strength"].round(1).tolist()
    [0.5]
    """
    design = SimulationDesign(model, noise, epsilon, levels)
    return build_study_plan(pilot, design, PlanOptions(tolerance, delta, method, prune, seed))


@report_progress("Simulating")
def simulate(
    edges: CorrelationEdges,
    n: int,
    *,
    model: str = "ising",
    noise: NoiseSetting = 0.0,
    epsilon: EpsilonSetting = None,
    levels: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Draw independent rows from a tree model, and add noise as in [1]_.

    Parameters
    ----------
    edges : list of tuple or DataFrame
        The tree or forest: a list of ``(u, v, correlation)``, or a result's ``.edges``. Each
        correlation is the value before noise, and its magnitude lies strictly between 0 and 1.
    n : int
        The number of rows.
    model : {"ising", "gaussian"}, default "ising"
        Discrete nodes with uniform marginal distributions, or standard normal nodes.
    noise : float, array_like or dict, default 0.0
        For a discrete node, the probability of reporting another category, or a matrix whose entry
        ``[i][j]`` is the probability that category i is reported as j. For a Gaussian node, the
        variance of the added noise. A dict gives the noise by node; omitted nodes have none.
    epsilon : float or dict, optional
        The privacy parameter of randomized response [2]_, for all discrete nodes or by node.
    levels : int, optional
        The number of categories of each discrete node, from 2 to 26. The default is the dimension
        of a noise matrix, and otherwise 2. With more than 2, a node copies its parent with
        probability ``abs(correlation)``, and is otherwise uniform. A negative correlation reverses
        the order of the categories.
    seed : int, default 0
        The seed of the random number generator.

    Returns
    -------
    DataFrame
        ``n`` rows, and one column per node. The columns are sorted if all nodes are integers, and
        otherwise in order of first appearance. Binary values are -1 and 1, and more than two
        categories are letters.

    Raises
    ------
    InputError
        If an argument is invalid, or ``edges`` contains a cycle.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.
    .. [2] Warner (1965). Randomized response: a survey technique for eliminating evasive answer
       bias. Journal of the American Statistical Association 60, 63-69.

    Examples
    --------
    >>> simulate([("a", "b", -0.9)], 1000, model="gaussian").corr().round(1).loc["a", "b"].item()
    -0.9
    """
    tree = build_tree_from_edges(edges)
    integer_nodes = [node for node in tree.nodes if isinstance(node, int)]
    has_only_integer_nodes = len(integer_nodes) == len(tree.nodes)
    column_names = tuple(sorted(integer_nodes) if has_only_integer_nodes else tree.nodes)
    tree_model = SimulationDesign(model, noise, epsilon, levels).build_balanced_model(tree)
    return Result(FitRecord(tree, tree_model, column_names)).sample(n, seed)
