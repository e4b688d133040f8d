"""Starts share groups when they are first needed, so that other brokers load none of their code."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import trio

from wirebroker.api.request_context import Parts
from wirebroker.metadata.image import Image
from wirebroker.protocol.topics import SHARE_STATE_TOPIC
from wirebroker.server.connection import Connection

if TYPE_CHECKING:
    from wirebroker.share.service import ShareRoom


class SharesOnDemand:
    def __init__(self, parts: Callable[[], Parts], tasks: trio.Nursery) -> None:
        self._parts = parts
        self._tasks = tasks
        self._room: ShareRoom | None = None

    @property
    def room(self) -> "ShareRoom":
        if self._room is None:
            self._room = self._start()
        return self._room

    def has_left(self, caller: object) -> bool:
        return isinstance(caller, Connection) and caller.channel.has_peer_closed()

    def follow(self, image: Image) -> None:
        if self._room is not None:
            self._room.follow(image)
        elif SHARE_STATE_TOPIC in image.topics:
            self._room = self._start()

    def note_clock_jump(self) -> None:
        if self._room is not None:
            self._room.states.note_clock_jump()
            self._room.deliveries.note_clock_jump()

    def _start(self) -> "ShareRoom":
        from wirebroker.share.service import ShareRoom

        broker = self._parts()
        return ShareRoom(
            broker.settings,
            clock=broker.host,
            link=broker.link,
            peers=broker.peers,
            replicas=broker.replicas,
            keeper=broker.keeper,
            groups=broker.groups,
            unpack=partial(broker.unpacker.run, before_blocking=trio.lowlevel.checkpoint),
            tasks=self._tasks,
        )
