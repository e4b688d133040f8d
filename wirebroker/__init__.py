"""A Kafka-compatible broker. The public surface is its command line and the wire protocol."""

__version__ = "0.1.0"
