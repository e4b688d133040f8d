"""What a seed decides before its run begins: the cluster's shape, and which faults it meets."""

from enum import Enum, Flag, auto
from random import Random
from typing import NamedTuple

TOPIC, PASSING_TOPIC = "data", "passing"  # The second is deleted and made again.
PARTITIONS = 2
TRANSACTION_TIMEOUT_MS = 2000
LOG_DIRS = ("/data", "/more")
LONG_EVERY = 5  # Of the seeds.
NEVER_MS = 10**9

# Methods of `Nemesis`.
FAULTS = [
    *("crash", "crash_in_disk_operation", "cut_power", "wipe", "stop", "crash_all", "pause"),
    *("isolate", "cut_link", "starve_followers", "delay", "reset", "hold_message"),
    *("slow_disk", "fill_disk", "break_disk", "jump_clock"),
    *("expire_session", "freeze_view", "registry_outage", "spoil_commit"),
    *("reassign", "elect_preferred", "remake_topic"),
]
# What an operator does to a healthy cluster. It gives replicas logs with different pasts.
MAINTENANCE = ["stop_for_long", "replace_replica", "replace_replica", "move_leader", "move_leader"]


class Cleanup(Flag):
    NONE = 0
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
    log_dirs: tuple[str, ...]
    cleaner_backoffs_ms: list[int]  # Each broker's.
    is_long: bool = False  # Slower clients and fewer faults, so that things expire between them.
    retention_ms: int = 1500
    producer_expiration_ms: int = NEVER_MS

    @staticmethod
    def of(seed):
        random = Random(f"plan {seed}")
        plan = Plan._short(random)
        if seed % LONG_EVERY == LONG_EVERY - 1:
            plan = plan._lengthened(random)
        plan.faults.extend(["delete_records"] * 2 * (Cleanup.RETENTION in plan.cleanup))
        plan.faults.extend(["move_directory"] * (len(plan.log_dirs) > 1))
        return plan

    @staticmethod
    def _short(random):
        # A few kinds in one run meet each other more often than all kinds would.
        faults = random.sample(FAULTS, random.randint(2, 8))
        faults += [random.choice(["crash", "stop", "isolate"]), "starve_followers"]
        return Plan(
            brokers=random.choice([3, 3, 4]),
            cleanup=random.choice([Cleanup.NONE, Cleanup.NONE, *Cleanup]),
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
            log_dirs=LOG_DIRS[: random.choice([1, 1, 2])],
            cleaner_backoffs_ms=random.choices([200, 400, 400, 1500], k=4),
        )

    def _lengthened(self, random):
        backoffs_ms = [300, random.choice([300, 2000]), random.choice([2000, NEVER_MS]), NEVER_MS]
        return self._replace(
            is_long=True,
            brokers=4,
            cleanup=random.choice([*Cleanup, *[Cleanup.COMPACTION] * 3, ~Cleanup.NONE]),
            segment_bytes=random.choice([200, 500]),
            duration_s=random.choices([15, 25, 60], weights=[8, 4, 1])[0],
            faults=[*random.sample(FAULTS, random.randint(1, 4)), *MAINTENANCE],
            cleaner_backoffs_ms=random.sample(backoffs_ms, 4),
            retention_ms=random.choice([3000, 8000]),
            producer_expiration_ms=random.choice([1500, 4000]),
        )

    @property
    def client_pace(self):
        return 3 if self.is_long else 1

    @property
    def longest_calm_s(self):
        """Between the start of one fault and the next."""
        return 2 if self.is_long else 0.3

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
            "log.dirs": ",".join(self.log_dirs),
            "producer.id.expiration.ms": self.producer_expiration_ms,
        }
        if self.is_long:
            settings["producer.id.expiration.check.interval.ms"] = 1000
            settings["log.flush.offset.checkpoint.interval.ms"] = 6000
        if self.syncs_every_write:
            settings["log.flush.interval.messages"] = 1
        if Cleanup.RETENTION in self.cleanup:
            settings["log.retention.check.interval.ms"] = 700
        if Cleanup.COMPACTION in self.cleanup:  # Of the internal topics too.
            settings["log.roll.ms"] = 1000
            settings["log.cleaner.backoff.ms"] = lambda each: self.cleaner_backoffs_ms[each - 1]
            settings["log.cleaner.min.cleanable.ratio"] = 0.1
            settings["log.cleaner.delete.retention.ms"] = 100
        return settings

    def topic_settings(self):
        settings = {"internal.segment.bytes": self.segment_bytes}
        if Cleanup.RETENTION in self.cleanup:
            settings["retention.ms"] = self.retention_ms
        if Cleanup.COMPACTION in self.cleanup:
            deletes = Cleanup.RETENTION in self.cleanup
            settings["cleanup.policy"] = "compact,delete" if deletes else "compact"
        return settings
