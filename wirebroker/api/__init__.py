"""The request handlers (Kafka's KafkaApis): one module per API, and the dispatcher."""
