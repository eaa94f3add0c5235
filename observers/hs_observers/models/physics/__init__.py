"""The violation-of-physics index, and the network that predicts the motion of objects."""
