"""Totals by window and path. They can be merged: across batches, and across windows in a report.

Latencies are kept as a histogram. Those that agree in three digits share a bucket, which stands
for the largest of them, so a percentile is a request's own latency, within 1% of the true one.
"""

from dataclasses import dataclass
from datetime import timedelta

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as sql

from spark_examples.weblogs.tables import keyed_records

# With these, a window's key and value fit in a Kafka record whatever was asked for.
_MAX_PATH_LENGTH, _MAX_HOST_LENGTH = 1024, 255
_COUNTS = ("requests", "client_errors", "errors")
_BUCKET = "floor(log10(ms)) * 1000 + floor(ms / pow(10, floor(log10(ms)) - 2) + 1e-9)"


@dataclass(frozen=True)
class Windowing:
    length: timedelta
    by_host: bool = False

    @property
    def seconds(self) -> int:
        return int(self.length.total_seconds())

    @property
    def columns(self) -> str:
        """Of `totals`. `start` is in Unix seconds."""
        return (
            f"start BIGINT, {'host STRING, ' * self.by_host}path STRING, requests BIGINT, "
            "client_errors BIGINT, errors BIGINT, bytes BIGINT, "
            "latencies ARRAY<STRUCT<ms: DOUBLE, count: BIGINT>>, is_changed BOOLEAN"
        )

    def start(self) -> Column:
        second = "unix_seconds(event_time)"
        return sql.expr(f"{second} - {second} % {self.seconds}")

    def totals(self, events: DataFrame, earlier: DataFrame | None = None) -> DataFrame:
        """The caller leaves out events from the future."""
        rows = self._rows_of(events)
        if earlier is not None:
            rows = rows.unionByName(self._rows_in(earlier))
        sums = [
            *(sql.sum(name).alias(name) for name in _COUNTS),
            sql.try_sum("bytes").alias("bytes"),
        ]
        is_changed = sql.max("is_changed").alias("is_changed")
        buckets = rows.groupBy(*self._key, sql.expr(_BUCKET)).agg(
            *sums, sql.max("ms").alias("ms"), sql.sum("count").alias("count"), is_changed
        )
        latencies = sql.expr("array_sort(collect_list(IF(count > 0, struct(ms, count), NULL)))")
        return buckets.groupBy(*self._key).agg(*sums, latencies.alias("latencies"), is_changed)

    def table(self, totals: DataFrame) -> DataFrame:
        return totals.select(
            sql.timestamp_seconds("start").alias("start"),
            sql.lit(self.seconds).alias("seconds"),
            *self._key[1:],
            *_COUNTS,
            (sql.col("errors") / sql.col("requests")).alias("error_rate"),
            "bytes",
            *(_percentile(percent).alias(f"p{percent}_ms") for percent in (50, 95, 99)),
            sql.map_from_entries("latencies").alias("latencies"),
        )

    def records(self, totals: DataFrame) -> DataFrame:
        return keyed_records(self.table(totals), "start", "seconds", *self._key[1:])

    @property
    def _key(self) -> tuple[str, ...]:
        return ("start", "host", "path") if self.by_host else ("start", "path")

    def _rows_of(self, events: DataFrame) -> DataFrame:
        host = f"coalesce(left(host, {_MAX_HOST_LENGTH}), '-') AS host"
        return events.withColumn("start", self.start()).selectExpr(
            "start",
            *[host] * self.by_host,
            f"coalesce(left(path, {_MAX_PATH_LENGTH}), '-') AS path",
            "1L AS requests",
            "IF(status BETWEEN 400 AND 499, 1L, 0L) AS client_errors",
            "IF(status BETWEEN 500 AND 599, 1L, 0L) AS errors",
            "bytes",
            "latency_ms AS ms",
            "IF(latency_ms IS NULL, 0L, 1L) AS count",
            "true AS is_changed",
        )

    def _rows_in(self, totals: DataFrame) -> DataFrame:
        """One for each bucket. The first has the counts too."""
        return totals.select("*", sql.posexplode_outer("latencies")).selectExpr(
            *self._key,
            *(f"IF(pos > 0, NULL, {name}) AS {name}" for name in (*_COUNTS, "bytes")),
            *("col.ms AS ms", "col.count AS count", "false AS is_changed"),
        )


def _percentile(percent: int) -> Column:
    """The nearest rank."""
    total = "aggregate(latencies, 0L, (sum, bucket) -> sum + bucket.count)"
    return sql.expr(
        f"aggregate(latencies, struct({total} * {percent} AS due, double(NULL) AS ms), "
        "(so_far, bucket) -> struct(so_far.due - bucket.count * 100 AS due, "
        "IF(so_far.due > 0, bucket.ms, so_far.ms) AS ms)).ms"
    )
