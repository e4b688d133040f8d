"""Passes clients' requests and the coordinators' events to what records each."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from wirebroker.api.request_context import RequestContext
from wirebroker.coordinator.groups.group import Group
from wirebroker.coordinator.groups.rebalances import Cause
from wirebroker.devtools.control.diagnostics.connections import Connections
from wirebroker.devtools.control.diagnostics.consume_recorder import ConsumeRecorder, LogRange
from wirebroker.devtools.control.diagnostics.observations import Observations
from wirebroker.devtools.control.diagnostics.produce_recorder import FENCED, ProduceRecorder
from wirebroker.devtools.control.diagnostics.rejoin_recorder import RejoinRecorder
from wirebroker.devtools.control.error_replies import error_codes_in
from wirebroker.devtools.control.interceptor import OnReply
from wirebroker.devtools.control.request_log import KEPT_CHARACTERS
from wirebroker.host.machine import Clock
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.messages import (
    add_offsets_to_txn,
    add_partitions_to_txn,
    consumer_group_heartbeat,
    end_txn,
    fetch,
    init_producer_id,
    join_group,
    leave_group,
    metadata,
    offset_commit,
    offset_fetch,
    produce,
    txn_offset_commit,
)
from wirebroker.protocol.schema import ApiRequest, Message
from wirebroker.records.batch import NO_PRODUCER
from wirebroker.txn.endings import Outcome
from wirebroker.txn.transaction import TransactionMetadata

_Handler = Callable[[RequestContext, Any], OnReply | None]


class Recorder:
    def __init__(self, clock: Clock, log_range: LogRange) -> None:
        self._clock = clock
        self._log_range = log_range
        self.clear()

    def clear(self) -> None:
        self.seen = seen = Observations(self._clock)
        connections = Connections(seen)
        consumers = ConsumeRecorder(seen, connections, self._log_range)
        rejoins = RejoinRecorder(seen)
        self._handlers: Mapping[type, _Handler] = {
            produce.Request: ProduceRecorder(seen, connections).on_request,
            fetch.Request: consumers.on_fetch,
            offset_fetch.Request: consumers.on_offset_fetch,
            offset_commit.Request: consumers.on_commit,
            txn_offset_commit.Request: consumers.on_commit,
            join_group.Request: rejoins.on_join,
            leave_group.Request: rejoins.on_leave,
            consumer_group_heartbeat.Request: rejoins.on_heartbeat,
            metadata.Request: self._on_metadata,
            init_producer_id.Request: self._on_init_producer_id,
            add_partitions_to_txn.Request: self._on_transaction_step,
            add_offsets_to_txn.Request: self._on_transaction_step,
            end_txn.Request: self._on_transaction_step,
        }

    def on_request(self, context: RequestContext, request: ApiRequest[Any]) -> OnReply | None:
        handler = self._handlers.get(type(request))
        return handler(context, request) if handler else None

    def on_rebalance_cause(self, group: Group, generation: int, cause: Cause) -> None:
        self.seen.groups.on_rebalance_cause(group, generation, cause)

    def on_group_stable(self, group: Group, generation: int, image: MetadataImage) -> None:
        self.seen.groups.on_group_stable(group, generation, image)

    def on_transaction_end(
        self, transactional_id: str, transaction: TransactionMetadata, outcome: Outcome
    ) -> None:
        self.seen.transactions.on_transaction_end(transactional_id, transaction, outcome)

    def _on_metadata(self, context: RequestContext, request: metadata.Request) -> OnReply | None:
        def on_reply(reply: Message | None, is_delivered: bool) -> None:
            created = (name for name in absent if name in context.image.topics)
            client_id = context.client_id[:KEPT_CHARACTERS]
            self.seen.auto_created += ((name, client_id) for name in created)

        asked = request.topics if request.allow_auto_topic_creation else None
        absent = [t.name for t in asked or () if t.name and t.name not in context.image.topics]
        return on_reply if absent else None

    def _on_init_producer_id(
        self, context: RequestContext, request: init_producer_id.Request
    ) -> OnReply | None:
        if request.transactional_id is None:
            return None
        state = self.seen.transactions.state_of(request.transactional_id)
        state.claimant = client_id = context.client_id[:KEPT_CHARACTERS]

        def on_reply(reply: Message | None, is_delivered: bool) -> None:
            state.claimant = None
            is_new = request.producer_id == NO_PRODUCER and is_delivered
            if is_new and isinstance(reply, init_producer_id.Response) and not reply.error_code:
                state.previous_client_id, state.client_id = state.client_id, client_id
                state.starts += 1

        return on_reply

    def _on_transaction_step(self, context: RequestContext, request: Any) -> OnReply:
        prefix = "v3_and_below_" if isinstance(request, add_partitions_to_txn.Request) else ""
        id, epoch = (getattr(request, prefix + n) for n in ("transactional_id", "producer_epoch"))
        return partial(self._check_fenced, context.version, id, epoch)

    def _check_fenced(
        self, version: int, id: str, epoch: int, reply: Message | None, is_delivered: bool
    ) -> None:
        if reply and any(code in FENCED for code in error_codes_in(reply, version)):
            self.seen.transactions.on_fenced(id, epoch)
