"""Directed trees and graphs of time series: estimation, and simulation of test systems."""
