"""One partition on disk: segments, indexes, producer state, epochs and recovery."""
