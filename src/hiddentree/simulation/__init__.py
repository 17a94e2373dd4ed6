"""Monte Carlo simulation of a known tree: sampling, error curves and sample size planning."""
