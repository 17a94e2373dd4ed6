"""Noise channels, the user's specification of them, and their deconvolution."""
