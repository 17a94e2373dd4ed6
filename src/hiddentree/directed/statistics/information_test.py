"""The result of estimating and testing one directed information rate."""

from typing import NamedTuple


class InformationTest(NamedTuple):
    """An estimate of a directed information rate, with the test that it is zero.

    Attributes
    ----------
    information : float
        The rate in nats per step, corrected for the bias of fitting.
    p_value : float
        The p-value, adjusted for the selection of lags.
    lags : int
        The longest lag of the source that the estimate uses.
    n : int
        The number of steps that the estimate uses.
    """

    information: float
    p_value: float
    lags: int
    n: int
