"""A schema registry with the REST API of Confluent's. It uses the broker only as a Kafka client."""
