"""Lagged moments, spectra and tests of dependence between time series."""
