"""Checks that each line that the shippers committed came out once."""

from collections import Counter
from dataclasses import dataclass

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs import tables
from spark_examples.weblogs.positions import PositionStore
from spark_examples.weblogs.results import count_dead_letters, read_windows
from spark_examples.weblogs.topics import Topics


@dataclass(frozen=True)
class Reconciliation:
    lines: int
    events: int
    distinct_events: int
    future_events: int
    windowed_events: int
    dead_letters: Counter[str]
    # From the newest window on, those in no window. None of these can have been late.
    awaited_events: int = 0

    @property
    def late_events(self) -> int:
        """Spark's numRowsDroppedByWatermark would not do: it counts partly aggregated rows."""
        return self.events - self.future_events - self.windowed_events - self.awaited_events

    @property
    def fault(self) -> str | None:
        missing = self.lines - self.events - self.dead_letters.total()
        if repeated := self.events - self.distinct_events:
            return f"{repeated:,} events are repeated in Parquet"
        if missing > 0:
            return f"{missing:,} lines have not come out: let the stream catch up"
        if missing < 0:
            return f"{-missing:,} more came out than the shippers sent: is there another producer?"
        if self.awaited_events > 0:
            return f"{self.awaited_events:,} events are in no window yet: let the stream catch up"
        if self.late_events < 0:
            return f"the windows count {-self.late_events:,} events that are not in Parquet"
        return None

    def __str__(self) -> str:
        dead = self.dead_letters.total()
        rows = [
            (self.lines, "lines in"),
            (self.events, "events in Parquet"),
            (self.windowed_events, "  in windows"),
            (self.late_events, "  too late for their window"),
            (self.future_events, "  dated in the future"),
            (dead, "dead letters"),
            *((count, f"  {reason}") for reason, count in self.dead_letters.most_common()),
        ]
        balance = f"{self.lines:,} lines in = {self.events:,} events + {dead:,} dead letters"
        verdict = f"NOT RECONCILED: {self.fault}" if self.fault else f"Reconciled: {balance}"
        return "\n".join([*(f"{count:>13,}  {what}" for count, what in rows), verdict])


def reconcile(spark: SparkSession, topics: Topics, output: str) -> Reconciliation:
    windows = read_windows(topics)
    newest = max((window.start for window in windows), default=None)
    is_recent = sql.col("event_time") >= sql.lit(newest) if newest else sql.lit(True)
    totals = tables.stored_events(spark, output).agg(
        sql.count("*"),
        sql.count_distinct("partition", "offset"),
        sql.count_if(tables.is_from_the_future()),
        sql.count_if(is_recent & ~tables.is_from_the_future()),
    )
    ((events, distinct, future, recent),) = totals.collect()
    return Reconciliation(
        lines=PositionStore(topics.latest(topics.positions)).lines,
        events=events,
        distinct_events=distinct,
        future_events=future,
        windowed_events=sum(window.requests for window in windows),
        dead_letters=count_dead_letters(topics),
        awaited_events=max(recent - sum(w.requests for w in windows if w.start == newest), 0),
    )
