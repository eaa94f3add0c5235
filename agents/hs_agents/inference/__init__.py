"""Runs trained agents on state observations, without torch."""
