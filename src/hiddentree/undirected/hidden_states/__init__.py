"""Fit a hidden Chow-Liu tree, in which every column is emitted by a discrete hidden node."""
