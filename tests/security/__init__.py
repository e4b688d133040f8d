"""Run with `--broker kafka`, those that use `secured` show what Kafka does."""
