"""One seeded run: workloads under faults, then healing, a last read, and the verdict."""

import hashlib
from typing import NamedTuple

import trio

from tests.support.simulator.checker import Checker
from tests.support.simulator.client import GROUP, TRANSACTION
from tests.support.simulator.consumer_groups import run_consumer_group
from tests.support.simulator.consumers import Consumer, GroupMember
from tests.support.simulator.history import History, Invariant, Lane, Outcome, Violation
from tests.support.simulator.nemesis import Nemesis
from tests.support.simulator.plan import PARTITIONS, PASSING_TOPIC, TOPIC, OtherGroup, Plan
from tests.support.simulator.producers import (
    IdempotentProducer,
    PlainProducer,
    TransactionalProducer,
)
from tests.support.simulator.share_consumers import consume_as_share_group
from tests.support.simulator.stage import simulate
from tests.support.simulator.streams import run_streams_application
from tests.support.simulator.watcher import Watcher

SEEDS_IN_TESTS = 100
HEALS_WITHIN_S = 20
_LOOK_AGAIN_S = 0.1


class Report(NamedTuple):
    digest: str  # Of every message, and when it was sent.
    faults: list[str]
    losses: int
    acknowledged: int  # Records, while the faults lasted.
    transactions: int  # Those of them that were committed.
    purged: int  # Partitions in which some replica has removed a tombstone or a marker.


def run_seed(seed, *, quiet=False):
    plan = Plan.of(seed)

    async def story(cluster):
        cluster.note(plan)
        cluster.client_pace = plan.client_pace
        return await _Run(cluster, plan).carry_out()

    settings = plan.broker_settings()
    return simulate(story, seed=seed, brokers=plan.brokers, settings=settings, quiet=quiet)


class _Run:
    def __init__(self, cluster, plan):
        self._cluster = cluster
        self._plan = plan
        self._history = history = History()
        self._lanes = lanes = []
        self._digest = hashlib.sha256()
        self._watcher = Watcher(cluster, history)
        self._nemesis = Nemesis(cluster, plan, history, lanes)
        self._plain = PlainProducer(cluster, "plain", plan, history, lanes)
        self._idempotent = IdempotentProducer(cluster, "idempotent", plan, history, lanes)
        self._transactor = TransactionalProducer(cluster, "transactor", plan, history, lanes)
        self._members = [GroupMember(cluster, n, history) for n in range(PARTITIONS)]
        self._states = {}
        self._awaited = ""

    async def carry_out(self):
        cluster, history = self._cluster, self._history
        cluster.network.on_send = self._overhear
        cluster.registry.committed.connect(self._note_commit)
        await self._make_topics()
        cluster.tasks.start_soon(self._watcher.run)
        async with trio.open_nursery() as workloads:
            self._start_workloads(workloads)
            with trio.move_on_after(self._plan.duration_s + HEALS_WITHIN_S) as faults:
                await self._nemesis.run()
            if faults.cancelled_caught:
                raise Violation(Invariant.PROGRESS, "a broker never finished stopping")
            cluster.heal()
            workloads.cancel_scope.cancel()
        acknowledged = sum(each.outcome is Outcome.DONE for each in history.writes)
        ended = [each.commit for each in history.transactions[self._transactor.transactional_id]]
        with trio.move_on_after(HEALS_WITHIN_S * self._plan.client_pace) as healing:
            await self._heal_and_check()
        if healing.cancelled_caught:
            raise Violation(Invariant.PROGRESS, f"still waiting for {self._awaited}")
        digest, nemesis = self._digest.hexdigest(), self._nemesis
        committed, purged = (
            ended.count(Outcome.DONE),
            sum(map(bool, history.highest_purge.values())),
        )
        return Report(digest, nemesis.brought, nemesis.losses, acknowledged, committed, purged)

    def _overhear(self, message):
        self._digest.update(b"%f %b" % (trio.current_time(), message.frame))
        self._nemesis.overhear(message)

    def _note_commit(self):
        for state in self._cluster.registry.image.partitions():
            if self._states.get(state[:2]) != state:
                self._states[state[:2]] = state
                self._cluster.note(state._replace(directories=()), "registry")

    async def _make_topics(self):
        cluster, client = self._cluster, self._cluster.client()
        await cluster.until(lambda: len(cluster.registry.image.nodes) == len(cluster.ids))
        placed = [cluster.random.sample(cluster.ids, 3) for _ in range(PARTITIONS + 1)]
        await client.create_topic(TOPIC, placed[1:], self._plan.topic_settings())
        await client.create_topic(PASSING_TOPIC, placed[:1])
        for kind in (GROUP, TRANSACTION):
            assert await client.find_coordinator(1, "any", kind)
        topic_id = cluster.registry.image.topics[TOPIC].id
        self._lanes += [Lane(TOPIC, index, topic_id) for index in range(PARTITIONS)]

    def _start_workloads(self, workloads):
        cluster = self._cluster
        members = self._members[: self._plan.group_members]
        for workload in (self._plain, self._idempotent, self._transactor, *members):
            workloads.start_soon(workload.run)
        consumer = Consumer(
            cluster, "consumer", self._history, reads_committed=self._plan.reads_committed
        )
        workloads.start_soon(consumer.run, self._lanes)
        match self._plan.other_group:
            case OtherGroup.CONSUMER:
                workloads.start_soon(run_consumer_group, cluster)
            case OtherGroup.SHARE:
                workloads.start_soon(
                    consume_as_share_group, cluster, self._plan, self._history, self._lanes
                )
            case OtherGroup.STREAMS:
                workloads.start_soon(run_streams_application, cluster)

    async def _heal_and_check(self):
        history, transactor = self._history, self._transactor
        await self._await_rest()  # A transaction that was left open must time out.
        self._awaited = "every partition to take a write"
        for lane in self._lanes:
            while await self._plain.send(self._plain.new_batch(lane)) != 0:
                await self._plain.router.pause()
        self._awaited = "the coordinators"
        last_offset = await transactor.read_stable_offset()
        for member in self._members:
            await member.check_offset()
        self._awaited = "the last read"
        for reads_committed in (False, True):
            reader = Consumer(self._cluster, "last", history, reads_committed=reads_committed)
            for lane in self._lanes:
                await reader.read_to_end(lane)
        await self._await_rest()
        self._watcher.check()
        checker = Checker(history, self._plan)
        checker.check_writes()
        checker.check_transactions({transactor.transactional_id: last_offset})
        checker.check_decisions()
        checker.check_polls()
        for check in (checker.check_replica, checker.check_epochs):
            for node_id in self._cluster.ids:
                for replica in self._cluster.parts(node_id).replicas:
                    check(node_id, replica)
        self._awaited = "a new transaction to commit"
        await transactor.initialise()
        while not await transactor.transact(must_commit=True):
            await transactor.initialise()

    async def _await_rest(self):
        while (unrest := next(self._unrest(), None)) is not None:
            self._awaited = unrest
            await trio.sleep(_LOOK_AGAIN_S)

    def _unrest(self):
        cluster, image = self._cluster, self._cluster.registry.image
        for node_id in cluster.ids:
            session = cluster.registry.sessions.get(node_id)
            if not (session and cluster.is_ready(node_id)):
                yield f"broker {node_id} to start"
            metadata = cluster.parts(node_id).metadata
            if metadata.broker_epoch != session.epoch or metadata.image.version < image.version:
                yield f"broker {node_id} to have the last image"
        for state in image.partitions():
            if state.is_reassigning or len(state.isr) < len(state.replicas):
                yield f"all replicas to be in sync: {state}"
            end = cluster.replica(state.leader, *state[:2]).log.end_offset
            for node_id in state.replicas:
                replica = cluster.replica(node_id, *state[:2])
                if (replica.last_stable_offset, replica.log.end_offset) != (end, end):
                    yield f"{replica.log.partition} on broker {node_id} to be stable up to {end}"
