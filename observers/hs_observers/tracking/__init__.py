"""Detects and tracks moving shapes in a video."""
