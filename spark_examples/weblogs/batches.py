"""What the stream does with each batch of parsed lines.

The batch is written to Parquet once, and all else is read from there. Every step can be repeated.
The last one, which lists the files as committed, makes the batch count as done.
"""

import uuid
from dataclasses import dataclass
from datetime import timedelta

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs import tables
from spark_examples.weblogs.compaction import groups_to_merge
from spark_examples.weblogs.events_table import EventsTable
from spark_examples.weblogs.progress import PartitionTimes, Progress
from spark_examples.weblogs.state import WINDOWS, StateStore
from spark_examples.weblogs.storage import File, Storage
from spark_examples.weblogs.topics import Topics
from spark_examples.weblogs.upgrade import settle_dead_letters
from spark_examples.weblogs.windows import Windowing

_DEAD = "none"  # In place of a date.


@dataclass(frozen=True)
class BatchSettings:
    windowing: Windowing
    watermark: timedelta
    idle_timeout: timedelta | None
    compacts: bool


class BatchWriter:
    def __init__(
        self, spark: SparkSession, topics: Topics, output: str, settings: BatchSettings
    ) -> None:
        self._spark = spark
        self._topics = topics
        self._output = output
        self._settings = settings
        self._storage = Storage(spark, output)
        self._table = EventsTable(self._storage, output)
        self._states = StateStore(spark, self._storage, output)
        self._progress = Progress(settings.windowing.seconds, settings.windowing.by_host)

    def resume(self) -> None:
        """Windows of another kind, or from before there was this state, are computed anew."""
        if (batch := self._table.last_batch) < 0:
            return
        found, fresh = self._states.progress(batch), self._progress
        if found and (found.window_seconds, found.by_host) == (fresh.window_seconds, fresh.by_host):
            self._progress = found
            return
        if found:
            fresh.dead_letters, fresh.replaced_files = found.dead_letters, found.replaced_files
        else:
            fresh.dead_letters = settle_dead_letters(
                self._spark, self._storage, self._topics, self._output, batch
            )
        prepared = f"{self._staging(batch)}/state"
        self._update_windows(tables.stored_events(self._spark, self._output), None, prepared)
        self._states.save(batch, fresh, prepared)

    def write(self, parsed: DataFrame, batch: int) -> None:
        if batch <= self._table.last_batch:  # Spark did not live to note that it was done.
            return
        staging = self._staging(batch)
        _with_dead_letters(parsed).write.parquet(f"{staging}/lines", partitionBy="date")
        staged = self._storage.find(f"{staging}/lines/date=*/*.parquet")
        dead = [file for file in staged if file.directory.endswith(_DEAD)]
        added = [self._table.move_in(batch, f, f.directory) for f in staged if f not in dead]
        if dead:
            self._publish_dead_letters(self._read(dead))
        earlier = self._states.windows(batch - 1, self._settings.windowing) if batch else None
        self._update_windows(self._read(added), earlier, f"{staging}/state")
        merged, replaced = self._compact(batch, staging)
        self._states.save(batch, self._progress, f"{staging}/state")
        self._table.commit(batch, [*added, *merged], replaced)
        self._states.delete_before(batch - 1)  # `reconcile` may be about to read that one.
        for each in self._storage.find(f"{self._output}/staging/*"):
            if int(each.name.partition("-")[0]) <= batch:
                self._storage.delete(each.path)

    def delete_replaced_files(self) -> None:
        """Some time after their compaction, since a query that began before it reads them."""
        listed = {file.name for file in self._table.files}
        for path in self._progress.replaced_files:
            if path.rpartition("/")[2] not in listed:
                self._storage.delete(path)
        self._progress.replaced_files = []

    def _staging(self, batch: int) -> str:
        return f"{self._output}/staging/{batch}-{uuid.uuid4().hex}"

    def _read(self, files: list[File]) -> DataFrame:
        return tables.read_files(self._spark, [file.path for file in files])

    def _publish_dead_letters(self, staged: DataFrame) -> None:
        parsed = staged.withColumns({name: sql.col("extra")[name] for name in ("reason", "line")})
        records = tables.dead_letter_records(tables.dead_letters(parsed))
        self._topics.publish(records, self._topics.dead_letters)
        self._progress.dead_letters += staged.count()

    def _update_windows(self, events: DataFrame, earlier: DataFrame | None, prepared: str) -> None:
        settings, progress, windowing = self._settings, self._progress, self._settings.windowing
        partition_count = self._topics.partition_count(self._topics.lines)
        progress.advance_watermark(partition_count, settings.watermark, settings.idle_timeout)
        first_open = progress.watermark - windowing.seconds + 1
        credible = events.where(~tables.is_from_the_future()).withColumn("start", windowing.start())
        first_changed = self._note_times(credible, first_open)

        start, on_time = sql.col("start"), credible.where(f"start >= {first_open}")
        if earlier is None:
            totals = windowing.totals(on_time)
        else:
            still_open = earlier.where(start >= first_open).withColumn("is_changed", sql.lit(False))
            totals = windowing.totals(on_time, still_open.where(start >= first_changed))
            totals = totals.unionByName(still_open.where(start < first_changed))
        totals.write.parquet(f"{prepared}/{WINDOWS}")
        saved = tables.read_files(self._spark, [f"{prepared}/{WINDOWS}"], windowing.columns)
        self._topics.publish(windowing.records(saved.where("is_changed")), self._topics.windows)

    def _note_times(self, events: DataFrame, first_open: int) -> int:
        """Gives the start of the first window that changes."""
        rows = events.groupBy("partition").agg(
            sql.expr("max(unix_seconds(event_time))"),
            sql.expr("max(unix_seconds(shipped_at))"),
            sql.expr(f"count_if(start >= {first_open})"),
            sql.expr(f"min(IF(start >= {first_open}, start, NULL))"),
        )
        first_changed = 2**62
        for partition, newest, shipped, count, first in rows.collect():
            self._progress.note(partition, PartitionTimes(newest, shipped))
            self._progress.windowed_events += count
            first_changed = min(first_changed, first or first_changed)
        return first_changed

    def _compact(self, batch: int, staging: str) -> tuple[list[File], list[File]]:
        """The new files, and those that they replace."""
        merged, replaced = list[File](), list[File]()
        if not self._table.can_replace_files(batch):
            return merged, replaced
        self.delete_replaced_files()
        groups = groups_to_merge(self._table.files) if self._settings.compacts else []
        for number, group in enumerate(groups):
            self._read(group).coalesce(1).write.parquet(f"{staging}/merged-{number}")
            for file in self._storage.find(f"{staging}/merged-{number}/*.parquet"):
                merged.append(self._table.move_in(batch, file, group[0].directory))
            replaced += group
        self._progress.replaced_files = [file.path for file in replaced]
        return merged, replaced


def _with_dead_letters(parsed: DataFrame) -> DataFrame:
    """In the events' own columns, so that one pass writes the files of both."""
    is_dead = sql.col("reason").isNotNull()
    why = sql.create_map(sql.lit("reason"), "reason", sql.lit("line"), tables.readable_line())
    return parsed.withColumns(
        {
            "date": sql.when(is_dead, _DEAD).otherwise(sql.to_date("event_time").cast("string")),
            "event_time": sql.when(~is_dead, sql.col("event_time")),  # Parquet refuses year 1.
            "extra": sql.when(is_dead, why).otherwise(sql.col("extra")),
        }
    ).drop("reason", "line")
