"""All of a shard's share groups."""

from collections.abc import Mapping
from typing import ClassVar

from wirebroker.coordinator.groups.context import Context
from wirebroker.coordinator.shard import CoordinatorRecord
from wirebroker.protocol.schema import Message


class ShareGroups:
    RECORDS: ClassVar[Mapping[type[Message], type[Message]]] = {}

    def __init__(self, context: Context) -> None:
        self._context = context

    def replay(self, record: CoordinatorRecord) -> None:
        return

    def start(self) -> None:
        return

    def observe(self) -> None:
        return
