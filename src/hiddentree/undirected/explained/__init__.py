"""The fraction of the pairwise dependence that a fitted model explains."""
