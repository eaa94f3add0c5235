"""Training runs: their configuration, phases and checkpoints."""
