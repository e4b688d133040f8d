"""A small Kafka client, for the commands, the console, seeds and the test helpers."""
