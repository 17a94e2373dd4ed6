"""The result of a directed fit: its graph, coefficients, pair scores and hidden trajectories."""

from typing import Any

lazy import pandas as pd

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError
from hiddentree.prediction_input import make_name_index
from hiddentree.process_dynamics import ProcessDynamics
from hiddentree.structure import Structure
lazy from hiddentree.directed.dynamics.trajectories import tabulate_hidden_trajectories


class DirectedResult(Structure):
    """A directed tree or graph of time series, as `hiddentree.learn_directed` returns it.

    Parameters
    ----------
    fit_record : FitRecord
        The record of the fit, whose graph must be directed.
    """

    @property
    def coefficients(self) -> pd.DataFrame:
        """The linear effect of each edge's source on its target, by lag.

        Each target is regressed on its own past and on that of its parents, after the
        preprocessing. A parent enters at every lag from 1 to an order that BIC selects, which is at
        least the edge's ``lag``. At lag 0, the coefficient relates the two innovations.

        Returns
        -------
        DataFrame
            One row per edge and lag, with ``source``, ``target``, ``lag``, ``coefficient``, and
            ``lower`` and ``upper``, its 95% confidence interval by a jackknife over blocks of steps
            or of units. A coefficient is in the target's units per unit of the source, after any
            transform. A hidden process has unit variance, and its edges have no interval.

        Raises
        ------
        InputError
            If the fit has no coefficients, as if it was saved by an earlier release.
        """
        dynamics = self._get_dynamics("coefficients")
        sources, targets, lags = dynamics.terms.T
        nodes = make_name_index(self.graph.nodes)
        estimates = dict(zip(("coefficient", "lower", "upper"), dynamics.estimates.T, strict=True))
        return pd.DataFrame(
            {"source": nodes[sources].tolist(), "target": nodes[targets].tolist(), "lag": lags}
            | estimates
        )

    @property
    def pair_scores(self) -> pd.DataFrame:
        """The evidence that each observed process drives each other one, as for a ROC curve.

        Returns
        -------
        DataFrame
            A row for each source and a column for each target, with -log10 of the p-value of a
            lagged edge. The diagonal is 0, as are the pairs of an excluded process. If a tree was
            required, the tests are of pairs alone, and so also show indirect effects.

        Raises
        ------
        InputError
            If the fit has no scores, as if it was saved by an earlier release.
        """
        if self.fit_record.pair_scores is None:
            raise _make_unavailable_error("pair_scores")
        names = make_name_index(self.graph.nodes[: self.graph.observed_count])
        return pd.DataFrame(
            self.fit_record.pair_scores, names.rename("source"), names.rename("target"), copy=True
        )

    def scores(self, data: Any) -> pd.DataFrame:
        """Estimate the trajectory of each hidden process, from all steps of ``data``.

        A linear state-space model on the tree is fitted by the EM algorithm [1]_. The trajectory is
        the posterior mean, as from a Kalman smoother.

        Parameters
        ----------
        data : array_like, DataFrame, path or list
            The fitted series or a new one, before any transform, in any form that
            `hiddentree.learn_directed` reads. It is read and preprocessed with the fit's options.

        Returns
        -------
        DataFrame
            A row for each row of ``data``, in time order, and a column for each of `hidden`. A
            DataFrame's rows keep their labels, if those are unique, so ``data.join`` adds the
            trajectories. Other rows are labelled by their unit and time. A hidden process has unit
            variance, and leads its first child by one step, with a positive sign.

        Raises
        ------
        InputError
            If ``data`` is unreadable or lacks a fitted process, or the fit has no model of its
            hidden processes, as if it was saved by an earlier release.

        References
        ----------
        .. [1] Shumway and Stoffer (1982). An approach to time series smoothing and forecasting
           using the EM algorithm. Journal of Time Series Analysis 3, 253-264.
        """
        model = self._get_dynamics("scores").hidden_model if self.hidden else None
        return tabulate_hidden_trajectories(self.fit_record, model, data)

    def _get_dynamics(self, member_name: str) -> ProcessDynamics:
        """Return the fit's dynamics, or raise `InputError` that ``member_name`` needs them."""
        if self.fit_record.lazy_dynamics is None:
            raise _make_unavailable_error(member_name)
        return self.fit_record.lazy_dynamics.value


def _make_unavailable_error(member_name: str) -> InputError:
    """Return the error that a result lacks the estimates behind ``member_name``."""
    return InputError(
        f"this result has no {member_name}, since it was saved by an earlier release or estimated "
        "from discrepancies: fit the series again, with method='auto'",
        ErrorCode.UNSUPPORTED_OPERATION,
    )
