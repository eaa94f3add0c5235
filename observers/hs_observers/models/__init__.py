"""The built-in observer models."""
