"""Snapshots: one file with the topics, records and committed offsets of any Kafka."""
