"""ListOffsets, DeleteRecords and OffsetForLeaderEpoch."""

from tests.differential.actors import logs, topics
from tests.differential.actors.logs import looking_up, trimming
from tests.differential.batches import PAST_MS, Batch, Record
from tests.differential.compression import BEFORE_ZSTD
from tests.differential.workloads import story
from wirebroker.protocol.messages import delete_records, list_offsets, offset_for_leader_epoch
from wirebroker.protocol.topics import OFFSETS_TOPIC

_SPECIAL_TIMES = range(-7, 0)


def _epoch_ends(questions, replica_id=-1):
    """`questions` holds (topic, partition, current epoch, epoch asked about)."""
    wire = offset_for_leader_epoch
    entries = ((topic, wire.OffsetForLeaderPartition(*rest)) for topic, *rest in questions)
    asked = [wire.OffsetForLeaderTopic(t.name, each) for t, each in topics.by_topic(entries)]
    return wire.Request(replica_id, asked)


@story
def every_version(duel):
    topic, missing = topics.create(duel, 2), topics.missing(duel)
    logs.fill(duel, topic._replace(partitions=1))
    for version in list_offsets.Request.VERSIONS:
        for timestamp in (*_SPECIAL_TIMES, 0, PAST_MS + 30, 2**63 - 1):
            duel.ask(looking_up([(topic, 0, timestamp), (topic, 1, timestamp)]), version)
        duel.ask(looking_up([(missing, 0, -1), (topic, 2, -2), (topic, 0, -1)]), version)
        duel.ask(looking_up([(topic, 0, -1), (topic, 1, -1), (topic, 0, -2)]), version)
        duel.ask(looking_up([]), version)
    for version in offset_for_leader_epoch.Request.VERSIONS:
        for epoch in (-2, -1, 0, 1):
            duel.ask(_epoch_ends([(topic, 0, -1, epoch), (topic, 1, 0, epoch)]), version)
            duel.ask(_epoch_ends([(topic, 0, epoch, 0), (topic, 0, 0, 0)]), version)
        duel.ask(_epoch_ends([(missing, 0, -1, 0), (topic, 2, -1, 0)]), version)
    for version in delete_records.Request.VERSIONS:
        duel.ask(trimming([(topic, 0, version + 1), (topic, 1, 0)]), version)
        duel.ask(
            trimming([(topic, 0, 999), (topic, 1, -2), (topic, 2, 0), (missing, 0, 0)]), version
        )
    duel.ask(looking_up([(topic, 0, -1)], isolation=2), duel.version(list_offsets, first=2))


@story
def cutting_into_a_batch(duel):
    for codec in ("none", duel.pick(*BEFORE_ZSTD[1:])):
        topic = topics.create(duel)
        for times in ((5, 9, 1, 9), (3, 7, 7)):
            logs.write(duel, topic, Batch([Record(timestamp=PAST_MS + t) for t in times], codec))
        for cut in (0, 2, 1, 8, 5, -1, 7):
            duel.ask(trimming([(topic, 0, cut)]))
            for timestamp in (-3, -2, -1, *(PAST_MS + t for t in (0, 6, 9, 10))):
                logs.look_up(duel, topic, timestamp)
            for offset in (1, 2, 5, 7):
                duel.ask(logs.fetching(logs.cursor(topic, 0, offset)))
            duel.ask(_epoch_ends([(topic, 0, 0, 0)]))
        logs.write(duel, topic, Batch())


@story
def topics_that_may_not_be_cut(duel):
    for policy in ("compact", "compact,delete", ""):
        topic = topics.create(duel, configs={"cleanup.policy": policy})
        logs.write(duel, topic, Batch([Record()] * 3))
        for cuts in ([1], [9], [2, 1]):
            duel.ask(trimming([(topic, 0, cut) for cut in cuts]))
    duel.ask(trimming([(topics.Topic(OFFSETS_TOPIC, bytes(16)), 0, 0)]))
    duel.ask(trimming([]))


@story
def walk(duel):
    segmented = {"internal.segment.bytes": "2500", "index.interval.bytes": "100"}
    known = [topics.create(duel, 2), *(topics.create(duel, 1, segmented) for _ in range(2))]
    # Kafka searches one segment for a time, and gives up if the match there has been deleted.
    # That is a fault that we do not copy, so no segmented log is both cut and searched.
    never_cut, never_searched = known[1:]
    for step in range(300):
        places = topics.places(duel, known)
        times = (*_SPECIAL_TIMES, *range(PAST_MS - 1, PAST_MS + logs.TIME_SPAN_MS + 2, 3))
        epoch = duel.mostly(duel.pick(-1, 0), 1, -2)
        look_up = looking_up(
            [(t, n, duel.pick(*((-1, -2) if t is never_searched else times))) for t, n in places],
            duel.pick(0, 1),
            duel.mostly(-1, -2, 1, 7),
            epoch,
        )
        cuts = [(*place, duel.random.randint(-2, step // 3)) for place in places]
        duel.ask(
            duel.pick(
                *[look_up] * 5,
                *[logs.production([(*place, logs.random_batch(duel)) for place in places])] * 2,
                trimming([cut for cut in cuts if cut[0] is not never_cut]),
                logs.fetching(*(logs.cursor(*cut, max_bytes=300) for cut in cuts)),
                _epoch_ends([(*p, epoch, duel.mostly(0, -1, 1)) for p in places], duel.pick(-1, 1)),
            )
        )
