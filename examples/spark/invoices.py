"""A streaming job that writes an invoice for each order."""

from pathlib import Path

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from pyspark.sql.streaming.query import StreamingQuery


def start(
    spark: SparkSession, bootstrap_servers: str, checkpoint: Path, *, idempotence: bool = True
) -> StreamingQuery:
    orders = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", bootstrap_servers)
        .option("subscribe", "orders")
        .option("startingOffsets", "earliest")
        .load()
        .select(F.from_json(F.col("value").cast("string"), "id INT, cents INT").alias("order"))
    )
    invoice = F.struct(F.col("order.id").alias("order_id"), "order.cents")
    return (
        orders.select(F.to_json(invoice).alias("value"))
        .writeStream.format("kafka")
        .option("kafka.bootstrap.servers", bootstrap_servers)
        # Without it, a batch whose reply is lost is stored again when the producer retries.
        .option("kafka.enable.idempotence", idempotence)
        .option("topic", "invoices")
        .option("checkpointLocation", str(checkpoint))
        .start()
    )
