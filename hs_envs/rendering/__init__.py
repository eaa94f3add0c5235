"""Draws worlds and clips, for display and as pixel observations."""
