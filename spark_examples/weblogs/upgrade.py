"""Takes over an output that three queries wrote: of events, of dead letters and of windows.

The events' checkpoint is resumed as it is, and windows are computed again from the events. The
dead letters' query may have stopped before the events', and then has lines to catch up on.
"""

import logging

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.weblogs import tables
from spark_examples.weblogs.checkpoints import last_batch_in, offsets_after
from spark_examples.weblogs.parsing import Dialect, parse
from spark_examples.weblogs.storage import Storage
from spark_examples.weblogs.topics import Topics

log = logging.getLogger(__name__)


def catch_up_dead_letters(
    spark: SparkSession, storage: Storage, topics: Topics, output: str, ends: dict[int, int]
) -> None:
    """`ends` are the offsets that the events have reached."""
    log.info("upgrading %s: its windows are computed again", output)
    checkpoint = f"{output}/checkpoints/dead-letters"
    starts = offsets_after(storage, checkpoint, last_batch_in(storage, f"{checkpoint}/commits"))
    ranges = {partition: range(starts.get(partition, 0), end) for partition, end in ends.items()}
    if behind := {partition: offsets for partition, offsets in ranges.items() if offsets}:
        missing = _not_in_events(spark, topics, output, behind)
        topics.publish(tables.dead_letter_records(missing), topics.dead_letters)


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
