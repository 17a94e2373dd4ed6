"""Fits that go beyond one tree: with further edges, covariates or hidden factors."""
