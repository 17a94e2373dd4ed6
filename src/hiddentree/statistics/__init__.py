"""Encoded datasets and their pairwise statistics, which are the only input of a learner."""
