"""The fit of an undirected tree: structure search, noise, parameters and goodness of fit."""
