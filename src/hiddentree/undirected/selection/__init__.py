"""The choice among a tree, a latent tree, factors and a graph."""
