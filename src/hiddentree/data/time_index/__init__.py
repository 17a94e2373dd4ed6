"""Dates, time columns and the order of rows."""
