"""Compaction: rewriting closed segments so that each key keeps only its last record."""
