"""A Gaussian graphical model of the columns' features, with covariates and hidden factors."""
