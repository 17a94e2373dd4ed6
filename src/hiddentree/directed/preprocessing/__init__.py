"""Removal of outliers, trends, seasonality, level shifts and collinearity, and imputation."""
