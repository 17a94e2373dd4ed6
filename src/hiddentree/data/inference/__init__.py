"""Inference of what each column holds: its type, identifiers and missing-value codes."""
