"""Converts any table to the standard table of `clips.schema`, and that to `Clips`."""
