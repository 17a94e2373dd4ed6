"""The claims that a study tests: who makes each, and which kinds of figure show it."""

from typing import NamedTuple

from hiddentree.output.references import Reference
from hiddentree.theorem_names import (
    GAUSSIAN_SUFFICIENT_THEOREM,
    ISING_NECESSARY_THEOREM,
    ISING_SUFFICIENT_THEOREM,
)

_BOUND_FIGURE_KINDS = ("noise", "nodes", "privacy")  # No other figure draws the theorems.


class Claim(NamedTuple):
    """A ``statement``, and the ``paper`` that makes it, which is None for a claim of our own.

    ``origin`` says where the paper makes it, or what is ours. Any of ``figure_kinds`` shows the
    evidence, and the first is preferred.
    """

    statement: str
    paper: Reference | None
    origin: str
    figure_kinds: tuple[str, ...]


NOISE_CLAIM = Claim(
    "Noise raises the samples needed",
    Reference.NOISY_TREES,
    "Section 3 and Figure 1",
    ("noise", "methods", "privacy", "curves", "map"),
)
LOG_GROWTH_CLAIM = Claim(
    "The samples needed grow as the logarithm of the number of nodes",
    Reference.NOISY_TREES,
    "Section 3.2, for Ising trees. For Gaussian trees it claims only the fourth power of the "
    "logarithm",
    ("nodes",),
)
BOUND_CLAIMS = frozendict(
    {
        ISING_SUFFICIENT_THEOREM: Claim(
            "Theorem 1's samples suffice",
            Reference.NOISY_TREES,
            "Theorem 1, for Ising trees",
            _BOUND_FIGURE_KINDS,
        ),
        ISING_NECESSARY_THEOREM: Claim(
            "Theorem 2's samples are necessary",
            Reference.NOISY_TREES,
            "Theorem 2, for the hardest Ising trees",
            _BOUND_FIGURE_KINDS,
        ),
        GAUSSIAN_SUFFICIENT_THEOREM: Claim(
            "Theorem 3's samples suffice, with R = 1",
            Reference.NOISY_TREES,
            "Theorem 3, for Gaussian trees. It leaves the constant R open, so R = 1 is our choice",
            _BOUND_FIGURE_KINDS,
        ),
    }
)
MODEL_FAMILY_CLAIM = Claim(
    "Gaussian trees need more samples than Ising trees",
    Reference.NOISY_TREES,
    "Section 5 and Figure 1. It does not give its Gaussian settings, so we use the Ising tree at "
    "equivalent noise",
    ("methods", "noise", "nodes", "curves", "map"),
)
DISCREPANCY_CLAIM = Claim(
    "The discrepancy measure recovers a latent directed tree",
    Reference.LATENT_DIRECTED_TREES,
    "Theorems 4.2 and 5.2. They take the measure as known, so its estimate from samples is ours",
    ("recovery",),
)
REFINED_METHOD_CLAIM = Claim(
    "The refined method needs fewer samples than Chow-Liu",
    None,
    "The refined method is in neither paper",
    ("methods", "noise", "nodes"),
)
NOISY_COPY_CLAIM = Claim(
    "Noise turns a real table's tree into a random one",
    None,
    f"It repeats, on other data, an experiment of {Reference.NOISY_TREES.narrative_citation}",
    ("copies",),
)
DIRECTED_ESTIMATOR_CLAIM = Claim(
    "Our estimator recovers a latent directed tree",
    None,
    "The estimator is in neither paper",
    ("recovery",),
)
