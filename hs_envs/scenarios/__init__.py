"""Scenario definitions: rooms, entities and links. This layer imports no simulation code."""
