"""The linear dynamics on a learned graph: its coefficients and its hidden trajectories."""
