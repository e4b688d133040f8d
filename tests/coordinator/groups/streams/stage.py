"""Stream threads that speak to a real group shard, and hold what it tells them to."""

from tests.coordinator.stage import Stage
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.coordinator.groups.streams.description import describe
from wirebroker.coordinator.groups.streams.requests import read_heartbeat
from wirebroker.coordinator.groups.streams.statuses import StatusCode
from wirebroker.coordinator.groups.streams.tasks import NO_TASKS, Tasks, by_subtopology, read_tasks
from wirebroker.metadata.image import DynamicConfig, PartitionState
from wirebroker.protocol.messages import streams_group_heartbeat as wire

SESSION_MS, REBALANCE_MS = 45_000, 10_000

# A stateless subtopology, and a stateful one after a repartition.
COUNTING = wire.Topology(
    0,
    [
        wire.Subtopology("0", ["clicks"], repartition_sink_topics=["shuffle"]),
        wire.Subtopology(
            "1",
            repartition_source_topics=[wire.TopicInfo("shuffle")],
            state_changelog_topics=[wire.TopicInfo("counts")],
        ),
    ],
)


def statuses(reply):
    return [StatusCode(each.status_code) for each in reply.status]


class StreamsStage(Stage):
    def __init__(self, settings=None, *, partitions=2, **limits):
        super().__init__({"group.streams.assignment.interval.ms": 0, **(settings or {})}, **limits)
        for name in ("clicks", "shuffle", "counts"):
            self.widen(name, partitions)

    def widen(self, name, count):
        added = [] if name in self.image.topics else [self.new_topic(name)]
        states = [PartitionState(name, n, (1,), ("",), (1,), 1) for n in range(count)]
        self.change_metadata(*added, *states)

    def configure(self, name, value):
        values = {
            **self.image.overrides(ConfigResourceType.GROUP, "g"),
            f"streams.{name}": str(value),
        }
        self.change_metadata(DynamicConfig(ConfigResourceType.GROUP, "g", values))

    def send(self, request):
        heartbeat = read_heartbeat(request, "client", "/127.0.0.1")
        return self.hosted.apply(self.shard.streams.heartbeat(heartbeat))

    def start(self, *names):
        """Threads that have settled. Those whose names start alike share a process."""
        threads = [Thread(self, name) for name in names]
        for thread in threads:
            thread.join()
        self.converge(*threads)
        return threads

    def converge(self, *threads):
        for thread in threads * 5:
            thread.beat()
        assert self.state == "Stable"

    def describe(self):
        described = describe(self.group)
        described.members.sort(key=lambda member: member.member_id)
        return described

    @property
    def member_bytes(self):
        return self.shard._context.capacity.member_bytes


class Thread:
    def __init__(self, stage, name, instance_id=None, group_id="g"):
        self.stage, self.id, self.process = stage, name, name[0]
        self._identity = {"group_id": group_id, "member_id": name, "instance_id": instance_id}
        self.epoch = self.endpoints_epoch = 0
        self.told = self.owned = NO_TASKS

    def request(self, epoch, **fields):
        fields = {"endpoint_information_epoch": self.endpoints_epoch, **fields}
        return wire.Request(member_epoch=epoch, **self._identity, **fields)

    def join(self, **fields):
        self.epoch, self.told = 0, NO_TASKS
        usual = {"topology": COUNTING, "rebalance_timeout_ms": REBALANCE_MS}
        return self.beat(**{**usual, "process_id": self.process, **fields})

    def beat(self, *, lets_go=True, hears=True, **fields):
        """It takes up new tasks at once, and lets old ones go only when it `lets_go`."""
        if lets_go:
            self.owned = self.told
        active, standby = ([wire.TaskIds(*t) for t in by_subtopology(r)] for r in self.owned)
        tasks = {"active_tasks": active, "standby_tasks": standby, "warmup_tasks": []}
        reply = self.stage.send(self.request(self.epoch, **tasks, **fields)).response
        if hears:
            self.epoch, self.endpoints_epoch = reply.member_epoch, reply.endpoint_information_epoch
            if reply.active_tasks is not None:
                self.told = Tasks(read_tasks(reply.active_tasks), read_tasks(reply.standby_tasks))
                active = self.owned.active | self.told.active
                self.owned = Tasks(active, (self.owned.standby | self.told.standby) - active)
        return reply

    def leave(self, epoch=-1, **fields):
        self.told = self.owned = NO_TASKS
        self.stage.send(self.request(epoch, **fields))
