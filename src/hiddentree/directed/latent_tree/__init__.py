"""Directed trees of time series, which may have hidden processes."""
