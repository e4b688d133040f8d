"""What is remembered of each connection, and the count of those that are used only once."""

from itertools import count
from typing import Literal
from weakref import WeakKeyDictionary, ref

from wirebroker.api.request_context import Caller, RequestContext
from wirebroker.devtools.control.client_ids import family_of
from wirebroker.devtools.control.diagnostics.bounded import BoundedDict
from wirebroker.devtools.control.diagnostics.observations import (
    MAX_ENTRIES,
    Observations,
    Reads,
    ShortLived,
)
from wirebroker.devtools.control.diagnostics.transaction_history import Place
from wirebroker.devtools.control.request_log import KEPT_CHARACTERS

Role = Literal["producer", "consumer"]

_SHORT_LIFE_MS = 10_000
_FEW_RECORDS = 10
_MAX_OPEN = 16


class ClientConnection:
    def __init__(self, context: RequestContext, number: int) -> None:
        self.number = number
        self.broker = context.broker.metadata.node_id
        self.client_id = context.client_id[:KEPT_CHARACTERS]
        self.family = family_of(self.client_id)
        self.roles: set[Role] = set()
        self.opened_ms = self.last_ms = context.broker.host.monotonic_ms()
        self.records = 0  # Produced.
        self.was_dropped = False  # By a fault.
        self.sampled_keys = 0
        # A fetch in a session names only the offsets that have changed.
        self.positions: dict[tuple[str | bytes, int], int] = {}
        # What a large reply may have held, and whether read_committed. The next fetch tells.
        self.unconfirmed: dict[tuple[str | bytes, int], tuple[Reads, range, bool]] = {}
        self.rereads = BoundedDict[tuple[Place, int], int](100)
        self._caller = ref(context.caller)

    @property
    def is_closed(self) -> bool:
        return (caller := self._caller()) is None or caller.is_closed

    @property
    def was_used_once(self) -> bool:
        is_brief = self.last_ms - self.opened_ms < _SHORT_LIFE_MS and self.records <= _FEW_RECORDS
        return is_brief and self.is_closed and not self.was_dropped


class Connections:
    def __init__(self, seen: Observations) -> None:
        self._seen = seen
        self._numbers = count()
        self._by_caller = WeakKeyDictionary[Caller, ClientConnection]()
        # A few, since a client may close a moment after the next has begun.
        self._latest = BoundedDict[tuple[Role, str], list[ClientConnection]](MAX_ENTRIES)

    def of(self, context: RequestContext, role: Role) -> ClientConnection:
        if (connection := self._by_caller.get(context.caller)) is None:
            connection = self._by_caller[context.caller] = ClientConnection(
                context, next(self._numbers)
            )
        if role not in connection.roles:
            connection.roles.add(role)
            self._count(connection, role)
        return connection

    def _count(self, new: ClientConnection, role: Role) -> None:
        by_family = self._seen.short_producers if role == "producer" else self._seen.short_consumers
        run = by_family.get(new.family) or by_family.put(new.family, ShortLived(new.client_id))
        earlier = self._latest.get((role, new.family), [])
        others = [each for each in earlier if not each.was_used_once]
        run.in_a_row += len(earlier) - len(others)
        kept = [each for each in others if not each.is_closed][-_MAX_OPEN:]
        if len(kept) < len(others):  # Some were put to good use, or many stay open.
            run.in_a_row = 0
        if run.in_a_row > run.most:
            run.client_id, run.most = new.client_id, run.in_a_row
        self._latest.put((role, new.family), [*kept, new])
