"""Count the words in one topic's values, and write the running totals to another topic."""

import argparse
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from spark_examples.connector import SetupError, find_connector, local_session, require_java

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
        .option("kafka.bootstrap.servers", options.bootstrap_server)
        .option("kafka.isolation.level", "read_committed")
        .option("subscribe", options.source)
        .option("startingOffsets", "earliest")
        .load()
    )
    writer = (
        count_words(records)
        .writeStream.format("kafka")
        .outputMode("update")
        .option("kafka.bootstrap.servers", options.bootstrap_server)
        .option("topic", options.target)
        .option("checkpointLocation", str(checkpoint.absolute()))
    )
    return (writer.trigger(availableNow=True) if options.once else writer).start()


def require_broker(addresses: str) -> None:
    """Fail at once where Spark would retry for minutes."""
    for address in addresses.split(","):
        host, _, port = address.strip().rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise SetupError(f"--bootstrap-server must be HOST:PORT, not {address!r}")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            return
        except (OSError, UnicodeError) as error:
            cause = error
    raise SetupError(f"no broker at {addresses} ({cause}): start one, or give --bootstrap-server")


def parse_options(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m spark_examples.word_count", description=__doc__
    )
    parser.add_argument("source", help="the topic of text to read")
    parser.add_argument("target", help="the topic to write totals to")
    parser.add_argument(
        "--bootstrap-server",
        default="localhost:9092",
        metavar="HOST:PORT",
        help="the broker (default: %(default)s)",
    )
    parser.add_argument(
        "--checkpoint",
        type=Path,
        metavar="DIR",
        help="keep offsets and totals here, and resume from them (default: start afresh)",
    )
    parser.add_argument("--once", action="store_true", help="stop at the source's present end")
    parser.add_argument(
        "--jars", type=Path, metavar="DIR", help="take the Kafka connector from here, offline"
    )
    options = parser.parse_args(arguments)
    if options.source == options.target:
        parser.error("the source and the target must differ, or the job would count its own totals")
    return options


def main(arguments: Sequence[str] | None = None) -> int:
    options = parse_options(arguments)
    try:
        connector = find_connector(options.jars)
        require_java()
        require_broker(options.bootstrap_server)
        spark = local_session("word-count", connector)
    except SetupError as error:
        print(f"word_count: {error}", file=sys.stderr)
        return 1

    from pyspark.errors import StreamingQueryException

    # pyspark's own handler raises in the middle of a call to the JVM, and prints tracebacks.
    interrupted = threading.Event()
    for stop_signal in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop_signal, lambda *_: interrupted.set())
    with tempfile.TemporaryDirectory() as scratch, spark:
        query = start_query(spark, options, options.checkpoint or Path(scratch))
        try:
            while not interrupted.is_set() and not query.awaitTermination(1):
                pass
        except StreamingQueryException as error:
            print(f"word_count: {str(error).splitlines()[0]}", file=sys.stderr)
            return 1
        query.stop()
    return 0


if __name__ == "__main__":
    sys.exit(main())
