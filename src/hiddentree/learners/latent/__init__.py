"""Latent trees: trees with hidden nodes, learned from the correlations of independent rows."""
