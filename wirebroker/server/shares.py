"""Starts share groups when they are first needed, so that other brokers load none of their code."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import trio

from wirebroker.api.request_context import BrokerServices
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.topics import SHARE_STATE_TOPIC
from wirebroker.server.connection import Connection

if TYPE_CHECKING:
    from wirebroker.share.service import ShareService


class LazyShareProvider:
    def __init__(self, parts: Callable[[], BrokerServices], tasks: trio.Nursery) -> None:
        self._parts = parts
        self._tasks = tasks
        self._room: ShareService | None = None

    @property
    def room(self) -> "ShareService":
        if self._room is None:
            self._room = self._start()
        return self._room

    def has_left(self, caller: object) -> bool:
        return isinstance(caller, Connection) and caller.channel.has_peer_closed()

    def follow(self, image: MetadataImage) -> None:
        if self._room is not None:
            self._room.follow(image)
        elif SHARE_STATE_TOPIC in image.topics:
            self._room = self._start()

    def note_clock_jump(self) -> None:
        if self._room is not None:
            self._room.states.note_clock_jump()
            self._room.deliveries.note_clock_jump()

    def _start(self) -> "ShareService":
        from wirebroker.share.service import ShareService

        broker = self._parts()
        return ShareService(
            broker.settings,
            clock=broker.host,
            channel=broker.channel,
            peers=broker.peers,
            replicas=broker.replicas,
            keeper=broker.log_manager,
            groups=broker.groups,
            unpack=partial(broker.decompressor.run, before_blocking=trio.lowlevel.checkpoint),
            tasks=self._tasks,
        )
