"""What a seed decides before its run begins: the cluster's shape, and which faults it meets."""

from enum import Enum, auto
from random import Random
from typing import NamedTuple

TOPIC, PASSING_TOPIC = "data", "passing"  # The second is deleted and made again.
PARTITIONS = 2
RETENTION_MS = 1500
TRANSACTION_TIMEOUT_MS = 2000

# Methods of `Nemesis`.
FAULTS = [
    *("crash", "crash_in_disk_operation", "cut_power", "wipe", "stop", "crash_all"),
    *("isolate", "cut_link", "starve_followers", "delay", "reset", "hold_message"),
    *("slow_disk", "jump_clock", "expire_session", "freeze_view", "registry_outage"),
    *("spoil_commit", "reassign", "elect_preferred", "remake_topic"),
]


class Cleanup(Enum):
    NONE = auto()
    RETENTION = auto()
    COMPACTION = auto()


class OtherGroup(Enum):
    CONSUMER = auto()
    SHARE = auto()
    STREAMS = auto()


class Plan(NamedTuple):
    brokers: int
    cleanup: Cleanup
    min_isr: int
    syncs_every_write: bool
    segment_bytes: int
    fetch_bytes: int
    rebalances_leaders: bool
    reads_committed: bool
    group_members: int
    duration_s: float
    faults: list[str]
    other_group: OtherGroup | None  # Beside the classic one.

    @staticmethod
    def of(seed):
        random = Random(f"plan {seed}")
        cleanup = random.choice([Cleanup.NONE, *Cleanup])
        # A few kinds in one run meet each other more often than all kinds would.
        faults = random.sample(FAULTS, random.randint(2, 8))
        faults += [random.choice(["crash", "stop", "isolate"]), "starve_followers"]
        faults += ["delete_records"] * 2 * (cleanup is Cleanup.RETENTION)
        return Plan(
            brokers=random.choice([3, 3, 4]),
            cleanup=cleanup,
            min_isr=random.choice([1, 2, 2, 2]),
            syncs_every_write=random.random() < 0.2,
            segment_bytes=random.choice([200, 500, 10_000]),
            fetch_bytes=random.choice([100, 10_000, 10_000]),
            rebalances_leaders=random.random() < 0.3,
            reads_committed=random.random() < 0.5,
            group_members=random.randint(0, PARTITIONS),
            duration_s=random.choices([1, 1.5, 2, 4], weights=[4, 3, 2, 1])[0],
            faults=faults,
            other_group=random.choice([None, None, None, *OtherGroup]),
        )

    def broker_settings(self):
        settings = {
            "zookeeper.session.timeout.ms": 600,
            "replica.lag.time.max.ms": 700,
            "replica.fetch.backoff.ms": 300,
            "replica.fetch.max.bytes": self.fetch_bytes,
            "replica.high.watermark.checkpoint.interval.ms": 1500,
            "min.insync.replicas": self.min_isr,
            "offsets.topic.replication.factor": 3,
            "transaction.state.log.replication.factor": 3,
            "transaction.state.log.min.isr": self.min_isr,
            "transaction.abort.timed.out.transaction.cleanup.interval.ms": 500,
            "auto.leader.rebalance.enable": str(self.rebalances_leaders).lower(),
            "leader.imbalance.check.interval.seconds": 1,
            "log.flush.offset.checkpoint.interval.ms": 2500,
        }
        if self.syncs_every_write:
            settings["log.flush.interval.messages"] = 1
        if self.cleanup is Cleanup.RETENTION:
            settings["log.retention.check.interval.ms"] = 700
        if self.cleanup is Cleanup.COMPACTION:  # Of the internal topics too.
            settings["log.roll.ms"] = 1000
            settings["log.cleaner.backoff.ms"] = 400
            settings["log.cleaner.min.cleanable.ratio"] = 0.1
            settings["log.cleaner.delete.retention.ms"] = 100
        return settings

    def topic_settings(self):
        settings = {"internal.segment.bytes": self.segment_bytes}
        if self.cleanup is Cleanup.RETENTION:
            settings["retention.ms"] = RETENTION_MS
        if self.cleanup is Cleanup.COMPACTION:
            settings["cleanup.policy"] = "compact"
        return settings
