"""What the stream does with each batch of parsed lines.

The batch is written to Parquet once, and all else is read from there. Every step can be repeated.
The last one, which lists the files as committed, makes the batch count as done.
"""

import uuid
from collections import Counter

from pyspark.sql import DataFrame
from pyspark.sql import functions as sql

from spark_examples.preflight import SetupError
from spark_examples.weblogs import tables
from spark_examples.weblogs.checkpoints import last_batch_in, offsets_after
from spark_examples.weblogs.compaction import groups_to_merge
from spark_examples.weblogs.events_table import EventsTable
from spark_examples.weblogs.open_windows import OpenWindows
from spark_examples.weblogs.progress import Progress
from spark_examples.weblogs.retraction import retract_dead_letters, retract_other_windows
from spark_examples.weblogs.state import WINDOWS, StateStore
from spark_examples.weblogs.storage import File, Storage
from spark_examples.weblogs.upgrade import catch_up_dead_letters

_NO_DATE = "__HIVE_DEFAULT_PARTITION__"  # How Spark spells null in a directory's name.
_ROW_GROUP_BYTES = 32 << 20  # Each task holds one for each date, in a heap of 1 GB by default.


class BatchWriter:
    def __init__(self, output: str, windows: OpenWindows, *, compacts: bool) -> None:
        """Takes over the output, and makes it ready for the next batch."""
        self.checkpoint = f"{output}/checkpoints/events"
        self._spark, self._topics = windows.spark, windows.topics
        self._output = output
        self._windows = windows
        self._compacts = compacts
        self._storage = Storage(self._spark, output)
        self._states = StateStore(self._storage, output)
        self._states.take_over()
        self._table = EventsTable(self._storage, output)
        self._progress = Progress(windows.windowing.seconds, windows.windowing.by_host)
        self._resume(self._table.last_batch)

    def write(self, parsed: DataFrame, batch: int) -> None:
        if batch <= self._table.last_batch:  # Spark did not live to note that it was done.
            return
        self._states.require_writer()
        staging = self._staging(batch)
        writer = _with_dead_letters(parsed).write.option("parquet.block.size", _ROW_GROUP_BYTES)
        writer.parquet(f"{staging}/lines", partitionBy="date")
        staged = self._storage.find(f"{staging}/lines/date=*/*.parquet")
        dead = [file for file in staged if file.directory.endswith(_NO_DATE)]
        added = [self._table.move_in(batch, f, f.directory) for f in staged if f not in dead]
        if dead:
            self._publish_dead_letters(self._read(dead))
        earlier, state = self._states.windows_of(batch - 1) if batch else None, f"{staging}/state"
        self._windows.update(self._progress, self._read(added), earlier, f"{state}/{WINDOWS}")
        merged, replaced = self._compact(batch, staging)
        self._states.save(batch, self._progress, state)
        self._table.commit(batch, [*added, *merged], replaced)
        self._states.delete_before(batch - 1)  # `reconcile` may be about to read that one.
        for each in self._storage.find(f"{self._output}/staging/*"):
            if int(each.name.partition("-")[0]) <= batch:
                self._storage.delete(each.path)

    def finish(self) -> None:
        """By what is stored, since the stream may have stopped part way through a batch."""
        if self._progress.replaced_files:
            table = EventsTable(self._storage, self._output)
            if progress := self._states.progress(table.last_batch):
                table.delete_replaced(progress.replaced_files)

    def _resume(self, done: int) -> None:
        begun = last_batch_in(self._storage, f"{self.checkpoint}/offsets")
        if begun not in (done, done + 1):
            raise SetupError(
                f"{self._output} has the events of {done + 1} batches, and a checkpoint of "
                f"{begun + 1}: put back what was removed, or choose a new --output"
            )
        found, fresh = self._states.progress(done), self._progress
        if found is None or begun > done:
            ends = offsets_after(self._storage, self.checkpoint, done)
            if found is None and done >= 0:
                catch_up_dead_letters(self._spark, self._storage, self._topics, self._output, ends)
            fresh.dead_letters = dict(retract_dead_letters(self._topics, ends))
        if found:
            fresh.dead_letters, fresh.replaced_files = found.dead_letters, found.replaced_files
            is_alike = (found.window_seconds, found.by_host) == (
                fresh.window_seconds,
                fresh.by_host,
            )
            if is_alike and self._storage.exists(self._states.windows_of(done)):
                self._progress = found
                return
        if done >= 0:
            self._compute_all_windows(done)

    def _compute_all_windows(self, batch: int) -> None:
        state = f"{self._staging(batch)}/state"
        events = tables.stored_events(self._spark, self._output)
        every = self._windows.update(self._progress, events, None, f"{state}/{WINDOWS}")
        retract_other_windows(self._spark, self._topics, self._windows.windowing, every)
        self._states.save(batch, self._progress, state)

    def _staging(self, batch: int) -> str:
        return f"{self._output}/staging/{batch}-{uuid.uuid4().hex}"

    def _read(self, files: list[File]) -> DataFrame:
        return tables.read_files(self._spark, [file.path for file in files])

    def _publish_dead_letters(self, staged: DataFrame) -> None:
        parsed = staged.withColumns({name: sql.col("extra")[name] for name in ("reason", "line")})
        records = tables.dead_letter_records(tables.dead_letters(parsed))
        self._topics.publish(records, self._topics.dead_letters)
        counts = Counter({row[0]: row[1] for row in parsed.groupBy("reason").count().collect()})
        self._progress.dead_letters = dict(counts + Counter(self._progress.dead_letters))

    def _compact(self, batch: int, staging: str) -> tuple[list[File], list[File]]:
        """The new files, and those that they replace."""
        merged, replaced = list[File](), list[File]()
        if not self._table.can_replace_files(batch):
            return merged, replaced
        # Those of the last round, which a query that began before it could still be reading.
        self._table.delete_replaced(self._progress.replaced_files)
        groups = groups_to_merge(self._table.files) if self._compacts else []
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
            "date": sql.when(~is_dead, sql.to_date("event_time")),
            "event_time": sql.when(~is_dead, sql.col("event_time")),  # Spark won't write year 1.
            "extra": sql.when(is_dead, why).otherwise(sql.col("extra")),
        }
    ).drop("reason", "line")
