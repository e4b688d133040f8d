"""A partition's log on disk: segments, indexes, producer state, leader epochs and recovery."""
