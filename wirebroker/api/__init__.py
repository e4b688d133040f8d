"""One file per Kafka API, and the dispatcher that finds it."""
