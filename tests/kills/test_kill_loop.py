"""kill -9, again and again, under real idempotent and transactional clients."""

from contextlib import ExitStack, suppress

import pytest

from compat_tests.harness.waiting import settled
from tests.kills.history import History, LastRead, Outcome, check
from tests.kills.trial import SEED, hire, read_committed, work_through
from tests.kills.workers import (
    INPUT_TOPIC,
    PARTITIONS,
    TOPIC,
    IdempotentWorker,
    Reader,
    TransactionalWorker,
    Watcher,
)
from tests.support.client import Client as RawClient

# So that kills land in rolls and checkpoints too, and not only in appends.
BUSY_LOG = {"log.flush.offset.checkpoint.interval.ms": 50}
SMALL_SEGMENTS = {"internal.segment.bytes": 16_384}
# librdkafka speaks the old transaction protocol, and Java that of KIP-890.
CAST = (
    (IdempotentWorker, "confluent-kafka"),
    (IdempotentWorker, "java"),
    (TransactionalWorker, "confluent-kafka"),
    (TransactionalWorker, "java"),
    (Reader, "java"),
)


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    "kills", [pytest.param(5, marks=pytest.mark.slow), pytest.param(50, marks=pytest.mark.full)]
)
def test_nothing_acknowledged_is_lost_doubled_or_reordered(start_broker, kills):
    broker, history = start_broker(BUSY_LOG), History()

    def kill_and_start():
        broker.kill()
        broker.start()

    with RawClient(broker) as admin:
        admin.create_topic(TOPIC, len(PARTITIONS), SMALL_SEGMENTS)
        admin.create_topic(INPUT_TOPIC)
    with ExitStack() as running:
        workers = [hire(*role, broker, history, running) for role in CAST]
        groups = [worker.name for worker in workers if isinstance(worker, TransactionalWorker)]
        watcher = Watcher(broker, groups, history)
        work_through([kill_and_start] * kills, [*workers, watcher])

    with suppress(AssertionError):  # The checker says so if a transaction never ends.
        settled(lambda: all(m.last_stable == m.high_watermark for m in watcher.look()[0].values()))
    last = LastRead(read_committed(broker), *watcher.look())

    assert check(history, last)[:10] == [], f"with KILL_SEED={SEED}"
    fates = [send.transaction.outcome for send in history.sends if send.transaction]
    assert Outcome.REFUSED in fates
    print(f"{kills} kills, {len(history.sends)} records, {fates.count(Outcome.REFUSED)} aborted")
