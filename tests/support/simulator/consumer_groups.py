"""A workload of members whose partitions the broker assigns (KIP-848)."""

import itertools

import trio

from tests.support.simulator.client import GROUP
from tests.support.simulator.history import Invariant, Violation
from tests.support.simulator.plan import PASSING_TOPIC, TOPIC
from tests.support.simulator.routing import Router
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import consumer_group_heartbeat as wire
from wirebroker.protocol.messages import incremental_alter_configs as configs

GROUP_ID = "assigned"
_GROUP_RESOURCE, _SET = 32, 0
_LEAVING = -1
_REBALANCE_TIMEOUT_MS = 900
_MUST_REJOIN = (
    ErrorCode.FENCED_MEMBER_EPOCH,
    ErrorCode.UNKNOWN_MEMBER_ID,
    ErrorCode.GROUP_ID_NOT_FOUND,
)


class AssignedMember:
    """`owners` is shared by the group: who was given each partition, in each epoch.

    A member that is cut off may think that it owns what has gone to another, but only in an
    earlier epoch. So an epoch with two owners means that a reply went out and its write was lost.
    """

    def __init__(self, cluster, name, owners, **subscription):
        self.router = Router(cluster, name)
        self.epoch, self.owned = 0, []
        self._ids = (f"{name}-{life}" for life in itertools.count())
        self._id = next(self._ids)
        self._owners = owners
        self._subscription = subscription or {"subscribed_topic_names": [TOPIC]}

    async def run(self):
        while True:
            await self.heartbeat()
            await self.router.pause(0.3)
            if self.router.random.random() < 0.1:
                await self._ask(wire.Request(GROUP_ID, self._id, _LEAVING))
                self._id, self.epoch, self.owned = next(self._ids), 0, []

    async def heartbeat(self):
        request = wire.Request(GROUP_ID, self._id, self.epoch, **self._subscription)
        request.rebalance_timeout_ms, request.topic_partitions = _REBALANCE_TIMEOUT_MS, self.owned
        code, reply = await self._ask(request)
        if code:
            self.epoch, self.owned = 0, []
            return
        self.epoch, self.owned = reply.member_epoch, reply.assignment.topic_partitions
        for topic in self.owned:
            for index in topic.partitions:
                owner = self._owners.setdefault((self.epoch, topic.topic_id, index), self._id)
                if owner != self._id:
                    detail = f"{owner} and {self._id} share a partition in epoch {self.epoch}"
                    raise Violation(Invariant.ONE_HISTORY, detail)

    async def _ask(self, request):
        code, reply = await self.router.ask_coordinator(GROUP_ID, GROUP, request)
        if code and code not in _MUST_REJOIN:
            raise Violation(Invariant.PROGRESS, f"{request.NAME} got {ErrorCode(code).name}")
        return code, reply


async def run_consumer_group(cluster):
    owners = {}
    by_pattern = {"subscribed_topic_regex": f"{TOPIC}|{PASSING_TOPIC}"}
    members = [
        AssignedMember(cluster, "by-name", owners),
        AssignedMember(cluster, "by-pattern", owners, **by_pattern),
    ]
    # A run is too short for many assignments at the usual interval.
    change = configs.AlterableConfig("consumer.assignment.interval.ms", _SET, "0")
    request = configs.Request([configs.AlterConfigsResource(_GROUP_RESOURCE, GROUP_ID, [change])])
    await members[0].router.call_any(request)
    async with trio.open_nursery() as group:
        for member in members:
            group.start_soon(member.run)
