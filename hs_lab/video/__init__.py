"""Clip transforms, and rendering of clips to video and image files."""
