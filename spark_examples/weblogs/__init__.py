"""Web server logs through Kafka and Spark, exactly once. docs/pipeline.md is the guide."""
