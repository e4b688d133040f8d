"""Lets groups recover quickly after a fault, so that a test does not wait for a session timeout.

A consumer that closes while its coordinator is unknown to it sends no LeaveGroup. Kafka would
remove it after 45 s. Here a member that is silent after a fault is removed after 4 s.
"""

import math
from contextlib import suppress
from typing import Any

import trio

from wirebroker.api.request_context import RequestContext
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.diagnostics.group_history import BY_A_FAULT
from wirebroker.devtools.control.diagnostics.members import members_of
from wirebroker.devtools.control.interceptor import OnReply
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import ApiRequest, Message

_SILENCE_S = 4  # The default heartbeat interval is 3 s.
_CHECK_INTERVAL_S = 0.25


class Recovery:
    def __init__(self, brokers: BrokerControl) -> None:
        self._brokers = brokers
        self._deadlines: dict[tuple[str, str], float] = {}  # By group and member.

    def on_fault(self) -> None:
        deadline = trio.current_time() + _SILENCE_S
        for broker in self._brokers.running:
            for shard in broker.services.groups.shards:
                for group in shard.groups.values():
                    for member in members_of(group, broker.services.metadata.image):
                        self._deadlines[group.id, member.id] = deadline

    def on_request(self, context: RequestContext, request: ApiRequest[Any]) -> OnReply | None:
        key = getattr(request, "group_id", ""), getattr(request, "member_id", "")
        if key not in self._deadlines:
            return None

        def on_reply(reply: Message | None, is_delivered: bool) -> None:
            if is_delivered and getattr(reply, "error_code", None) == 0:
                self._deadlines.pop(key, None)
            else:
                self._deadlines[key] = trio.current_time() + _SILENCE_S

        self._deadlines[key] = math.inf  # A JoinGroup may wait for the silent one.
        return on_reply

    async def run(self) -> None:
        while True:
            await trio.sleep(_CHECK_INTERVAL_S)
            for key in list(self._deadlines):
                if self._deadlines.get(key, math.inf) < trio.current_time():
                    del self._deadlines[key]
                    with suppress(ApiError):
                        await coordinators.evict(self._brokers, *key, BY_A_FAULT)
