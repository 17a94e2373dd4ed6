"""Maximum-likelihood trees for columns that are observed with noise."""
