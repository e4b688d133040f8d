"""The three outputs, as transformations that the stream and the batch jobs share."""

from datetime import timedelta

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs.contract import MAX_CLOCK_SKEW, MAX_LINE_BYTES
from spark_examples.weblogs.parsing import Dialect, parse

# A percentile's rank is off by at most one part in this many.
_PERCENTILE_ACCURACY = 1000
# With this, a window's key and value fit in a Kafka record whatever was asked for.
_MAX_PATH_LENGTH = 1024

_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    # Spark 3 otherwise raises at a time that only its former parser would have taken.
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # With percentiles, Spark sorts all of a task's rows once it has met 128 groups.
    "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "16384",
    "spark.sql.streaming.multipleWatermarkPolicy": "min",
}


def configure(spark: SparkSession) -> SparkSession:
    for key, value in _SETTINGS.items():
        spark.conf.set(key, value)
    return spark


def events(parsed: DataFrame) -> DataFrame:
    clean = parsed.where(sql.col("reason").isNull()).drop("reason", "line")
    return clean.withColumn("date", sql.to_date("event_time"))


def stored_events(spark: SparkSession, output: str) -> DataFrame:
    """With the schema given, since there may be no file yet to take it from."""
    record = "key BINARY, value BINARY, partition INT, offset BIGINT, timestamp TIMESTAMP"
    schema = events(parse(spark.createDataFrame([], record), Dialect())).schema
    return spark.read.schema(schema).parquet(f"{output}/events")


def dead_letters(parsed: DataFrame) -> DataFrame:
    line = sql.substring(sql.regexp_replace("line", "^\ufeff", ""), 1, MAX_LINE_BYTES)
    return parsed.where(sql.col("reason").isNotNull()).select(
        "partition", "offset", "source", "shipped_at", "reason", line.alias("line")
    )


def is_from_the_future() -> Column:
    return sql.col("event_time") > sql.col("shipped_at") + sql.lit(MAX_CLOCK_SKEW)


def windows(events: DataFrame, length: timedelta) -> DataFrame:
    """The caller leaves out events from the future, before any watermark can see them."""
    seconds, status = int(length.total_seconds()), sql.col("status")
    path = sql.coalesce(sql.substring("path", 1, _MAX_PATH_LENGTH), sql.lit("-"))
    totals = events.groupBy(sql.window("event_time", f"{seconds} seconds"), path.alias("path")).agg(
        sql.count("*").alias("requests"),
        sql.count_if(status.between(400, 499)).alias("client_errors"),
        sql.count_if(status.between(500, 599)).alias("errors"),
        sql.try_sum("bytes").alias("bytes"),
        sql.percentile_approx("latency_ms", [0.5, 0.95, 0.99], _PERCENTILE_ACCURACY).alias("ranks"),
    )
    return totals.select(
        sql.col("window.start").alias("start"),
        sql.lit(seconds).alias("seconds"),
        *("path", "requests", "client_errors", "errors"),
        (sql.col("errors") / sql.col("requests")).alias("error_rate"),
        "bytes",
        *(sql.get("ranks", n).alias(f"p{rank}_ms") for n, rank in enumerate((50, 95, 99))),
    )


def dead_letter_records(dead_letters: DataFrame) -> DataFrame:
    return _keyed(dead_letters, "partition", "offset")


def window_records(windows: DataFrame) -> DataFrame:
    return _keyed(windows, "start", "seconds", "path")


def _keyed(rows: DataFrame, *key: str) -> DataFrame:
    """Spark's Kafka sink may write a row twice. Under its key, the second replaces the first."""
    return rows.select(
        sql.to_json(sql.struct(*key)).alias("key"), sql.to_json(sql.struct("*")).alias("value")
    )
