"""Gaussian graphical models of features: a sparse graph or a tree, with covariates and factors."""
