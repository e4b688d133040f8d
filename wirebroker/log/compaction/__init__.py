"""Log compaction: rewriting closed segments to keep only the latest record for each key."""
