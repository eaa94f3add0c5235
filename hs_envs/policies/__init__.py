"""Policies, which map a batch of observations to a batch of actions."""
