"""Tooling around the broker that Kafka does not have. None of it loads unless it is used."""
