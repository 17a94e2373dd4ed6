"""Readers that turn files and in-memory tables into DataFrames of undecoded values."""
