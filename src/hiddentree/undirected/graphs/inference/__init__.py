"""How far a graphical model can be trusted: intervals, support, and tests of the model.

Every statistic here is a correlation between two linear combinations of features. To first order,
its error is the mean of its influence function over the rows, as in
`hiddentree.undirected.intervals`. So one sandwich estimator serves all distributions and designs.
"""
