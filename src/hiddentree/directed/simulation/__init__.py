"""Simulation of random trees of processes, for experiments on their recovery."""
