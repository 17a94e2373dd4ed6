"""Estimators for scikit-learn. They never drop or reorder a row or a column."""

from hiddentree.estimators.covariance import TreeCovariance
from hiddentree.estimators.density import TreeDensity
from hiddentree.estimators.imputer import TreeImputer

__all__ = ["TreeCovariance", "TreeDensity", "TreeImputer"]
