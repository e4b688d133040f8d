"""Count the words in one topic's values, and write the running totals to another topic."""

import argparse
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spark_examples.connector import launch_settings, start_session
from spark_examples.flags import add_broker_option, add_spark_options
from spark_examples.preflight import SetupError, require_broker
from spark_examples.stopping import await_queries

if TYPE_CHECKING:
    from pyspark.sql import DataFrame, SparkSession
    from pyspark.sql.streaming.query import StreamingQuery


def count_words(records: "DataFrame") -> "DataFrame":
    """From Kafka records to Kafka records: each word as a key, and its count as the value."""
    from pyspark.sql import functions as sql

    text = sql.lower(sql.col("value").cast("string"))
    words = records.select(sql.explode(sql.split(text, r"[^\p{L}\p{M}\p{N}]+")).alias("key"))
    totals = words.where(sql.col("key") != "").groupBy("key").count()
    return totals.select("key", sql.col("count").cast("string").alias("value"))


def start_query(
    spark: "SparkSession", options: argparse.Namespace, checkpoint: Path
) -> "StreamingQuery":
    records = (
        spark.readStream.format("kafka")
        .option("kafka.bootstrap.servers", options.bootstrap_servers)
        .option("kafka.isolation.level", "read_committed")
        .option("subscribe", options.source)
        .option("startingOffsets", "earliest")
        .load()
    )
    writer = (
        count_words(records)
        .writeStream.format("kafka")
        .outputMode("update")
        .option("kafka.bootstrap.servers", options.bootstrap_servers)
        .option("topic", options.target)
        .option("checkpointLocation", str(checkpoint.absolute()))
    )
    return (writer.trigger(availableNow=True) if options.once else writer).start()


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m spark_examples.word_count", description=__doc__
    )
    parser.add_argument("source", help="the topic of text to read")
    parser.add_argument("target", help="the topic to write totals to")
    add_broker_option(parser)
    add_spark_options(parser)
    parser.add_argument(
        "--checkpoint",
        type=Path,
        metavar="DIR",
        help="keep offsets and totals here, and resume from them (default: start afresh)",
    )
    parser.add_argument("--once", action="store_true", help="stop at the source's present end")
    options = parser.parse_args(arguments)
    if options.source == options.target:
        parser.error("the source and the target must differ, or the job would count its own totals")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    try:
        settings = launch_settings(options.master, options.jars)
        require_broker(options.bootstrap_servers)
        with tempfile.TemporaryDirectory() as scratch, start_session("words", settings) as spark:
            await_queries([start_query(spark, options, options.checkpoint or Path(scratch))])
    except SetupError as error:
        print(f"word_count: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
