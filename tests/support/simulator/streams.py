"""A workload of stream threads that join and leave one streams group."""

import itertools

import trio

from tests.support.simulator.client import GROUP
from tests.support.simulator.history import Invariant, Violation
from tests.support.simulator.plan import TOPIC
from tests.support.simulator.routing import Router
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.messages import streams_group_heartbeat as wire

_GROUP = "application"
_TOPOLOGY = wire.Topology(0, [wire.Subtopology("0", [TOPIC]), wire.Subtopology("1", [TOPIC])])
_REBALANCE_TIMEOUT_MS = 600_000  # Like the session, it outlasts the run: nobody is ever evicted.


async def run_streams_application(cluster):
    owners = {}  # By epoch and task.
    async with trio.open_nursery() as threads:
        for number in range(cluster.random.randint(1, 2)):
            threads.start_soon(_Thread(cluster, f"thread-{number}", owners).run)


class _Thread:
    """Each of its lives has a new member id, so that a leave that arrives late ends no other."""

    def __init__(self, cluster, name, owners):
        self._router = Router(cluster, name)
        self._owners = owners

    async def run(self):
        router = self._router
        for life in itertools.count():
            self._id, self._epoch, self._tasks = f"{router.name}-{life}", 0, []
            await self._beat()
            while router.random.random() > 0.1:
                await router.pause(0.3)
                await self._beat()
            await router.ask_coordinator(_GROUP, GROUP, wire.Request(_GROUP, self._id, -1))

    async def _beat(self):
        request = wire.Request(_GROUP, self._id, self._epoch, process_id=self._router.name)
        request.active_tasks, request.standby_tasks, request.warmup_tasks = self._tasks, [], []
        if self._epoch == 0:
            request.topology, request.rebalance_timeout_ms = _TOPOLOGY, _REBALANCE_TIMEOUT_MS
        code, reply = await self._router.ask_coordinator(_GROUP, GROUP, request)
        if code == ErrorCode.FENCED_MEMBER_EPOCH and self._router.unanswered:
            self._epoch, self._tasks = 0, []  # Requests that we gave up on have moved it on.
            return
        if code and self._router.leave_deposed_coordinator(_GROUP):
            return  # As in Kafka, it refuses from the members that it knew.
        if code or reply.member_epoch < self._epoch:
            raise Violation(Invariant.NO_LOSS, f"{self._id} at epoch {self._epoch} got {reply}")
        self._epoch = reply.member_epoch
        if reply.active_tasks is not None:
            self._tasks = reply.active_tasks
        for task in ((t.subtopology_id, n) for t in self._tasks for n in t.partitions):
            if (owner := self._owners.setdefault((self._epoch, task), self._id)) != self._id:
                detail = f"at epoch {self._epoch}, both {owner} and {self._id} were given {task}"
                raise Violation(Invariant.ONE_HISTORY, detail)
