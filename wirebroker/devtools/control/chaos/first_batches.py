"""Refuses the batches that are in flight behind an idempotent producer's refused first batch.

A partition takes any sequence number from a producer that it does not know, as Kafka's does. So if
the first batch alone were refused, the second would be stored before it, whatever the client's
settings. A broker that is not the leader, or lacks replicas, refuses those that follow too.
"""

from typing import Any, NamedTuple

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.devtools.control.faults import Fault, FaultSet
from wirebroker.log.producer_state import BATCHES_TO_RETAIN
from wirebroker.protocol.messages import produce
from wirebroker.protocol.schema import ApiRequest
from wirebroker.records.batch import HEADER_BYTES, read_header


class _Writer(NamedTuple):
    producer_id: int
    topic: str | bytes
    partition: int


class FirstBatches:
    def __init__(self, faults: FaultSet) -> None:
        self._faults = faults
        self._starting: list[_Writer] = []  # Those whose first batch is in the latest request.
        self._refused: dict[_Writer, list[str]] = {}  # An error for each batch that may follow.
        self._added: Fault | None = None

    def on_request(self, context: RequestContext, request: ApiRequest[Any]) -> None:
        self.remove_fault()
        self._starting, error = [], None
        for topic in request.topic_data if isinstance(request, produce.Request) else ():
            for each in topic.partition_data:
                if isinstance(each.records, memoryview) and len(each.records) >= HEADER_BYTES:
                    header = read_header(each.records)
                    writer = _Writer(header.producer_id, topic.name or topic.topic_id, each.index)
                    if header.has_producer and header.base_sequence == 0:
                        self._starting.append(writer)
                    elif errors := self._refused.get(writer):
                        error = errors.pop()
        if error:
            # It matches this very request. It is not marked as chaos, so that it comes before the
            # schedule's faults and is not reported as one of them.
            self._added = self._faults.add(FaultSpec("Produce", error=error, times=1))
            self._refuse(error)
        else:
            for writer in self._starting:
                self._refused.pop(writer, None)

    def on_fault(self, fault: Fault) -> None:
        if fault.error and not fault.applied:
            self._refuse(fault.error)

    def remove_fault(self) -> None:
        if self._added and any(each.id == self._added.id for each in self._faults.all()):
            self._faults.remove(self._added.id)
        self._added = None

    def _refuse(self, error: str) -> None:
        for writer in self._starting:
            self._refused[writer] = [error] * (BATCHES_TO_RETAIN - 1)
