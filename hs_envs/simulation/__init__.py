"""The batched `Worlds`, its components, and the recording of episodes."""
