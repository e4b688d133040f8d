"""What is compared with Kafka, and the share of Kafka's figure that each is meant to reach."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchmarks.loads import coordinators, crowds, kafka_tools, latency, throughput
from benchmarks.subjects import Figures, Subject


class Unit(NamedTuple):
    symbol: str
    per_base: float
    is_gain: bool = False  # More is better.


NS, US, MS, S = Unit("ns", 1e9), Unit("µs", 1e6), Unit("ms", 1e3), Unit("s", 1)
MB, CORES = Unit("MB", 1), Unit("% of a core", 100)
RATE, MILLIONS = Unit("/s", 1, is_gain=True), Unit("M/s", 1e-6, is_gain=True)


class Row(NamedTuple):
    figure: str
    title: str
    unit: Unit
    aim: float | None = None


class Load(NamedTuple):
    run: Callable[[Subject, int], Figures]
    rows: Sequence[Row]
    has_floor: bool = False
    is_slow: bool = False  # It gets fewer rounds.

    @property
    def name(self) -> str:
        return self.run.__name__


def _cpu_a_record(title: str, aim: float | None) -> Row:
    return Row("cpu", f"{title}: CPU a record", NS, aim)


START = Row("start", "process start to the first Metadata reply", S, 0.12)
IDLE_MEMORY = Row("idle", "resident memory, idle", MB, 0.12)
USED_MEMORY = Row("used", "resident memory, after all the loads", MB, 0.07)

ON_ONE_BROKER = (
    Load(
        throughput.batches_of_16_kb,
        [
            _cpu_a_record("produce, 16 KB batches", 0.5),
            Row("rate", "produce, 16 KB batches: records", MILLIONS, 1.5),
        ],
        has_floor=True,
    ),
    Load(throughput.batches_of_1_mb, [_cpu_a_record("produce, 1 MB batches", 1)], has_floor=True),
    Load(throughput.lz4, [_cpu_a_record("produce, lz4", 0.5)]),
    Load(throughput.zstd, [_cpu_a_record("produce, zstd", 1)]),
    Load(throughput.idempotent, [_cpu_a_record("produce, idempotent", 0.5)]),
    Load(
        throughput.hundred_partitions,
        [_cpu_a_record("produce, 100 partitions", 0.5)],
        has_floor=True,
    ),
    Load(throughput.backlog, [_cpu_a_record("fetch a backlog", 0.9)], has_floor=True),
    Load(
        throughput.single_records,
        [Row("cpu", "one record a request: CPU a request", US, 0.45)],
        has_floor=True,
    ),
    Load(
        latency.quiet,
        [
            Row("p50", "produce to a waiting consumer: p50", MS, 0.8),
            Row("p99", "produce to a waiting consumer: p99", MS, 0.8),
        ],
    ),
    Load(
        latency.librdkafka,
        [
            Row("p50", "librdkafka, producer to consumer: p50", MS),
            Row("cpu", "librdkafka, producer to consumer: CPU a record", US, 0.5),
        ],
    ),
    Load(latency.during_compaction, [Row("p99", "that p99, during compaction", MS, 1)]),
    Load(latency.during_cold_read, [Row("p99", "that p99, beside a cold read", MS, 1)]),
    Load(coordinators.transactions, [Row("rate", "small transactions", RATE, 1)], is_slow=True),
    Load(coordinators.offset_commits, [Row("rate", "offset commits", RATE, 1)]),
    Load(
        crowds.idle_consumers, [Row("cpu", "1,000 idle consumers: CPU", CORES, 0.5)], is_slow=True
    ),
    Load(
        kafka_tools.producer_perf_test,
        [
            _cpu_a_record("kafka-producer-perf-test", None),
            Row("rate", "kafka-producer-perf-test: records", MILLIONS),
        ],
        is_slow=True,
    ),
    Load(
        kafka_tools.consumer_perf_test,
        [
            _cpu_a_record("kafka-consumer-perf-test", None),
            Row("rate", "kafka-consumer-perf-test: records", MILLIONS),
        ],
        is_slow=True,
    ),
    Load(kafka_tools.e2e_latency, [Row("mean", "kafka-e2e-latency: mean", MS)], is_slow=True),
    Load(
        crowds.new_partitions,
        [Row("time", "create 2,000 partitions, and write to each", S, 0.2)],
        is_slow=True,
    ),
)

ON_THREE_BROKERS = (
    Load(throughput.replicated, [Row("rate", "three brokers, acks=all: records", MILLIONS, 1)]),
    Load(
        latency.acks_all,
        [Row("p50", "three brokers, one record, acks=all: p50", MS, 0.8)],
        has_floor=True,
    ),
)


def _guarded(load: Load) -> Load:
    rows = [row._replace(title=f"guarded: {row.title}") for row in load.rows]
    return load._replace(rows=rows, has_floor=False)


_GUARDED_LOADS = (
    throughput.batches_of_16_kb,
    throughput.lz4,
    throughput.idempotent,
    throughput.hundred_partitions,
    throughput.backlog,
    throughput.single_records,
    latency.quiet,
    latency.librdkafka,
    crowds.idle_consumers,
)
GUARDED = tuple(_guarded(load) for load in ON_ONE_BROKER if load.run in _GUARDED_LOADS)
GUARDED_THREE = tuple(map(_guarded, ON_THREE_BROKERS))
