"""Builds, serves and analyses behavioural studies that run in a browser."""
