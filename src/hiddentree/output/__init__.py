"""Saved trees, exports, figures and pages."""
