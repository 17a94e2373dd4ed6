"""The public function `compare_models`: the cross-validated likelihood of each class of models."""

from typing import Any

lazy import pandas as pd

from hiddentree.data.preprocessing import PreprocessedTable
from hiddentree.data.table import open_table
from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_count
from hiddentree.options import FitOptions
from hiddentree.progress import report_progress
from hiddentree.undirected.api import parse_learn_options
from hiddentree.undirected.selection.automatic import select_simplest_candidate
from hiddentree.undirected.selection.candidates import Candidate, CandidateFitter
from hiddentree.undirected.selection.cross_validation import MIN_ROW_COUNT, cross_validate
from hiddentree.undirected.selection.model_classes import format_options


@report_progress("Comparing models")
def compare_models(data: Any, **options: Any) -> pd.DataFrame:
    """Compare a tree, a latent tree, hidden factors and a graph, by five-fold cross-validation.

    Each model's edges and parameters are learned again on every fold, and a cluster or a block of
    a time series is never split. The normal scores and the number of factors come from all rows.

    Parameters
    ----------
    data : DataFrame, Arrow table, 2-D array, path or Table
        As for `hiddentree.learn`.
    **options
        The options of `hiddentree.learn`, other than ``structure``, ``states`` and
        ``noise="estimate"``. ``factor_count`` applies only to the row ``"factors"``; by default it
        is selected, and is at least 1. A model that the other options rule out has no row.

    Returns
    -------
    DataFrame
        The rows ``"tree"``, ``"latent tree"``, ``"factors"`` and ``"graph"``. Factors come with a
        graph if that is significantly better than with a tree. The columns are:

        - ``log_likelihood``, ``standard_error``: the mean held-out log-density of a row's normal
          scores, given any covariates, in nats. A nominal column has contrasts, and with
          ``model="gaussian"`` a column has its standardized value.
        - ``difference``, ``difference_error``: the difference from the best model, and its
          standard error. That is much smaller, since all models predict the same rows.
        - ``explained_fraction``, ``edge_count``: those of the fit to all rows.
        - ``options``: the arguments with which `hiddentree.learn` fits the model.

    Raises
    ------
    InputError
        If ``data`` or an option is invalid.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> rows = rng.normal(size=(500, 2)) @ rng.normal(size=(2, 12)) + rng.normal(size=(500, 12))
    >>> models = compare_models(rows, model="gaussian")
    >>> models.loc[models["log_likelihood"].idxmax(), "options"]
    'factor_count=2'
    """
    options.pop("check", None)
    fit_options, transform_options, read_options = parse_learn_options(options)
    _validate_options(fit_options)
    table = PreprocessedTable(open_table(data, **read_options), transform_options)
    fitter = CandidateFitter(table, fit_options)
    dataset = fitter.source.dataset
    label = "the effective number of rows, for compare_models,"
    require_count(label, round(dataset.effective_sample_size), MIN_ROW_COUNT)
    candidates = _list_candidates(fitter, fit_options.factor_count)
    validation = cross_validate(candidates, dataset.design, fit_options.seed)
    means = validation.means
    return pd.DataFrame(
        {
            "log_likelihood": means,
            "standard_error": validation.compute_standard_errors(),
            "difference": means - means.max(),
            "difference_error": validation.compute_standard_errors(int(means.argmax())),
            "explained_fraction": [model.estimate_explained_fraction() for model in candidates],
            "edge_count": [len(model.edges) for model in candidates],
            "options": [format_options(model.model_class.option_values) for model in candidates],
        },
        index=pd.Index([model.model_class.name for model in candidates], name="model"),
    )


def _validate_options(options: FitOptions) -> None:
    """Raise `InputError` if one of ``options`` does not apply to a comparison of models."""
    if options.structure == "graph":
        setting = "structure='graph'"
    elif options.states is not None:
        setting = f"states={options.states!r}"
    elif isinstance(options.noise, str):
        setting = f"noise={options.noise!r}"
    else:
        return
    raise InputError(
        f"compare_models cannot be combined with {setting}, which allows only one model: omit it",
        ErrorCode.CONFLICTING_OPTIONS,
    )


def _list_candidates(fitter: CandidateFitter, factor_count: int | str) -> list[Candidate]:
    """Return a model of each class that ``fitter`` allows; raise `InputError` if none does."""
    factor_models = fitter.fit_factor_models(factor_count or "auto")
    if factor_count not in (0, "auto") and not factor_models:
        raise fitter.errors[-1]
    factors = select_simplest_candidate(factor_models) if factor_models else None
    models = (
        fitter.fit_tree(),
        fitter.fit_latent_tree(),
        factors or fitter.fit_graph("tree", 1),
        fitter.fit_graph("graph", 0),
    )
    if not any(models):
        raise fitter.errors[-1]
    return list(filter(None, models))
