"""Checks that each line that the shippers committed came out once, and that few were rejected."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime

from pyspark.sql import SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs import tables
from spark_examples.weblogs.checkpoints import last_batch_in
from spark_examples.weblogs.contract import BLANK, COMMENT, MAX_REJECT_SHARE
from spark_examples.weblogs.events_table import lists_directory
from spark_examples.weblogs.positions import PositionStore
from spark_examples.weblogs.progress import Progress
from spark_examples.weblogs.results import DeadLetter, printable, read_dead_letters, stored_windows
from spark_examples.weblogs.state import StateStore
from spark_examples.weblogs.storage import Storage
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
    expired_events: int = 0  # Their windows have expired.
    expired_dead_letters: Counter[str] = field(default_factory=Counter)
    samples: Mapping[str, DeadLetter] = field(default_factory=dict)  # By reason.
    max_reject_share: float = MAX_REJECT_SHARE
    formats: Counter[str] = field(default_factory=Counter)  # Of the events.
    events_without_latency: int = 0

    @property
    def late_events(self) -> int:
        counted = self.windowed_events + self.expired_events + self.awaited_events
        return self.events - self.future_events - counted

    @property
    def rejects(self) -> int:
        every = self.dead_letters + self.expired_dead_letters
        return every.total() - every[BLANK] - every[COMMENT]

    @property
    def fault(self) -> str | None:
        """A line that was lost or repeated."""
        missing = self.lines - self.events - self._all_dead_letters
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

    @property
    def has_too_many_rejects(self) -> bool:
        return self.rejects > 0 and self._reject_share > self.max_reject_share

    @property
    def verdict(self) -> str:
        if self.fault:
            return f"NOT RECONCILED: {self.fault}"
        if self.has_too_many_rejects:
            return (
                f"TOO MANY REJECTS: {self.rejects:,} of {self.rejects + self.events:,} lines "
                f"({self._reject_share:.1%}), and --max-rejects is {self.max_reject_share * 100:g}%"
            )
        balance = f"{self.events:,} events + {self._all_dead_letters:,} dead letters"
        return f"Reconciled: {self.lines:,} lines in = {balance}"

    def rows(self) -> Iterator[str]:
        def row(count: int, what: str) -> str:
            return f"{count:>13,}  {what}"

        yield row(self.lines, "lines in")
        yield row(self.events, "events in Parquet")
        yield row(self.windowed_events, "  in windows")
        if self.expired_events:
            yield row(self.expired_events, "  in windows that have expired")
        yield row(self.late_events, "  too late for their window")
        yield row(self.future_events, "  dated in the future")
        for name, count in self.formats.most_common():
            yield row(count, f"  read as {name}")
        if self.events_without_latency:
            hint = "for one that is a bare number, give --latency-unit"
            yield row(self.events_without_latency, f"  without a latency: {hint}")
        yield row(self._all_dead_letters, "dead letters")
        if self.expired_dead_letters:
            yield row(self.expired_dead_letters.total(), "  expired")
        for reason, count in self.dead_letters.most_common():
            yield row(count, f"  {reason}")
            if sample := self.samples.get(reason):
                number = f":{sample.line_number}" if sample.line_number else ""
                yield f"{'':19}{printable(sample.source or '-')}{number}: {printable(sample.line)}"

    def __str__(self) -> str:
        return "\n".join([*self.rows(), self.verdict])

    @property
    def _all_dead_letters(self) -> int:
        return self.dead_letters.total() + self.expired_dead_letters.total()

    @property
    def _reject_share(self) -> float:
        return self.rejects / (self.rejects + self.events)


def reconcile(
    spark: SparkSession, topics: Topics, output: str, max_reject_share: float = MAX_REJECT_SHARE
) -> Reconciliation:
    windowed, newest, in_newest = _windowed_events(topics)
    dead_letters = read_dead_letters(topics)
    is_recent = sql.col("event_time") >= sql.lit(newest) if newest else sql.lit(True)
    stored = tables.stored_events(spark, output)
    totals = stored.agg(
        sql.count("*"),
        sql.count_distinct("partition", "offset"),
        sql.count_if(tables.is_from_the_future()),
        sql.count_if(is_recent & ~tables.is_from_the_future()),
        sql.count("latency_ms"),
    )
    ((events, distinct, future, recent, timed),) = totals.collect()
    formats = stored.where("format IS NOT NULL").groupBy("format").count().collect()
    awaited = max(recent - in_newest, 0)
    expired_events, expired_dead_letters = 0, Counter[str]()
    if written := _progress(spark, output):
        if any(topics.start_offsets(topics.windows).values()):
            expired_events, awaited = max(written.windowed_events - windowed, 0), 0
        if any(topics.start_offsets(topics.dead_letters).values()):
            expired_dead_letters = Counter(written.dead_letters) - dead_letters.counts
    return Reconciliation(
        lines=PositionStore(topics.latest(topics.positions)).lines,
        events=events,
        distinct_events=distinct,
        future_events=future,
        windowed_events=windowed,
        dead_letters=dead_letters.counts,
        awaited_events=awaited,
        expired_events=expired_events,
        expired_dead_letters=expired_dead_letters,
        samples=dead_letters.first,
        max_reject_share=max_reject_share,
        formats=Counter({row[0]: row[1] for row in formats}),
        events_without_latency=events - timed,
    )


def _windowed_events(topics: Topics) -> tuple[int, datetime | None, int]:
    """How many are in windows, the newest start, and how many are in the windows that have it."""
    total, newest, in_newest = 0, None, 0
    with stored_windows(topics) as windows:
        for window in windows:
            total += window.requests
            if newest is None or window.start > newest:
                newest, in_newest = window.start, 0
            if window.start == newest:
                in_newest += window.requests
    return total, newest, in_newest


def _progress(spark: SparkSession, output: str) -> Progress | None:
    storage = Storage(spark, output)
    last_batch = last_batch_in(storage, lists_directory(output))
    return StateStore(storage, output).progress(last_batch)
