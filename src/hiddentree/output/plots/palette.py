"""The color of each method and theorem, which is the same in every figure."""

from collections.abc import Sequence
from itertools import cycle

from hiddentree.theorem_names import (
    GAUSSIAN_SUFFICIENT_THEOREM,
    ISING_NECESSARY_THEOREM,
    ISING_SUFFICIENT_THEOREM,
)

# Okabe and Ito's palette, which stays distinct under color blindness, and three of Paul Tol's.
_BUILTIN_COLORS = frozendict(
    {
        "correlation": "#0072b2",
        "chow-liu": "#e69f00",
        "refined": "#009e73",
        "latent": "#56b4e9",
        "auto": "#332288",
        "discrepancy": "#999933",
        ISING_SUFFICIENT_THEOREM: "#d55e00",
        ISING_NECESSARY_THEOREM: "#cc79a7",
        GAUSSIAN_SUFFICIENT_THEOREM: "#882255",
    }
)
_USER_METHOD_COLORS = "#000000", "#44aa99", "#aa4499", "#8c564b", "#777777", "#ee3377"


def build_palette(user_methods: Sequence[str] = ()) -> dict[str, str]:
    """Return the color of each built-in method, each theorem, and each of ``user_methods``.

    ``user_methods`` must list every user-defined method of a study, so that all figures agree.
    """
    return dict(zip(user_methods, cycle(_USER_METHOD_COLORS), strict=False)) | dict(_BUILTIN_COLORS)
