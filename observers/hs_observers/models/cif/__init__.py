"""Conditional interactive fields (Shu et al. 2018)."""
