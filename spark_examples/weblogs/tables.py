"""Events and dead letters, as transformations that the stream and the batch jobs share."""

from collections.abc import Iterator
from contextlib import contextmanager

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs.contract import MAX_CLOCK_SKEW, MAX_LINE_BYTES

# Of a file. The date is in its directory's name. Older files lack the last five.
EVENT_COLUMNS = (
    "event_time TIMESTAMP, client STRING, user STRING, method STRING, path STRING, query STRING, "
    "status SMALLINT, bytes BIGINT, latency_ms DOUBLE, referer STRING, user_agent STRING, "
    "source STRING, partition INT, offset BIGINT, shipped_at TIMESTAMP, "
    "host STRING, forwarded_for STRING, format STRING, extra MAP<STRING, STRING>, "
    "line_number BIGINT"
)

_WHOLE_STAGE = "spark.sql.codegen.wholeStage"
_SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    # Spark 3 otherwise raises at a time that only its former parser would have taken.
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # A JSON key may come twice, or in two letter cases.
    "spark.sql.mapKeyDedupPolicy": "LAST_WIN",
    # It would make the parser one method, too long for the JVM to compile to machine code.
    _WHOLE_STAGE: "false",
    # A file open for each date spares a sort by date.
    "spark.sql.maxConcurrentOutputFileWriters": "4",
    # With collect_list, Spark sorts all of a task's rows once it has met 128 groups.
    "spark.sql.objectHashAggregate.sortBased.fallbackThreshold": "16384",
    # A batch's jobs are small, and planning each again takes longer than it saves.
    "spark.sql.adaptive.enabled": "false",
    # Past 32 files, Spark would run a job to look up those that it is given by name.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": "4096",
}


def configure(spark: SparkSession) -> SparkSession:
    for key, value in _SETTINGS.items():
        spark.conf.set(key, value)
    return spark


@contextmanager
def whole_stage_codegen(spark: SparkSession) -> Iterator[None]:
    """For jobs that parse no lines."""
    spark.conf.set(_WHOLE_STAGE, "true")
    try:
        yield
    finally:
        spark.conf.set(_WHOLE_STAGE, _SETTINGS[_WHOLE_STAGE])


def events(parsed: DataFrame) -> DataFrame:
    clean = _parsed_once(parsed).where(sql.col("reason").isNull()).drop("reason", "line")
    return clean.withColumn("date", sql.to_date("event_time"))


def stored_events(spark: SparkSession, output: str) -> DataFrame:
    """With the schema given, since there may be no file yet to take it from."""
    return spark.read.schema(f"{EVENT_COLUMNS}, date DATE").parquet(f"{output}/events")


def read_files(spark: SparkSession, paths: list[str], columns: str = EVENT_COLUMNS) -> DataFrame:
    return spark.read.schema(columns).parquet(*paths)


def dead_letters(parsed: DataFrame) -> DataFrame:
    dead = _parsed_once(parsed).where(sql.col("reason").isNotNull())
    return dead.select(
        *("partition", "offset", "source", "shipped_at", "reason"),
        readable_line().alias("line"),
        "line_number",
    )


def _parsed_once(parsed: DataFrame) -> DataFrame:
    """The optimiser cannot move a filter past explode, where it would parse each line again."""
    return parsed.withColumn("reason", sql.explode(sql.array("reason")))


def readable_line() -> Column:
    return sql.substring(sql.regexp_replace("line", "^\ufeff", ""), 1, MAX_LINE_BYTES)


def is_from_the_future() -> Column:
    return sql.col("event_time") > sql.col("shipped_at") + sql.lit(MAX_CLOCK_SKEW)


def dead_letter_records(dead_letters: DataFrame) -> DataFrame:
    return keyed_records(dead_letters, "partition", "offset")


def keyed_records(rows: DataFrame, *key: str) -> DataFrame:
    """Spark's Kafka sink may write a row twice. Under its key, the second replaces the first."""
    return rows.select(
        sql.to_json(sql.struct(*key)).alias("key"), sql.to_json(sql.struct("*")).alias("value")
    )
