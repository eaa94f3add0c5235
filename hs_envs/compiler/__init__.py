"""Converts a scenario to the model struct that kernels read."""
