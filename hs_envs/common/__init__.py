"""Utilities that all four packages share. They import no other subpackage."""
