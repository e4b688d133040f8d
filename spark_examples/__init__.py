"""Structured Streaming jobs that read and write Kafka topics."""
