"""Fetch outside sessions: limits, waiting, epochs and topic ids."""

from tests.differential.actors import logs, topics
from tests.differential.actors.logs import cursor, fetching, production, write
from tests.differential.batches import Batch, Record
from tests.differential.workloads import story
from wirebroker.protocol.messages import fetch

_BRIEF_WAIT_MS = 60
# Longer than the test's patience: a broker that sits this out has failed.
_ENDLESS_WAIT_MS = 600_000
_BATCH_BYTES = len(Batch().encode())


@story
def every_version(duel):
    topic, missing = topics.create(duel, 2), topics.missing(duel)
    write(duel, topic, logs.random_batch(duel, 3))
    write(duel, topic, logs.random_batch(duel, 2))
    for version in fetch.Request.VERSIONS:
        for isolation in (logs.READ_UNCOMMITTED, logs.READ_COMMITTED):
            for offset in (0, 1, 4, 5, 6, -1):
                duel.ask(fetching(cursor(topic, 0, offset), isolation_level=isolation), version)
            asked = cursor(missing), cursor(topic, 2), cursor(topic, 1), cursor(topic, 0)
            duel.ask(fetching(*asked, isolation_level=isolation), version)
        duel.ask(fetching(), version)


@story
def limits(duel):
    topic = topics.create(duel, 3)
    for _ in range(3):
        duel.ask(production([(topic, 1, Batch()), (topic, 2, Batch())]))
    sizes = [-1, 0, 1, *(_BATCH_BYTES * n + extra for n in (1, 2, 4) for extra in (-1, 0, 1))]
    for size in sizes:
        duel.ask(fetching(*(cursor(topic, n, max_bytes=size) for n in range(3))))
        duel.ask(fetching(*(cursor(topic, n) for n in (0, 2, 1)), max_bytes=size))


@story
def zstd_and_old_versions(duel):
    for configs in ({}, {"compression.type": "zstd"}):
        topic = topics.create(duel, configs=configs)
        write(duel, topic, Batch(codec="zstd"), version=7)
        for version in (4, 9, 10):
            logs.read_all(duel, topic, version=version)


@story
def odd_requests(duel):
    topic = topics.create(duel, 2)
    logs.fill(duel, topic, 2)
    for version in (6, 12, duel.version(fetch, first=13)):
        duel.ask(fetching(cursor(topic, 0), cursor(topic, 1), cursor(topic, 0, 1)), version)
        split = fetching(cursor(topic, 1))
        split.topics += fetching(cursor(topics.missing(duel)), cursor(topic, 0)).topics
        duel.ask(split, version)
        duel.ask(fetching(cursor(topics.Topic("", bytes(16)))), version)
        duel.ask(fetching(cursor(topic), max_wait_ms=-1, min_bytes=10**6), version)
        duel.ask(fetching(cursor(topic), rack_id="north", cluster_id="another"), version)
        for replica_id in (-2, 1, 7):
            state = fetch.ReplicaState(replica_id, 1)
            duel.ask(fetching(cursor(topic), replica_id=replica_id, replica_state=state), version)
        duel.ask(fetching(cursor(topic), isolation_level=2), version)


@story
def recreated_topic(duel):
    old = topics.create(duel)
    logs.fill(duel, old)
    new = topics.recreate(duel, old)
    write(duel, new, Batch())
    for version in (12, 13, 18):
        duel.ask(fetching(cursor(old)), version)
        duel.ask(fetching(cursor(new), cursor(old, 0, 3)), version)


@story
def waiting(duel):
    topic, missing = topics.create(duel, 2), topics.missing(duel)
    write(duel, topic, Batch())
    idle = cursor(topic, 1)
    for cursors, min_bytes in (
        ([idle], 1),
        ([idle, cursor(missing)], 1),
        ([cursor(topic)], _BATCH_BYTES + 1),
    ):
        request = fetching(*cursors, min_bytes=min_bytes, max_wait_ms=_BRIEF_WAIT_MS)
        duel.ask(request, waits_ms=_BRIEF_WAIT_MS)
    for cursors, min_bytes in (
        ([], 1),
        ([idle], 0),
        ([idle], -1),
        ([cursor(missing)], 1),
        ([idle, cursor(topic, 0, 9)], 1),
        ([idle, cursor(topic)], _BATCH_BYTES),
        ([cursor(topic, max_bytes=1)], _BATCH_BYTES),
    ):
        duel.ask(fetching(*cursors, min_bytes=min_bytes, max_wait_ms=_ENDLESS_WAIT_MS))
    duel.ask(fetching(cursor(topic), min_bytes=10**6, max_bytes=5, max_wait_ms=_ENDLESS_WAIT_MS))
    for epochs in ({"current_leader_epoch": 5}, {"last_fetched_epoch": 0, "offset": 4}):
        request = fetching(cursor(topic, **epochs), min_bytes=1, max_wait_ms=_ENDLESS_WAIT_MS)
        duel.ask(request, duel.version(fetch, first=12))


@story
def waking(duel):
    topic = topics.create(duel, 2)
    both = cursor(topic, 0), cursor(topic, 1)
    request = fetching(*both, min_bytes=2 * _BATCH_BYTES, max_wait_ms=_ENDLESS_WAIT_MS)
    posted = duel.post(request, client_id="reader")
    for partition in (1, 0):
        duel.expect_silence(posted)
        write(duel, topic, Batch(), partition)
    duel.collect(posted)


@story
def produces_behind_a_waiting_fetch(duel):
    topic = topics.create(duel)
    queue = [duel.post(fetching(cursor(topic), min_bytes=1, max_wait_ms=2 * _BRIEF_WAIT_MS))]
    queue += [duel.post(production([(topic, 0, Batch())])) for _ in range(3)]
    queue.append(duel.post(fetching(cursor(topic))))
    for posted in queue:
        duel.collect(posted)


@story
def large_batches(duel):
    topic = topics.create(duel)
    for _ in range(4):
        write(duel, topic, Batch([Record(value=duel.random.randbytes(50_000))] * 3))
    for size in (logs.PLENTY_BYTES, 200_000, 70_000):
        duel.ask(fetching(cursor(topic, 0, duel.random.randrange(6), size)))


@story
def walk(duel):
    segmented = {"internal.segment.bytes": "2500", "index.interval.bytes": "200"}
    known = [topics.create(duel, 3), topics.create(duel, 1, segmented)]
    for _ in range(250):
        places = topics.places(duel, known, 4)
        if duel.chance(0.25):
            duel.ask(production([(*place, logs.random_batch(duel)) for place in places]))
            continue
        cursors = [
            cursor(
                *place,
                offset=duel.mostly(duel.random.randrange(duel.pick(5, 60)), -1, 2**63 - 1),
                max_bytes=duel.pick(logs.PLENTY_BYTES, duel.random.randrange(1500)),
                current_leader_epoch=duel.mostly(duel.pick(-1, 0), 1, -2),
                last_fetched_epoch=duel.mostly(-1, 0, 0, 1, -2),
                log_start_offset=duel.mostly(-1, 3),
            )
            for place in places
        ]
        max_bytes = duel.pick(logs.PLENTY_BYTES, duel.random.randrange(3000))
        duel.ask(fetching(*cursors, max_bytes=max_bytes, isolation_level=duel.pick(0, 1)))
