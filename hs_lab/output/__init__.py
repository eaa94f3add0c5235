"""Output directories: staged writes, the manifest of written files, and resumable shards."""
