"""Bayesian inverse planning: infers which entities are agents, and their goals."""
