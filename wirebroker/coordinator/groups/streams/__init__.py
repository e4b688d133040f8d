"""Streams groups: Kafka Streams clients whose tasks the broker assigns (KIP-1071)."""
