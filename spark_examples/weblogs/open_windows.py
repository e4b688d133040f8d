"""Adds events to the windows that are open, and publishes those that change."""

from dataclasses import dataclass
from datetime import timedelta

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs import tables
from spark_examples.weblogs.progress import PartitionTimes, Progress
from spark_examples.weblogs.topics import Topics
from spark_examples.weblogs.windows import Windowing

_NEVER = 2**62


@dataclass(frozen=True)
class OpenWindows:
    spark: SparkSession
    topics: Topics
    windowing: Windowing
    watermark: timedelta
    idle_timeout: timedelta | None

    def update(
        self, progress: Progress, events: DataFrame, earlier: str | None, into: str
    ) -> DataFrame:
        """From the windows in the directory `earlier` to those in `into`. Gives the records."""
        partition_count = self.topics.partition_count(self.topics.lines)
        progress.advance_watermark(partition_count, self.watermark, self.idle_timeout)
        start, first_open = sql.col("start"), progress.watermark - self.windowing.seconds + 1
        credible = events.where(~tables.is_from_the_future())
        credible = credible.withColumn("start", self.windowing.start())
        first_changed = _note_times(progress, credible, first_open)

        on_time = credible.where(start >= first_open)
        if earlier is None:
            totals = self.windowing.totals(on_time)
        else:
            kept = self._read(earlier).where(start >= first_open)
            kept = kept.withColumn("is_changed", sql.lit(False))
            totals = self.windowing.totals(on_time, kept.where(start >= first_changed))
            totals = totals.unionByName(kept.where(start < first_changed))
        totals.write.parquet(into)
        records = self.windowing.records(self._read(into).where("is_changed"))
        self.topics.publish(records, self.topics.windows)
        return records

    def _read(self, directory: str) -> DataFrame:
        return tables.read_files(self.spark, [directory], self.windowing.columns)


def _note_times(progress: Progress, events: DataFrame, first_open: int) -> int:
    """Gives the start of the first window that changes."""
    by_partition = events.groupBy("partition").agg(
        sql.expr("max(unix_seconds(event_time))").alias("newest"),
        sql.expr("max(unix_seconds(shipped_at))").alias("shipped"),
        sql.expr(f"count_if(start >= {first_open})").alias("on_time"),
        sql.expr(f"min(IF(start >= {first_open}, start, {_NEVER}))").alias("first_start"),
    )
    rows = by_partition.collect()
    progress.note({row.partition: PartitionTimes(row.newest, row.shipped) for row in rows})
    progress.windowed_events += sum(row.on_time for row in rows)
    return min((int(row.first_start) for row in rows), default=_NEVER)
