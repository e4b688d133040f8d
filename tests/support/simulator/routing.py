"""How a workload finds leaders and coordinators: by asking brokers, as a real client does."""

from contextlib import suppress
from random import Random

import trio

from tests.support.simulator.client import GROUP
from tests.support.simulator.history import Lane
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import metadata

REQUEST_TIMEOUT_MS = 700
_RETRY_PAUSE_S = 0.15
COORDINATOR_IS_AWAY = (
    ErrorCode.NOT_COORDINATOR,
    ErrorCode.COORDINATOR_NOT_AVAILABLE,
    ErrorCode.COORDINATOR_LOAD_IN_PROGRESS,
    ErrorCode.CONCURRENT_TRANSACTIONS,
    ErrorCode.UNSTABLE_OFFSET_COMMIT,
    ErrorCode.REQUEST_TIMED_OUT,
)


class Router:
    def __init__(self, cluster, name):
        self.name = name
        self.random = Random(cluster.random.getrandbits(64))
        self.client = cluster.client(name)
        self.client.timeout_s = 1.5 * REQUEST_TIMEOUT_MS / 1000
        self.unanswered = 0  # Requests that may yet arrive, however late.
        self._cluster = cluster
        self._ids = cluster.ids
        self._pace = cluster.client_pace
        self._leaders = {}  # By lane: the highest epoch heard of, and its leader.
        self._trusted = set()
        self._coordinators = {}

    async def pause(self, mean_s=_RETRY_PAUSE_S):
        await trio.sleep(round(self.random.uniform(0, 2 * mean_s * self._pace), 3))

    async def call(self, node_id, request, version=None):
        """None if there was no answer."""
        try:
            return await self.client.call(node_id, request, version)
        except OSError:
            self.unanswered += 1
            return None

    async def call_any(self, request, version=None):
        return await self.call(self.random.choice(self._ids), request, version)

    async def look_up(self, topic):
        """Its lanes, as some broker knows them."""
        request = metadata.Request([metadata.MetadataRequestTopic(name=topic)], False)
        response, lanes = await self.call_any(request), []
        for known in response.topics if response else ():
            for each in known.partitions:
                lanes.append(lane := Lane(topic, each.partition_index, known.topic_id))
                if each.leader_epoch >= self._leaders.get(lane, (0, 0))[0] and each.leader_id > 0:
                    self._leaders[lane] = each.leader_epoch, each.leader_id
                    self._trusted.add(lane)
        return lanes

    async def leader(self, lane):
        """The epoch and the id, or None."""
        if lane not in self._trusted:
            await self.look_up(lane.topic)
        return self._leaders[lane] if lane in self._trusted else None

    def doubt(self, lane):
        self._trusted.discard(lane)

    def leave_deposed_coordinator(self, group):
        """Whether the last answer for the group came from one that has lost its partition."""
        node_id, offsets = self._coordinators[group, GROUP], ("__consumer_offsets", 0)
        current, replica = self._cluster.state(*offsets), self._cluster.replica(node_id, *offsets)
        if replica and (node_id, replica.state.leader_epoch) == (
            current.leader,
            current.leader_epoch,
        ):
            return False
        self._coordinators[group, GROUP] = None
        return True

    async def ask_coordinator(self, key, key_type, request, version=None, code_of=None):
        """Tries until one has something final to say. Returns the code and the response."""
        while True:
            if self._coordinators.get((key, key_type)) is None:
                with suppress(OSError):
                    asked = self.random.choice(self._ids)
                    found = await self.client.find_coordinator(asked, key, key_type)
                    self._coordinators[key, key_type] = found
            node_id = self._coordinators.get((key, key_type))
            if node_id and (response := await self.call(node_id, request, version)):
                code = code_of(response) if code_of else response.error_code
                if code not in COORDINATOR_IS_AWAY:
                    return code, response
            self._coordinators[key, key_type] = None
            await self.pause()
