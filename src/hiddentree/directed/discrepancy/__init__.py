"""The discrepancy measure of Etesami, Kiyavash and Coleman, and its estimator."""
