"""The 95% confidence interval of each edge's strength.

Every strength is a monotone function of a statistic on the scale of a correlation. To first order,
that statistic's error is the mean of its *influence function* over the rows (Hampel 1974). So one
sandwich estimator gives its variance for any distribution and any sampling design. The interval is
built on Fisher's z, and mapped to the strength's scale.
"""
