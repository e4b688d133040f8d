"""Broker settings, and topic and group configs, under Kafka's names."""
