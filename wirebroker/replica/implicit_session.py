"""What a connection remembers for a consumer that has no fetch session. Kafka has no such thing.

librdkafka and aiokafka name every partition in each fetch, and each must be in the response. One
that is asked for as before, and whose replica has not changed, gets the same answer with no read.
"""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import NamedTuple

from wirebroker.protocol.messages.fetch import FetchPartition, PartitionData
from wirebroker.replica.idle_partitions import Cursors, IdlePartitions, PartitionKey

_fields_of = attrgetter(*(field.name for field in FetchPartition.FIELDS))


class _Exchange(NamedTuple):
    request: tuple[object, ...]
    response: PartitionData


class ImplicitSession:
    def __init__(self) -> None:
        self.idle = IdlePartitions[_Exchange]()
        self.size = 0  # The partitions that it has been granted room for.

    def begin_fetch(
        self, fetcher: object, cursors: Cursors, requested: Mapping[PartitionKey, FetchPartition]
    ) -> list[tuple[PartitionKey, FetchPartition]]:
        """The partitions that this fetch must examine."""
        self.idle.begin_fetch(fetcher, cursors)
        idle, active = self.idle.by_key, []
        for key, partition in requested.items():
            if (known := idle.get(key)) is None or known.state.request != _fields_of(partition):
                self.idle.activate(key)
                active.append((key, partition))
        if len(idle) + len(active) > len(requested):
            for key in [key for key in idle if key not in requested]:
                self.idle.activate(key)
        return active

    def set_idle_aside(
        self, cursors: Cursors, opened: Iterable[tuple[PartitionKey, FetchPartition]]
    ) -> None:
        """Take those of these partitions that are idle out of `cursors`."""
        if cursors is not self.idle.waiting:  # The connection has closed.
            return
        for key, partition in opened:
            if (cursor := cursors.get(key)) and cursor.is_at_end():
                del cursors[key]
                exchange = _Exchange(_fields_of(partition), cursor.read(0, False))
                self.idle.add(key, cursor, exchange)

    def end_wait(self, cursors: Cursors) -> dict[PartitionKey, PartitionData]:
        """The responses of the partitions that are still idle."""
        self.idle.end_wait(cursors)
        return {key: each.state.response for key, each in self.idle.by_key.items()}
