"""Two running brokers, set up alike, and the telling of stories to them."""

import traceback
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

from compat_tests.harness.brokers import ApacheKafka
from tests.differential import readiness
from tests.differential.duel import Diverged, Duel, TooSlow
from tests.differential.side import Side
from wirebroker.protocol.messages import api_versions

_ATTEMPTS = 4
_A_DAY_MS = 86_400_000

_ON_BOTH = {
    "group.max.size": 4,
    "group.min.session.timeout.ms": 50,
    "offsets.topic.num.partitions": readiness.COORDINATOR_SHARDS,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 100,
    "transaction.state.log.num.partitions": readiness.COORDINATOR_SHARDS,
    # Compaction, retention and expiry would otherwise strike at moments of their own choosing.
    "log.cleaner.backoff.ms": _A_DAY_MS,
    "log.initial.task.delay.ms": _A_DAY_MS,
    "log.retention.check.interval.ms": _A_DAY_MS,
    "offsets.retention.check.interval.ms": _A_DAY_MS,
}
_ON_KAFKA = {"controller.quorum.append.linger.ms": 0}  # For speed alone.
# Kafka's behaviour, where wirebroker's default is another.
_ON_WIREBROKER = {"fetch.yield.to.queued.requests": False}


class Arena:
    def __init__(self, kafka, subject):
        self.brokers = (kafka, subject)
        with closing(Side(subject, "")) as side:
            listed = side.call(api_versions.Request(), 0).api_keys
        self.advertised = {a.api_key: range(a.min_version, a.max_version + 1) for a in listed}
        for broker in self.brokers:
            with closing(Side(broker, "")) as side:
                readiness.prepare(side)

    def tell(self, name, story, seed, coverage):
        """Returns a description of each way in which the brokers differed."""
        for attempt in range(_ATTEMPTS):
            duel = Duel(self.brokers, coverage, name=name, seed=seed, attempt=attempt)
            with closing(duel):
                try:
                    story(duel)
                except TooSlow:
                    continue
                except Diverged:
                    pass
                except Exception:  # Reported like any finding, so that the other stories still run.
                    duel.find("exception", traceback.format_exc(limit=-3))
            return [f"{name}, seed {seed}: {finding}" for finding in duel.findings.values()]
        return [f"{name}, seed {seed}: overran its time-outs in each of {_ATTEMPTS} attempts"]


@contextmanager
def open_arena(directory, subject_kind, overrides=None):
    alike = _ON_BOTH | (overrides or {})
    brokers = [
        kind(directory / role, alike | (_ON_KAFKA if kind is ApacheKafka else _ON_WIREBROKER))
        for role, kind in (("reference", ApacheKafka), ("subject", subject_kind))
    ]
    with ExitStack() as running:
        for broker in brokers:
            # Kafka's data is of no further use, and its clean stop takes seconds.
            running.callback(broker.kill if isinstance(broker, ApacheKafka) else broker.stop)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda broker: broker.start(), brokers))
        yield Arena(*brokers)
