"""Probability distributions on a forest, with the noise channels of their nodes."""
