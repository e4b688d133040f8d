"""Lets groups recover quickly after a fault, so that a test does not wait for a session timeout.

A consumer that closes while its coordinator is unknown to it sends no LeaveGroup. Kafka would
remove it after 45 s. Here a member is removed after 4 s, if its connection has closed and it has
had no good answer since the last fault.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from weakref import ref

import trio

from wirebroker.api.request_context import Caller, RequestContext
from wirebroker.devtools.control import coordinators
from wirebroker.devtools.control.broker_control import BrokerControl
from wirebroker.devtools.control.interceptor import OnReply
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import ApiRequest, Message

_SILENCE_S = 4  # A classic member's default heartbeat interval is 3 s.
_CHECK_INTERVAL_S = 0.25


@dataclass(slots=True)
class _Member:
    client_id: str
    caller: ref[Caller]
    heard_s: float
    answered_s: float = -math.inf
    silence_s: float = _SILENCE_S

    @property
    def is_connected(self) -> bool:
        return (caller := self.caller()) is not None and not caller.is_closed


class Recovery:
    def __init__(self, brokers: BrokerControl, on_removal: Callable[[str, str], None]) -> None:
        """`on_removal` takes a client id and what was done."""
        self._brokers = brokers
        self._on_removal = on_removal
        self._members: dict[tuple[str, str], _Member] = {}  # By group and member id.
        self._fault_s = -math.inf

    def on_fault(self) -> None:
        self._fault_s = trio.current_time()

    def on_request(self, context: RequestContext, request: ApiRequest[Any]) -> OnReply | None:
        key = getattr(request, "group_id", ""), getattr(request, "member_id", "")
        # A producer commits in its consumer's name, on a connection of its own.
        if not all(key) or request.NAME == "TxnOffsetCommit":
            return None
        caller, now_s = ref(context.caller), trio.current_time()
        member = self._members.setdefault(key, _Member(context.client_id, caller, now_s))
        member.caller, member.heard_s = caller, now_s

        def on_reply(reply: Message | None, is_delivered: bool) -> None:
            if is_delivered and getattr(reply, "error_code", None) == 0:
                member.answered_s = now_s
                interval_s = getattr(reply, "heartbeat_interval_ms", 0) / 1000
                member.silence_s = max(member.silence_s, interval_s + 1)

        return on_reply

    async def run(self) -> None:
        while True:
            await trio.sleep(_CHECK_INTERVAL_S)
            for key, member in list(self._members.items()):
                silent_s = trio.current_time() - member.heard_s
                if silent_s > member.silence_s and not member.is_connected:
                    del self._members[key]
                    if member.answered_s <= self._fault_s > -math.inf:
                        await self._remove(*key, member)

    async def _remove(self, group: str, member_id: str, member: _Member) -> None:
        with suppress(ApiError):  # It has left.
            await coordinators.evict(self._brokers, group, member_id, coordinators.BY_A_FAULT)
            text = f"A member of group {group!r} was removed, having disconnected without leaving"
            self._on_removal(member.client_id, text)
