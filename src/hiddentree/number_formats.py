"""The formats of p-values and proportions that pages, figures, notes and verdicts share."""

# A tail probability underflows, or is clipped, at up to 1e-300. An adjustment for multiple tests
# then multiplies it by under 1e10.
_MIN_SHOWN_P_VALUE = 1e-290
_ROUND_OFF_TOLERANCE = 1e-9  # 100 * 0.29 is just under 29.


def format_p_value(p_value: float, digit_count: int = 2) -> str:
    """Format ``p_value`` to ``digit_count`` significant digits; as a bound if it may underflow.

    >>> format_p_value(0.01234), format_p_value(0.0)
    ('0.012', '<1e-290')
    """
    if p_value < _MIN_SHOWN_P_VALUE:
        return f"<{_MIN_SHOWN_P_VALUE:g}"
    return f"{p_value:.{digit_count}g}"


def format_p_clause(p_value: float, digit_count: int = 2) -> str:
    """Return `format_p_value` as an equation or an inequality, for a sentence.

    >>> format_p_clause(0.01234, digit_count=3), format_p_clause(0.0)
    ('p = 0.0123', 'p < 1e-290')
    """
    return f"p = {format_p_value(p_value, digit_count)}".replace("= <", "< ")


def format_floored_percent(proportion: float) -> str:
    """Format ``proportion``, a support or an explained fraction, as a percentage, rounded down.

    Rounding up could show a value at a threshold of the verdict that it does not reach.

    >>> format_floored_percent(0.895), format_floored_percent(0.29)
    ('89%', '29%')
    """
    return f"{int(100 * proportion + _ROUND_OFF_TOLERANCE)}%"
