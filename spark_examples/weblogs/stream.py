"""Three streaming queries over the lines topic: events, dead letters and windows."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import reduce

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql
from pyspark.sql.streaming.query import StreamingQuery

from spark_examples.preflight import SetupError
from spark_examples.stopping import await_queries
from spark_examples.weblogs import tables
from spark_examples.weblogs.parsing import Dialect, parse
from spark_examples.weblogs.topics import Topics

log = logging.getLogger(__name__)

# Each watermark costs another read of the topic, though not another parse.
MAX_WATERMARKS = 8


@dataclass(frozen=True)
class Stream:
    topics: Topics
    output: str
    dialect: Dialect
    window: timedelta
    watermark: timedelta
    lines_per_batch: int
    interval: timedelta | None  # None stops at the topic's present end.

    def run(self, spark: SparkSession) -> bool:
        """Whether it reached the end, and was not interrupted."""
        queries = self.start(spark)
        return await_queries(queries, _Progress(queries).show)

    def start(self, spark: SparkSession) -> list[StreamingQuery]:
        self._claim_output(spark)
        records = (
            spark.readStream.format("kafka")
            .options(**self.topics.for_spark_source())
            .option("subscribe", self.topics.lines)
            .option("startingOffsets", "earliest")
            .option("maxOffsetsPerTrigger", self.lines_per_batch)
            .option("minPartitions", spark.sparkContext.defaultParallelism)
            .load()
        )
        parsed = parse(records, self.dialect)
        dead_letters = tables.dead_letter_records(tables.dead_letters(parsed))
        windows = tables.window_records(tables.windows(self._watermarked(records), self.window))
        writers = {
            "events": tables.events(parsed)
            .writeStream.format("parquet")
            .partitionBy("date")
            .option("path", f"{self.output}/events"),
            "dead-letters": dead_letters.writeStream.format("kafka").options(
                **self.topics.for_spark(), topic=self.topics.dead_letters
            ),
            # State of one length is no use for another, so each has its own checkpoint.
            f"windows-{self.window.total_seconds():.0f}s": windows.writeStream.format("kafka")
            .outputMode("update")
            .options(**self.topics.for_spark(), topic=self.topics.windows),
        }
        queries = []
        for name, writer in writers.items():
            writer.queryName(name).option("checkpointLocation", f"{self.output}/checkpoints/{name}")
            if self.interval is None:
                writer.trigger(availableNow=True)
            else:
                writer.trigger(processingTime=f"{self.interval.total_seconds():.0f} seconds")
            queries.append(writer.start())
        return queries

    def _claim_output(self, spark: SparkSession) -> None:
        """Spark knows a topic only by name, and would resume a new one at the old one's offsets."""
        path, topic_id = f"{self.output}/topic-id", self.topics.id_of(self.topics.lines)
        spark.range(1, numPartitions=1).select(sql.lit(topic_id)).write.mode("ignore").text(path)
        if any(row.value != topic_id for row in spark.read.text(path).collect()):
            raise SetupError(
                f"{self.output} was written from another topic than this {self.topics.lines}: "
                "choose a new --output"
            )

    def _watermarked(self, records: DataFrame) -> DataFrame:
        """A watermark for each partition, of which Spark follows the slowest.

        A single one would follow the fastest, and drop the lines of a shipper that is behind.
        """
        partitions = self.topics.partition_count(self.topics.lines)
        count = min(partitions, MAX_WATERMARKS)
        if count < partitions:
            log.warning("%d partitions share %d watermarks", partitions, count)
        for partition in range(partitions if partitions > 1 else 0):
            if not self.topics.end_offset(self.topics.lines, partition):
                log.warning("partition %d has no lines, and keeps every window open", partition)
        shares = (
            tables.events(parse(records.where(sql.col("partition") % count == n), self.dialect))
            .where(~tables.is_from_the_future())
            .select("event_time", "path", "status", "bytes", "latency_ms")
            .withWatermark("event_time", f"{self.watermark.total_seconds():.0f} seconds")
            for n in range(count)
        )
        return reduce(DataFrame.union, shares)


class _Progress:
    def __init__(self, queries: Sequence[StreamingQuery]) -> None:
        self._queries = queries
        self._shown: dict[str, int] = {}

    def show(self) -> None:
        for query in self._queries:
            if not (progress := query.lastProgress) or not progress["numInputRows"]:
                continue
            name, (source,) = progress["name"], progress["sources"]
            if self._shown.get(name) != progress["batchId"]:
                self._shown[name] = progress["batchId"]
                done, end = (_total(source[which]) for which in ("endOffset", "latestOffset"))
                log.info("%-14s at offset %s of %s", name, f"{done:,}", f"{max(done, end):,}")


def _total(offsets: object) -> int:
    """Of all partitions. pyspark gives them as a dict, as its repr or as JSON, by version."""
    by_topic = json.loads(str(offsets).replace("'", '"').replace("None", "null")) or {}
    return sum(sum(partitions.values()) for partitions in by_topic.values())
