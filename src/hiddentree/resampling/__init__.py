"""Resampling schemes and edge support, for undirected and directed fits."""
