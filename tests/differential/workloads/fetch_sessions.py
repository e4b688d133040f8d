"""Incremental fetch sessions (KIP-227)."""

from tests.differential.actors import logs, topics
from tests.differential.actors.logs import cursor, write
from tests.differential.batches import Batch
from tests.differential.workloads import story
from wirebroker.protocol.messages import fetch

_OPEN, _CLOSE = 0, -1


class _Session:
    def __init__(self, duel, version):
        self.duel = duel
        self.version = version
        self.id = 0
        self.epoch = _OPEN

    def fetch(self, *cursors, forget=(), epoch=None, version=None, waits_ms=0, **fields):
        epoch = self.epoch if epoch is None else epoch
        request = logs.fetching(
            *cursors,
            session_id=self.id,
            session_epoch=epoch,
            forgotten_topics_data=[fetch.ForgottenTopic(t.name, t.id, [n]) for t, n in forget],
            max_wait_ms=waits_ms,
            min_bytes=1,
            **fields,
        )
        reply = self.duel.ask(request, version or self.version, waits_ms=waits_ms)
        if not reply.error_code and epoch != _CLOSE:
            self.id, self.epoch = reply.session_id, epoch + 1 if reply.session_id else _OPEN
        return reply


@story
def life_of_a_session(duel):
    for version in (duel.version(fetch, 7, 12), duel.version(fetch, first=13)):
        topic, session = topics.create(duel, 3), _Session(duel, version)
        session.fetch(cursor(topic, 0), cursor(topic, 1))
        session.fetch(waits_ms=40)
        duel.ask(logs.production([(topic, n, Batch()) for n in range(3)]))
        session.fetch()
        session.fetch()
        session.fetch(cursor(topic, 0, 1), cursor(topic, 2))
        session.fetch(forget=[(topic, 1)])
        session.fetch(cursor(topic, 2, 1))
        duel.ask(logs.trimming([(topic, 0, 1)]))
        session.fetch()
        for epoch in (session.epoch - 1, session.epoch + 1, -2):
            session.fetch(epoch=epoch)
        session.fetch(cursor(topic), epoch=_CLOSE)
        session.fetch()
        session.fetch(cursor(topic, 1), epoch=_OPEN)
        session.fetch(forget=[(topic, 1)])
        session.fetch()


@story
def names_and_ids(duel):
    for version, other in ((12, 13), (13, 12)):
        old, session = topics.create(duel), _Session(duel, version)
        write(duel, old, Batch())
        session.fetch(cursor(old, 0, 1), cursor(topics.missing(duel)))
        session.fetch()
        session.fetch(version=other)
        session.fetch()
        duel.ask(topics.deletion(old.name))
        session.fetch()
        new = topics.create(duel, name=old.name)
        session.fetch()
        write(duel, new, Batch())
        session.fetch(cursor(new))
        session.fetch(forget=[(old, 0)])
        session.fetch(epoch=_CLOSE)


@story
def walk(duel):
    known = [topics.create(duel, 3), topics.create(duel, 2)]
    sessions = [_Session(duel, duel.version(fetch, *span)) for span in ((7, 12), (13, 18))]
    for _ in range(250):
        session, places = duel.pick(*sessions), topics.places(duel, known)
        if duel.chance(0.2):
            duel.ask(logs.production([(*place, logs.random_batch(duel, 1)) for place in places]))
            continue
        cursors = []
        for topic, partition in places[: duel.pick(0, 0, 1, 4)]:
            end = max(logs.look_up(duel, topic, logs.LATEST, partition), 0)
            offset = duel.pick(end, end, end, max(end - 2, 0), duel.mostly(0, end + 1))
            cursors.append(cursor(topic, partition, offset, duel.mostly(10**6, 0, 100)))
        reply = session.fetch(
            *cursors,
            forget=topics.places(duel, known, 2) if duel.chance(0.2) else (),
            epoch=duel.mostly(None, None, None, _OPEN, _CLOSE, session.epoch + 1),
            max_bytes=duel.pick(10**6, 1, 300),
        )
        if reply.error_code and duel.chance(0.7):
            session.epoch = _OPEN
    for session in sessions:
        session.fetch(epoch=_CLOSE)
