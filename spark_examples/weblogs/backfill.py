"""The stream's transformations as batch jobs, to which nothing is late."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.preflight import SetupError
from spark_examples.weblogs import tables
from spark_examples.weblogs.parsing import Dialect, parse, warn_of_absent_keys
from spark_examples.weblogs.retraction import retract_other_windows
from spark_examples.weblogs.topics import Topics
from spark_examples.weblogs.windows import Windowing


@dataclass(frozen=True)
class Backfill:
    topics: Topics
    dialect: Dialect
    window: timedelta
    offsets: Mapping[int, range]  # By partition. With none, the whole topic.
    since: datetime | None
    until: datetime | None
    by_host: bool = False

    def check(self) -> None:
        """Spark would wait minutes for offsets that do not exist."""
        topic = self.topics.lines
        count = self.topics.partition_count(topic)
        for partition, offsets in self.offsets.items():
            if partition >= count:
                raise SetupError(f"{topic} has no partition {partition}")
            if offsets.stop > (end := self.topics.end_offset(topic, partition)):
                raise SetupError(f"partition {partition} ends at offset {end}, not {offsets.stop}")
        if self.since and self.until and self.since >= self.until:
            raise SetupError("--since must be before --until")

    def write(self, spark: SparkSession, into: str) -> dict[str, int]:
        """Three Parquet tables that must not exist yet. Gives the rows in each."""
        parsed = parse(self._records(spark), self.dialect)
        warn_of_absent_keys(parsed, self.dialect)
        # Or each table would read the topic again, up to an end that has moved meanwhile.
        parsed.persist(StorageLevel.DISK_ONLY)
        try:
            wanted, time = parsed, sql.coalesce("event_time", "shipped_at")
            if self.since:
                wanted = wanted.where(time >= sql.lit(self.since))
            if self.until:
                wanted = wanted.where(time < sql.lit(self.until))
            events, windowing = tables.events(wanted), Windowing(self.window, self.by_host)
            totals = windowing.totals(events.where(~tables.is_from_the_future()))
            outputs = {
                "events": events,
                "dead-letters": tables.dead_letters(wanted),
                "windows": windowing.table(totals),
            }
            for name, rows in outputs.items():
                rows.write.parquet(f"{into}/{name}", partitionBy="date" if rows is events else None)
            return {name: rows.count() for name, rows in outputs.items()}
        finally:
            parsed.unpersist()

    def _records(self, spark: SparkSession) -> DataFrame:
        whole = {"subscribe": self.topics.lines}
        which = self.topics.for_offsets(self.offsets) if self.offsets else whole
        return (
            spark.read.format("kafka")
            .options(**self.topics.for_spark_source(), **which)
            .option("minPartitions", spark.sparkContext.defaultParallelism)
            .load()
        )


def recount(
    spark: SparkSession, topics: Topics, output: str, window: timedelta, *, by_host: bool = False
) -> None:
    """Publish every window again from the stream's Parquet, which has the late events too."""
    events = tables.stored_events(spark, output).where(~tables.is_from_the_future())
    windowing = Windowing(window, by_host)
    every = windowing.records(windowing.totals(events)).persist(StorageLevel.DISK_ONLY)
    try:
        topics.publish(every, topics.windows)
        retract_other_windows(spark, topics, windowing, every)
    finally:
        every.unpersist()
