"""The definitions of the terms that a verdict uses."""

import re

# Each term, the pattern that finds it in a verdict, and its definition.
_TERMS = (
    (
        "Resample",
        "resample",
        "a random draw from the data, which is fitted again. An edge's support is the proportion "
        "of resamples that have it",
    ),
    (
        "Explained dependence",
        "of the dependence",
        "the model's gain in likelihood over independent columns, as a percentage of the gain of "
        "a model that fits every pair exactly",
    ),
    (
        "Fit check",
        "fit check|does not explain",
        "a test of whether each pair of columns is as dependent as the model implies",
    ),
    ("Residual correlation", "residual correlation", "the observed minus the implied correlation"),
    ("Pruned edge", "pruned", "one that was removed, because chance could explain it"),
    (
        "Hidden node",
        "hidden node|latent tree",
        "an unmeasured variable that joins three or more others. A latent tree has such nodes",
    ),
    (
        "Factor",
        r"\bfactors?\b",
        "an unmeasured variable that acts on all columns, as a market does",
    ),
    ("Loading", "loading", "a column's correlation with a factor"),
    ("Covariate", "covariate", "a column whose effect is removed from all the others"),
    ("Cluster", "cluster", "the rows of one subject, site or firm, which depend on each other"),
    ("Association", "association", "dependence of any shape, on the scale of a correlation"),
    ("Dispersion", "dispersion", "dependence in variance, on the scale of a correlation"),
    ("Normal scores", "normal scores", "a column's ranks, mapped to a normal distribution"),
    ("Nat", r"\bnats\b", "the unit of mutual information; 0 means independence"),
    (
        "Oriented edge",
        "direction|oriented",
        "one whose source's past predicts its target, and whose reverse the data exclude. It is "
        "written a → b; a →? b has a lag, but its reverse is not excluded",
    ),
    ("Contemporaneous", "contemporaneous", "within one time step, so neither process leads"),
    (
        "Hidden cause",
        "hidden (common )?cause",
        "an unmeasured process that drives two others. If it reaches one first, that one predicts "
        "the other without acting on it",
    ),
    (
        "Significance level",
        "significance level",
        "the accepted rate of edges that arise by chance alone",
    ),
    (
        "Adjusted Rand index",
        "rand index",
        "the agreement of two groupings: 1 if they are equal, and about 0 if they are unrelated",
    ),
)


def define_terms(text: str) -> dict[str, str]:
    """Return the definition of each term that ``text`` uses.

    >>> list(define_terms("2 edges were pruned."))
    ['Pruned edge']
    """
    return {
        term: definition
        for term, pattern, definition in _TERMS
        if re.search(pattern, text, re.IGNORECASE)
    }
