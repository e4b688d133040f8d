"""What the container image runs under the names that Kafka's images use."""
