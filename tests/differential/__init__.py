"""Sends the same raw requests to wirebroker and to Apache Kafka, and compares the replies."""
