"""Reduction of the body parts in a pose file to one position for each animal."""
