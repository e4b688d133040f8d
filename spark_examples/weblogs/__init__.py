"""Web server logs through Kafka and Spark, exactly once. docs/use/pipeline.md is the guide."""
