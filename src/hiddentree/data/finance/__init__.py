"""Extraction of closing prices from providers' table layouts, and their download."""
