"""Real Kafka clients, run against wirebroker, Apache Kafka or a broker given by address."""
