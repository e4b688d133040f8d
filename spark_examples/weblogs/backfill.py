"""The stream's transformations as batch jobs, to which nothing is late."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta

from pyspark import StorageLevel
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.preflight import SetupError
from spark_examples.weblogs import tables
from spark_examples.weblogs.parsing import Dialect, parse
from spark_examples.weblogs.topics import Topics


@dataclass(frozen=True)
class Backfill:
    topics: Topics
    dialect: Dialect
    window: timedelta
    offsets: Mapping[int, range]  # By partition. With none, the whole topic.
    since: datetime | None
    until: datetime | None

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
        time = sql.coalesce("event_time", "shipped_at")
        if self.since:
            parsed = parsed.where(time >= sql.lit(self.since))
        if self.until:
            parsed = parsed.where(time < sql.lit(self.until))
        # Or each table would read the topic again, up to an end that has moved meanwhile.
        parsed.persist(StorageLevel.DISK_ONLY)
        try:
            events = tables.events(parsed)
            outputs = {
                "events": events,
                "dead-letters": tables.dead_letters(parsed),
                "windows": tables.windows(events.where(~tables.is_from_the_future()), self.window),
            }
            for name, rows in outputs.items():
                rows.write.parquet(f"{into}/{name}", partitionBy="date" if rows is events else None)
            return {name: rows.count() for name, rows in outputs.items()}
        finally:
            parsed.unpersist()

    def _records(self, spark: SparkSession) -> DataFrame:
        topic = self.topics.lines
        which = {"subscribe": topic}
        if offsets := self.offsets:
            which = {
                "assign": json.dumps({topic: list(offsets)}),
                "startingOffsets": json.dumps({topic: {p: r.start for p, r in offsets.items()}}),
                "endingOffsets": json.dumps({topic: {p: r.stop for p, r in offsets.items()}}),
            }
        return (
            spark.read.format("kafka")
            .options(**self.topics.for_spark_source(), **which)
            .option("minPartitions", spark.sparkContext.defaultParallelism)
            .load()
        )


def recount(spark: SparkSession, topics: Topics, output: str, window: timedelta) -> None:
    """Publish every window again from the stream's Parquet, which has the late events too."""
    events = tables.stored_events(spark, output).where(~tables.is_from_the_future())
    records = tables.window_records(tables.windows(events, window))
    records.write.format("kafka").options(**topics.for_spark(), topic=topics.windows).save()
