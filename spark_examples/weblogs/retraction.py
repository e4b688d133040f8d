"""Takes back records from the output topics, when their lines are read in another way."""

from collections import Counter
from collections.abc import Mapping

from confluent_kafka import Producer
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as sql

from spark_examples.preflight import SetupError
from spark_examples.weblogs.results import each_dead_letter
from spark_examples.weblogs.topics import PATIENCE_S, Topics
from spark_examples.weblogs.windows import Windowing

_MAX_IN_FLIGHT = 10_000


def retract_dead_letters(topics: Topics, done: Mapping[int, int]) -> Counter[str]:
    """Those from these offsets on, since they may be events this time. Counts the others."""
    starts = topics.start_offsets(topics.lines)
    producer, kept = Producer(topics.for_client({})), Counter[str]()
    for key, letter in each_dead_letter(topics):
        partition = letter["partition"]
        if letter["offset"] < max(done.get(partition, 0), starts.get(partition, 0)):
            kept[letter["reason"]] += 1
            continue
        while len(producer) > _MAX_IN_FLIGHT:
            producer.poll(0.05)
        producer.produce(topics.dead_letters, None, key)
    if producer.flush(PATIENCE_S):
        raise SetupError(f"cannot write to {topics.dead_letters}")
    return kept


def retract_other_windows(
    spark: SparkSession, topics: Topics, windowing: Windowing, every: DataFrame
) -> None:
    """`every` has the records of all windows. Older ones may be from another output, and stay."""

    def part(name: str) -> Column:
        return sql.get_json_object("key", f"$.{name}")

    ((first,),) = every.select(sql.min(part("start"))).collect()
    source = spark.read.format("kafka").options(**topics.for_spark_source())
    records = source.option("subscribe", topics.windows).option("failOnDataLoss", False).load()
    keys = records.select(sql.col("key").cast("string")).where(
        (part("seconds") == str(windowing.seconds))
        & (part("host").isNotNull() == windowing.by_host)
        & (part("start") >= first)
    )
    stale = keys.distinct().join(every, "key", "left_anti")
    topics.publish(stale.withColumn("value", sql.lit(None).cast("string")), topics.windows)
