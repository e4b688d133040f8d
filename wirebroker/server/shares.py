"""Starts the share group service on first use, so that brokers without it do not import it."""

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
    def __init__(self, services: Callable[[], BrokerServices], tasks: trio.Nursery) -> None:
        self._services = services
        self._tasks = tasks
        self._service: ShareService | None = None

    @property
    def service(self) -> "ShareService":
        if self._service is None:
            self._service = self._start()
        return self._service

    def has_disconnected(self, caller: object) -> bool:
        return isinstance(caller, Connection) and caller.channel.has_peer_closed()

    def on_metadata_update(self, image: MetadataImage) -> None:
        if self._service is not None:
            self._service.on_metadata_update(image)
        elif SHARE_STATE_TOPIC in image.topics:
            self._service = self._start()

    def on_clock_jump(self) -> None:
        if self._service is not None:
            self._service.coordinator.on_clock_jump()
            self._service.partition_manager.on_clock_jump()

    def _start(self) -> "ShareService":
        from wirebroker.share.service import ShareService

        broker = self._services()
        return ShareService(
            broker.settings,
            clock=broker.host,
            channel=broker.channel,
            peers=broker.peers,
            replicas=broker.replicas,
            log_manager=broker.log_manager,
            groups=broker.groups,
            run_decompression=partial(
                broker.decompressor.run, before_blocking=trio.lowlevel.checkpoint
            ),
            tasks=self._tasks,
        )
