"""The sample-complexity bounds of Nikolakakis, Kalogerias and Sarwate (2019), as published.

Parameters have the paper's symbols, and numeric constants are those of its theorems. An Ising edge
with coupling θ has the correlation tanh θ.
"""

import math

from hiddentree.diagnostics import ErrorCode
from hiddentree.errors import InputError, require_count

_MAX_COUPLING = 300  # Keeps exp(2 * beta) in Theorem 2 well below overflow, at beta = 355.


def ising_sufficient(p: int, alpha: float, beta: float, q: float, delta: float) -> float:
    """Compute a sample size that suffices to recover a noisy Ising tree (Theorem 1 of [1]_).

    Parameters
    ----------
    p : int
        The number of nodes, at least 2.
    alpha, beta : float
        The lower and upper bounds on the absolute couplings, ``0 < alpha <= beta``.
    q : float
        The probability that the noise flips a value, in [0, 0.5).
    delta : float
        The acceptable probability of an incorrect tree, in (0, 1).

    Returns
    -------
    float
        The sample size at which the Chow-Liu algorithm on absolute correlations (the paper's
        Algorithm 1) fails with probability at most ``delta``. It is infinite if ``tanh(beta)``
        rounds to 1.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.

    Examples
    --------
    >>> round(ising_sufficient(100, 0.2, 1.1, 0.1, 0.05), 2)
    436839.29
    """
    _validate_ising_parameters(p, alpha, beta, q)
    _validate_failure_probability(delta)
    squared_attenuation = (1 - 2 * q) ** 4
    max_correlation = math.tanh(beta)
    numerator = 32 * (1 - squared_attenuation * max_correlation) * math.log(2 * p**2 / delta)
    denominator = squared_attenuation * (1 - max_correlation) ** 2 * math.tanh(alpha) ** 2
    return numerator / denominator if denominator else math.inf


def ising_necessary(p: int, alpha: float, beta: float, q: float) -> float:
    """Compute a sample size that is necessary to recover a noisy Ising tree (Theorem 2 of [1]_).

    Parameters
    ----------
    p : int
        The number of nodes, at least 2.
    alpha, beta : float
        The lower and upper bounds on the absolute couplings, ``0 < alpha <= beta``.
    q : float
        The probability that the noise flips a value, in [0, 0.5).

    Returns
    -------
    float
        The sample size below which every estimator fails with probability over 1/2 on some tree.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.

    Examples
    --------
    >>> round(ising_necessary(100, 0.2, 1.1, 0), 4)
    65.8038
    """
    _validate_ising_parameters(p, alpha, beta, q)
    attenuation = (1 - 2 * q) ** 2
    # The channel's contraction coefficient, 1 - (4q(1 - q))^p, without cancellation.
    contraction = -math.expm1(p * math.log1p(-attenuation)) if attenuation < 1 else 1
    return math.exp(2 * beta) * math.log(p) / (16 * alpha * math.tanh(alpha) * contraction)


def gaussian_sufficient(
    p: int, rho_min: float, rho_max: float, noise: float, delta: float, constant: float
) -> float:
    """Compute a sample size that suffices to recover a noisy Gaussian tree (Theorem 3 of [1]_).

    Parameters
    ----------
    p : int
        The number of nodes, at least 2.
    rho_min, rho_max : float
        The bounds on the edges' absolute correlations, ``0 < rho_min <= rho_max < 1``.
    noise : float
        The variance of the additive noise, for signals of unit variance.
    delta : float
        The acceptable probability of an incorrect tree, in (0, 1).
    constant : float
        The theorem's positive constant R, whose value the paper does not give.

    Returns
    -------
    float
        The sample size at which the Chow-Liu algorithm fails with probability at most ``delta``.

    References
    ----------
    .. [1] Nikolakakis, Kalogerias and Sarwate (2019). Learning tree structures from noisy data.
       AISTATS, PMLR 89.
    """
    require_count("p", p, 2)
    _require_valid_parameter(
        0 < rho_min <= rho_max < 1,
        f"expected 0 < rho_min <= rho_max < 1, got rho_min={rho_min} and rho_max={rho_max}",
    )
    _require_valid_parameter(
        0 <= noise < math.inf, f"noise must be finite and at least 0, got {noise}"
    )
    _validate_failure_probability(delta)
    _require_valid_parameter(constant > 0, f"constant must be above 0, got {constant}")
    numerator = (7 * (1 + noise) ** 2 + rho_max) * math.log(math.e**2 * p**3 / delta) ** 4
    return constant**2 * numerator / (rho_min * (1 - rho_max)) ** 2


def _validate_ising_parameters(p: int, alpha: float, beta: float, q: float) -> None:
    """Raise `InputError` if a parameter of the Ising bounds is outside its range.

    ``p`` is the node count, ``alpha`` and ``beta`` bound the absolute couplings, and ``q`` is the
    flip probability.
    """
    require_count("p", p, 2)
    _require_valid_parameter(
        0 < alpha <= beta < _MAX_COUPLING,
        f"expected 0 < alpha <= beta < {_MAX_COUPLING}, got alpha={alpha} and beta={beta}",
    )
    _require_valid_parameter(0 <= q < 0.5, f"q must be at least 0 and below 0.5, got {q}")


def _validate_failure_probability(delta: float) -> None:
    """Raise `InputError` unless ``delta`` is strictly between 0 and 1."""
    _require_valid_parameter(0 < delta < 1, f"delta must lie between 0 and 1, got {delta}")


def _require_valid_parameter(is_valid: bool, message: str) -> None:
    """Raise `InputError` with ``message`` unless ``is_valid``."""
    if not is_valid:
        raise InputError(message, ErrorCode.INVALID_OPTION)
