"""Takes over an output that three queries wrote: of events, of dead letters and of windows.

The events' checkpoint is resumed as it is, and windows are computed again from the events. The
dead letters' query may have stopped before the events' or after it, and is made to agree.
"""

import json
import logging

from confluent_kafka import Producer
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.preflight import SetupError
from spark_examples.weblogs import tables
from spark_examples.weblogs.events_table import last_batch_in
from spark_examples.weblogs.parsing import Dialect, parse
from spark_examples.weblogs.storage import Storage
from spark_examples.weblogs.topics import PATIENCE_S, Topics

log = logging.getLogger(__name__)


def settle_dead_letters(
    spark: SparkSession, storage: Storage, topics: Topics, output: str, last_batch: int
) -> int:
    """Gives how many there are then."""
    log.info("taking over %s: its windows are computed again", output)
    checkpoint = f"{output}/checkpoints/dead-letters"
    ends = _offsets(storage, f"{output}/checkpoints/events", last_batch)
    starts = _offsets(storage, checkpoint, last_batch_in(storage, f"{checkpoint}/commits"))
    if behind := {
        n: range(starts.get(n, 0), end) for n, end in ends.items() if starts.get(n, 0) < end
    }:
        missing = _not_in_events(spark, topics, output, behind)
        topics.publish(tables.dead_letter_records(missing), topics.dead_letters)

    # Those past the events' end are parsed again, and may be events now.
    producer, kept = Producer(topics.for_client({})), 0
    for key in topics.latest(topics.dead_letters):
        where = json.loads(key)
        if where["offset"] < ends.get(where["partition"], 0):
            kept += 1
            continue
        while len(producer) > 10_000:
            producer.poll(0.05)
        producer.produce(topics.dead_letters, None, key)
    if producer.flush(PATIENCE_S):
        raise SetupError(f"cannot write to {topics.dead_letters}")
    return kept


def _offsets(storage: Storage, checkpoint: str, batch: int) -> dict[int, int]:
    """By partition, after that batch. They are the last line of Spark's file."""
    if batch < 0:
        return {}
    (by_partition,) = json.loads(
        storage.read(f"{checkpoint}/offsets/{batch}").split("\n")[-1]
    ).values()
    return {int(partition): offset for partition, offset in by_partition.items()}


def _not_in_events(
    spark: SparkSession, topics: Topics, output: str, offsets: dict[int, range]
) -> DataFrame:
    """Not by `reason`, since a line that is read now may have been refused then."""
    records = (
        spark.read.format("kafka")
        .options(**topics.for_spark_source(), **topics.for_offsets(offsets), failOnDataLoss=False)
        .load()
    )
    first = min(each.start for each in offsets.values())
    events = tables.stored_events(spark, output).where(f"offset >= {first}")
    parsed = parse(records.join(events, ["partition", "offset"], "left_anti"), Dialect())
    reason = sql.coalesce("reason", sql.lit("not in common, combined or JSON format"))
    return tables.dead_letters(parsed.withColumn("reason", reason))
