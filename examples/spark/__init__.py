"""A Spark job, and its tests under `--kafka-chaos`. See docs/use/spark.md."""
