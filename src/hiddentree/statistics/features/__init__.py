"""Columns of any kinds as numeric features, whose covariance a graphical model explains."""
