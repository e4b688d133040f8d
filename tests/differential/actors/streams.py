"""A streams application, and the threads that are its members."""

from tests.differential.actors import topics
from wirebroker.protocol.messages import incremental_alter_configs, metadata
from wirebroker.protocol.messages import streams_group_describe as describing
from wirebroker.protocol.messages import streams_group_heartbeat as wire

_GROUP_RESOURCE, _SET = 32, 0
_MISSING_INTERNAL_TOPICS = 3
_NO_TASKS = {"active_tasks": [], "standby_tasks": [], "warmup_tasks": []}
# The brokers' defaults differ, or would make the outcome depend on the clock.
STREAMS_CONFIGS = {
    "heartbeat.interval.ms": 5000,
    "initial.rebalance.delay.ms": 0,
    "assignment.interval.ms": 0,
}


def subtopology(number, sources=(), *, reads=(), writes=(), logs=(), joins=()):
    """`reads` and `logs` hold names or TopicInfos; `joins`, indexes into sources and reads."""

    def internal(listed):
        return [wire.TopicInfo(each) if isinstance(each, str) else each for each in listed]

    return wire.Subtopology(
        str(number),
        source_topics=[topic.name for topic in sources],
        state_changelog_topics=internal(logs),
        repartition_sink_topics=list(writes),
        repartition_source_topics=internal(reads),
        copartition_groups=[wire.CopartitionGroup(each, [], other) for each, other in joins],
    )


class Application:
    def __init__(self, duel, *subtopologies, epoch=0, group_id=None, settings=None):
        self.duel = duel
        self.id = group_id or duel.name("app")
        self.topology = wire.Topology(epoch, subtopologies)
        self.configure(STREAMS_CONFIGS | (settings or {}))

    def configure(self, settings):
        api = incremental_alter_configs
        changes = [api.AlterableConfig(f"streams.{k}", _SET, str(v)) for k, v in settings.items()]
        self.duel.ask(api.Request([api.AlterConfigsResource(_GROUP_RESOURCE, self.id, changes)]))

    def describe(self, version=None):
        flags = self.duel.chance(0.5), self.duel.chance(0.5)
        return self.duel.ask(describing.Request([self.id], *flags), version).groups[0]

    def await_internal_topics(self):
        """Kafka makes them after it has replied."""
        asked = [
            metadata.MetadataRequestTopic(name=topic.name)
            for each in self.topology.subtopologies
            for topic in (*each.repartition_source_topics, *each.state_changelog_topics)
        ]
        request = metadata.Request(asked, allow_auto_topic_creation=False)
        self.duel.wait_until(request, 9, lambda reply: not any(t.error_code for t in reply.topics))
        self.configure(
            STREAMS_CONFIGS
        )  # Any change waits until Kafka's coordinator has seen the last.
        topics.describe(self.duel, *(topic.name for topic in asked))

    def settle(self, *threads):
        for thread in threads * 3:
            thread.beat()


class Thread:
    """Kafka breaks ties in hash order. For ids of one letter, that is the order of the alphabet."""

    def __init__(self, app, member_id, process_id="p", **profile):
        self.app, self.id = app, member_id
        self.profile = {"process_id": process_id, "rebalance_timeout_ms": 600_000, **profile}
        self.epoch = self.endpoints_epoch = 0
        self.told = self.owned = _NO_TASKS

    def request(self, epoch, **fields):
        fields = {"instance_id": self.profile.get("instance_id"), **fields}
        return wire.Request(self.app.id, self.id, epoch, self.endpoints_epoch, **fields)

    def joining(self, **fields):
        return self.request(
            0, **{"topology": self.app.topology, **_NO_TASKS, **self.profile, **fields}
        )

    def join(self, version=None, **fields):
        self.owned = _NO_TASKS
        return self._send(self.joining(**fields), version)

    def start(self):
        """Joins, and sees the internal topics made."""
        if any(each.status_code == _MISSING_INTERNAL_TOPICS for each in self.join().status):
            self.app.await_internal_topics()
            self.beat()
        return self

    def beat(self, version=None, *, obeys=True, **fields):
        """One that does not obey has yet to act on its last assignment, and so reports none."""
        if obeys:
            self.owned = self.told
            fields = self.owned | fields
        return self._send(self.request(self.epoch, **fields), version)

    def leave(self, epoch=-1, **fields):
        return self.app.duel.ask(self.request(epoch, **fields), client_id=self.id)

    def _send(self, request, version):
        reply = self.app.duel.ask(request, version, client_id=self.id)
        if not reply.error_code:
            self.epoch, self.endpoints_epoch = reply.member_epoch, reply.endpoint_information_epoch
        if reply.active_tasks is not None:
            self.told = {role: getattr(reply, role) for role in _NO_TASKS}
        return reply
