"""Evaluation of policies by cross-play and by exploitability."""
