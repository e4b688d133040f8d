"""A cluster's chaos: a schedule of faults for one test, or one fault after another for a soak."""

import logging
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from random import Random

import trio

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.chaos import wording
from wirebroker.devtools.control.chaos.first_batches import FirstBatches
from wirebroker.devtools.control.chaos.planner import Schedule, plan
from wirebroker.devtools.control.chaos.recovery import Recovery
from wirebroker.devtools.control.chaos.status import ChaosEvent, ChaosStatus
from wirebroker.devtools.control.chaos.traffic import Traffic, TrafficRecorder
from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.devtools.control.faults import Fault, FaultSet
from wirebroker.devtools.control.interceptor import Interceptor
from wirebroker.devtools.control.request_log import KEPT_CHARACTERS
from wirebroker.host.machine import Clock
from wirebroker.protocol.errors import ApiError

logger = logging.getLogger("wirebroker.chaos")

_MAX_EVENTS = 1000
_REPLICATION_TIMEOUT_S = 1


class Chaos:
    def __init__(
        self,
        brokers: BrokerControl,
        faults: FaultSet,
        interceptor: Interceptor,
        clock: Clock,
        tasks: trio.Nursery,
    ) -> None:
        self.is_on = False
        self._brokers = brokers
        self._faults = faults
        self._interceptor = interceptor
        self._clock = clock
        self._tasks = tasks
        self._recorder = TrafficRecorder()
        self._recovery = Recovery(brokers, self._note)
        self._first_batches = FirstBatches(faults)
        self._scope = trio.CancelScope()
        self._soak: tuple[int, int] | None = None  # Its seed and interval.
        self._outlasts_reset = False
        self._last_fault_id = 0
        self._events: deque[ChaosEvent] = deque(maxlen=_MAX_EVENTS)

    @property
    def traffic(self) -> Traffic:
        return self._recorder.traffic

    @property
    def status(self) -> ChaosStatus:
        seed, interval_ms = self._soak or (None, None)
        return ChaosStatus(self.is_on, seed, interval_ms, list(self._events))

    def plan(self, seed: int) -> Schedule | None:
        return plan(self.traffic, seed, has_brokers=len(self._brokers.statuses()) > 1)

    def start_schedule(self, faults: Sequence[FaultSpec], *, outlasts_reset: bool) -> list[Fault]:
        """With no faults it is a calm run, whose traffic `plan` then aims at."""
        for fault in faults:
            self._faults.checks.check(fault)
        self._start()
        self._outlasts_reset = outlasts_reset
        if not faults:
            self._recorder = TrafficRecorder()
            self._interceptor.observers.append(self._recorder)
        return [self._faults.add(each, is_chaos=True) for each in faults]

    def start_soak(self, seed: int, interval_ms: int) -> None:
        self._start((seed, interval_ms))
        self._outlasts_reset = True

    def stop(self) -> None:
        self._scope.cancel()
        self._remove_faults()
        self._interceptor.on_chaos_hit = None
        self._first_batches.remove_fault()
        own = (self._recorder, self._recovery, self._first_batches)
        self._interceptor.observers[:] = [o for o in self._interceptor.observers if o not in own]
        self.is_on, self._soak = False, None

    def on_reset(self) -> None:
        """A schedule that ends here keeps its calm traffic."""
        if not self._outlasts_reset:
            self.stop()

    async def wait_for_replicas(self) -> None:
        """A test that was written for one broker expects to read at once what was written with
        acks=1, or in a transaction whose markers are still on their way to other brokers."""

        def are_markers_written() -> bool:
            return not any(
                transaction.is_prepared
                for broker in self._brokers.running
                for shard in broker.services.transactions.shards
                for transaction in shard.transactions.values()
            )

        def is_replicated() -> bool:
            return all(
                replica.high_watermark == replica.log.end_offset
                for broker in self._brokers.running
                for state in broker.services.metadata.image.partitions()
                if (replica := broker.services.replicas.get(state.topic, state.partition))
                and replica.is_leader
            )

        with trio.move_on_after(_REPLICATION_TIMEOUT_S):
            while not (are_markers_written() and is_replicated()):  # noqa: ASYNC110
                await trio.sleep(0.005)

    def _start(self, soak: tuple[int, int] | None = None) -> None:
        self.stop()
        self.is_on, self._soak, self._scope = True, soak, trio.CancelScope()
        self._events.clear()
        self._recovery = Recovery(self._brokers, self._note)
        self._first_batches = FirstBatches(self._faults)
        self._interceptor.observers += [self._recovery, self._first_batches]
        self._interceptor.on_chaos_hit = self._on_hit
        self._tasks.start_soon(self._run, self._scope, soak)

    async def _run(self, scope: trio.CancelScope, soak: tuple[int, int] | None) -> None:
        with scope:
            async with trio.open_nursery() as tasks:
                tasks.start_soon(self._recovery.run)
                if soak:
                    await self._run_soak(*soak)

    async def _run_soak(self, seed: int, interval_ms: int) -> None:
        """Each interval's traffic aims the next interval's fault."""
        random, observers, has_group = Random(seed), self._interceptor.observers, False
        number = random.randrange(1, 100)
        while True:
            await trio.lowlevel.checkpoint()
            self._recorder = TrafficRecorder()
            observers.append(self._recorder)
            await trio.sleep(interval_ms / 1000 * random.uniform(0.5, 1.5))
            observers.remove(self._recorder)
            self._remove_faults()
            has_group |= self.traffic.has_group
            is_whole = all(each.state == "running" for each in self._brokers.statuses())
            has_brokers = is_whole and len(self._brokers.running) > 1
            traffic = self.traffic._replace(has_group=has_group)
            if schedule := plan(traffic, number, has_brokers=has_brokers):
                number += 1
                with suppress(ApiError):  # There are too many faults already.
                    fault = replace(schedule.faults[0], after=0, times=1)
                    self._faults.add(fault, is_chaos=True)

    def _remove_faults(self) -> None:
        for fault in self._faults.all():
            if fault.is_chaos:
                self._faults.remove(fault.id)

    def _on_hit(self, context: RequestContext, fault: Fault) -> None:
        self._recovery.on_fault()
        self._first_batches.on_fault(fault)
        text = wording.describe(fault, None if self._soak else fault.after + fault.hits)
        self._last_fault_id = fault.id
        if fault.hits == 1:
            self._note(context.client_id, text)

    def _note(self, client_id: str, text: str) -> None:
        client_id = client_id[:KEPT_CHARACTERS]
        self._events.append(ChaosEvent(self._clock.wall_ms(), client_id, text, self._last_fault_id))
        logger.info("%s (client %r).", text, client_id)
