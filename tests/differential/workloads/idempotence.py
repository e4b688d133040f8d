"""Producer ids, epochs and sequences, outside transactions."""

from tests.differential.actors import logs, topics
from tests.differential.workloads import story
from wirebroker.protocol.messages import init_producer_id

_MAX_SEQUENCE = 2**31 - 1


def _new_producer_id(duel):
    return duel.ask(init_producer_id.Request(None, duel.pick(-1, 0, 60_000, 2**31 - 1))).producer_id


def _send(duel, topic, producer_id, epoch, sequence, count=1, partition=0):
    batch = logs.random_batch(duel, count, producer_id=producer_id, epoch=epoch, sequence=sequence)
    return logs.write(duel, topic, batch, partition)


@story
def retry_window(duel):
    topic, producer_id = topics.create(duel), _new_producer_id(duel)
    for sequence in (*range(0, 14, 2), *range(12, -1, -2)):
        _send(duel, topic, producer_id, 0, sequence, count=2)
    for sequence, count in ((12, 1), (12, 3), (13, 1), (15, 1), (14, 1)):
        _send(duel, topic, producer_id, 0, sequence, count)
    for epoch, sequence in ((1, 15), (1, 0), (0, 14), (0, 15), (1, 0), (32767, 0), (1, 1)):
        _send(duel, topic, producer_id, epoch, sequence)
    logs.read_all(duel, topic)


@story
def unknown_producers_and_overflow(duel):
    topic = topics.create(duel)
    _send(duel, topic, _new_producer_id(duel), 0, 7)
    _send(duel, topic, 5_000_000, 3, 7)
    for steps in (
        [(_MAX_SEQUENCE - 1, 2), (1, 1), (0, 1), (_MAX_SEQUENCE - 1, 2)],
        [(_MAX_SEQUENCE - 1, 4), (_MAX_SEQUENCE - 1, 4), (0, 1), (2, 1)],
    ):
        producer_id = _new_producer_id(duel)
        for sequence, count in steps:
            _send(duel, topic, producer_id, 0, sequence, count)
    logs.read_all(duel, topic)


@story
def after_the_records_are_gone(duel):
    topic, producer_id = topics.create(duel), _new_producer_id(duel)
    _send(duel, topic, producer_id, 1, 0, count=3)
    duel.ask(logs.trimming([(topic, 0, -1)]))
    for epoch, sequence, count in ((1, 0, 3), (0, 3, 1), (1, 9, 1), (1, 3, 1)):
        _send(duel, topic, producer_id, epoch, sequence, count)
    topic = topics.recreate(duel, topic)
    for sequence in (4, 0):
        _send(duel, topic, producer_id, 0, sequence)


@story
def walk(duel):
    topic = topics.create(duel, 2)
    histories = {
        (producer_id, partition): [(0, 0, 0)]
        for producer_id in (_new_producer_id(duel), _new_producer_id(duel), 5_000_000)
        for partition in range(2)
    }
    for _ in range(250):
        (producer_id, partition), history = duel.pick(*histories.items())
        epoch, sequence, count = history[-1]
        next_in_line = (epoch, sequence + count, duel.random.randint(1, 3))
        attempt = duel.pick(
            *[next_in_line] * 4,
            duel.pick(*history[-7:]),
            duel.pick(*history[-7:]),
            (epoch, sequence + count + duel.pick(-1, 1, 2), 1),
            (epoch + duel.pick(-1, 1, 0, 0), duel.pick(0, sequence + count), 1),
        )
        answer = _send(duel, topic, producer_id, *attempt, partition)
        if not answer.error_code and attempt not in history:
            history.append(attempt)
    logs.read_all(duel, topic)
