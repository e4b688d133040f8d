"""The streaming query over the lines topic. It parses each line once, for all three outputs."""

import json
import logging
import time
from dataclasses import dataclass
from datetime import timedelta

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.streaming.query import StreamingQuery

from spark_examples.preflight import SetupError
from spark_examples.stopping import await_queries
from spark_examples.weblogs.batches import BatchWriter
from spark_examples.weblogs.open_windows import OpenWindows
from spark_examples.weblogs.parsing import Dialect, parse, warn_of_absent_keys
from spark_examples.weblogs.storage import Storage
from spark_examples.weblogs.tables import whole_stage_codegen
from spark_examples.weblogs.topics import Topics
from spark_examples.weblogs.waiting import saying_while_busy
from spark_examples.weblogs.windows import Windowing

log = logging.getLogger(__name__)

# It logs a traceback for a batch that is interrupted or fails. A failure is raised by `run`.
logging.getLogger("py4j.clientserver").setLevel(logging.CRITICAL)

_QUIET_S = 10


@dataclass(frozen=True)
class Stream:
    topics: Topics
    output: str
    dialect: Dialect
    window: timedelta
    watermark: timedelta
    lines_per_batch: int
    interval: timedelta | None  # None stops at the topic's present end.
    by_host: bool = False
    idle_timeout: timedelta | None = None
    compacts: bool = False

    def run(self, spark: SparkSession) -> bool:
        """Whether it reached the end, and was not interrupted."""
        windowing = Windowing(self.window, self.by_host)
        windows = OpenWindows(spark, self.topics, windowing, self.watermark, self.idle_timeout)
        with saying_while_busy("preparing the stream"):
            self._claim_output(spark)
            self._warn_of_empty_partitions()
            self._warn_of_other_dialect(Storage(spark, self.output))
            writer = BatchWriter(self.output, windows, compacts=self.compacts)
            query = self._start(spark, writer.checkpoint, watch := _Watch(writer, self.dialect))
        try:
            with whole_stage_codegen(spark):  # For the windows. The query has its own settings.
                has_ended = await_queries(
                    [query], lambda: watch.show(query), lambda: _stop_logging(spark)
                )
        except SetupError as error:
            raise watch.failure or error from None  # Spark's account of it is a traceback.
        writer.finish()
        if not has_ended:
            log.info("stopped; a batch that was not finished will be run again")
        return has_ended

    def _start(self, spark: SparkSession, checkpoint: str, watch: "_Watch") -> StreamingQuery:
        records = (
            spark.readStream.format("kafka")
            .options(**self.topics.for_spark_source())
            .option("subscribe", self.topics.lines)
            .option("startingOffsets", "earliest")
            .option("maxOffsetsPerTrigger", self.lines_per_batch)
            .option("minPartitions", spark.sparkContext.defaultParallelism)
            .load()
        )
        query = (
            parse(records, self.dialect)
            .writeStream.foreachBatch(watch.write)
            .queryName("events")
            .option("checkpointLocation", checkpoint)
        )
        if self.interval is None:
            return query.trigger(availableNow=True).start()
        return query.trigger(processingTime=f"{self.interval.total_seconds():.0f} seconds").start()

    def _claim_output(self, spark: SparkSession) -> None:
        """Spark knows a topic only by name, and would resume a new one at the old one's offsets."""
        path, topic_id = f"{self.output}/topic-id", self.topics.id_of(self.topics.lines)
        spark.range(1, numPartitions=1).select(sql.lit(topic_id)).write.mode("ignore").text(path)
        if any(row.value != topic_id for row in spark.read.text(path).collect()):
            raise SetupError(
                f"{self.output} was written from another topic than this {self.topics.lines}: "
                "choose a new --output"
            )

    def _warn_of_other_dialect(self, storage: Storage) -> None:
        path, dialect = f"{self.output}/dialect", repr(self.dialect)
        if storage.exists(path) and storage.read(path) != dialect:
            log.warning(
                "--log-format, --json-key, --time-zone or --latency-unit has changed, and lines "
                "that were read before are not read again: for those, use a new --name, or backfill"
            )
            storage.delete(path)
        if not storage.exists(path):
            storage.write(path, dialect)

    def _warn_of_empty_partitions(self) -> None:
        count = self.topics.partition_count(self.topics.lines)
        for partition in range(count if count > 1 and not self.idle_timeout else 0):
            if not self.topics.end_offset(self.topics.lines, partition):
                log.warning(
                    "partition %d has no lines, and keeps every window open: see --idle-timeout",
                    partition,
                )


class _Watch:
    """Says how far the stream is, and keeps the error that stopped it."""

    def __init__(self, writer: BatchWriter, dialect: Dialect) -> None:
        self.failure: Exception | None = None
        self._writer = writer
        self._dialect = dialect
        self._has_checked_keys = False
        self._shown_batch: int | None = None
        self._shown_at = self._idle_at = time.monotonic()

    def write(self, parsed: DataFrame, batch: int) -> None:
        try:
            if not self._has_checked_keys:
                self._has_checked_keys = warn_of_absent_keys(parsed, self._dialect)
            self._writer.write(parsed, batch)
        except Exception as error:
            self.failure = error
            # Spark overflows its stack when it searches a JVM's traceback that has come back.
            raise RuntimeError("the batch did not finish") from None

    def show(self, query: StreamingQuery) -> None:
        now, progress = time.monotonic(), query.lastProgress
        if progress and progress["numInputRows"] and progress["batchId"] != self._shown_batch:
            (source,) = progress["sources"]
            done, end = (_total(source[which]) for which in ("endOffset", "latestOffset"))
            log.info("at offset %s of %s", f"{done:,}", f"{max(done, end):,}")
            self._shown_batch, self._idle_at = progress["batchId"], now
        elif not query.status["isTriggerActive"] and progress:
            self._idle_at = now
        elif now - max(self._idle_at, self._shown_at) > _QUIET_S:
            log.info("working on a batch: %.0f s", now - self._idle_at)
            self._shown_at = now


def _stop_logging(spark: SparkSession) -> None:
    """Each cancelled task would log a traceback."""
    spark.sparkContext.setLogLevel("OFF")


def _total(offsets: object) -> int:
    """Of all partitions. pyspark gives them as a dict, as its repr or as JSON, by version."""
    by_topic = json.loads(str(offsets).replace("'", '"').replace("None", "null")) or {}
    return sum(sum(partitions.values()) for partitions in by_topic.values())
