"""`Clips`, the recordings that observers read, with their resampling, saving and loading."""
