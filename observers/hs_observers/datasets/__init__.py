"""Loaders of the public data sets, and of tables that annotate clips."""
