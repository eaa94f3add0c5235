"""The torch networks, their optimisers, and the agent that observes pixels."""
