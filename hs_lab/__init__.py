"""The `hs` command, and the experiments that combine worlds, agents and observers."""
