"""A broker's side of the controller: it registers, and keeps its own copy of the image current."""

import json
from collections.abc import Sequence

from wirebroker.cluster.documents import from_document
from wirebroker.cluster.image import Image
from wirebroker.config.views import Endpoint
from wirebroker.host.signal import Signal
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import raise_for_code
from wirebroker.protocol.internal import FetchImage
from wirebroker.protocol.messages import assign_replicas_to_dirs as assignment
from wirebroker.protocol.messages import broker_heartbeat, broker_registration
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.protocol.topics import id_from_text

_LONG_POLL_MS = 10_000


class ControllerLink:
    def __init__(self, peers: Peers, controller_id: int) -> None:
        self.image = Image()
        self.changed = Signal()
        self.controller_id = controller_id
        self.node_id = peers.node_id
        self.node_epoch = -1
        self._peers = peers

    async def register(
        self, endpoints: Sequence[Endpoint], rack: str | None, directory_ids: Sequence[str]
    ) -> None:
        request = broker_registration.Request(
            broker_id=self.node_id,
            listeners=[broker_registration.Listener(*endpoint) for endpoint in endpoints],
            rack=rack,
            log_dirs=[id_from_text(directory_id) for directory_id in directory_ids],
        )
        response = await self.ask(request)
        raise_for_code(response.error_code, "The controller could not record this broker.")
        self.node_epoch = response.broker_epoch

    async def report_directories(self, offline: Sequence[str], cordoned: Sequence[str]) -> None:
        request = broker_heartbeat.Request(
            self.node_id,
            self.node_epoch,
            current_metadata_offset=self.image.version,
            offline_log_dirs=[id_from_text(directory_id) for directory_id in offline],
            cordoned_log_dirs=[id_from_text(directory_id) for directory_id in cordoned],
        )
        response = await self.ask(request)
        raise_for_code(response.error_code, "The controller could not record a directory's state.")

    async def assign(self, topic_id: bytes, partition: int, directory_id: str) -> None:
        """Have it recorded that this broker's replica is now in that directory."""
        topic = assignment.RequestedTopicData(
            topic_id, [assignment.RequestedPartitionData(partition)]
        )
        directory = assignment.RequestedDirectoryData(id_from_text(directory_id), [topic])
        response = await self.ask(assignment.Request(self.node_id, self.node_epoch, [directory]))
        code = response.error_code or response.directories[0].topics[0].partitions[0].error_code
        raise_for_code(code, "The controller could not record the move.")

    async def ask(self, request: ApiRequest[ResponseT]) -> ResponseT:
        """The controller's reply, once the local image shows what it did."""
        response = await self._peers.call(self.controller_id, request)
        await self.catch_up()
        return response

    async def catch_up(self) -> None:
        target = await self._pull(0)
        while self.image.version < target:
            await self._pull(0)

    async def follow(self) -> None:
        while True:
            await self._pull(_LONG_POLL_MS)

    async def _pull(self, max_wait_ms: int) -> int:
        """Returns the controller's version."""
        known = self.image
        update = await self._peers.call(self.controller_id, FetchImage(known.version, max_wait_ms))
        raise_for_code(update.error_code)
        # Another pull may have come back first, and then these changes no longer fit.
        if self.image is known and update.version != known.version:
            changes = map(from_document, json.loads(update.changes))
            self.image = (Image() if update.is_snapshot else known).after(changes, update.version)
            self.changed.fire()
        return update.version
