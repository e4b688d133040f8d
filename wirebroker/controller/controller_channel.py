"""A broker's side of the controller: it asks for changes, and keeps its own image current."""

import json
import logging
from collections.abc import Sequence

import trio

from wirebroker.controller.backends.backend import RegistrationRefused
from wirebroker.controller.broker_lifecycle import BrokerLifecycle
from wirebroker.host.signal import Condition
from wirebroker.host.waits import unless, wait
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import MetadataImage
from wirebroker.metadata.serde import from_document
from wirebroker.peers.peers import Distrust, Peers
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.internal import FetchImage
from wirebroker.protocol.messages import assign_replicas_to_dirs as assignment
from wirebroker.protocol.messages import broker_heartbeat
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.protocol.topics import id_from_text

logger = logging.getLogger("wirebroker.controller")

_LONG_POLL_MS = 10_000
_PATIENCE_MS = 5_000
_FIRST_PAUSE_MS, _LONGEST_PAUSE_MS = 2, 200


class ControllerChannel:
    def __init__(self, metadata: MetadataCache, peers: Peers, presence: BrokerLifecycle) -> None:
        self.metadata = metadata
        self._peers = peers
        self._presence = presence
        self._latest = self.metadata.image
        self._obstacle: str | None = None  # Why the last call did not reach the controller.
        presence.changed.connect(self._publish)

    @property
    def controller_id(self) -> int:
        """For clients, which send it admin requests. Any broker would pass those on."""
        seated = self._presence.controller_id
        node = None if seated is None else self.metadata.image.nodes.get(seated)
        return node.id if node and not node.is_fenced else self.metadata.node_id

    async def await_image(self) -> None:
        await wait(Condition(lambda: self.metadata.has_image, [self.metadata.changed]))

    async def report_directories(self, offline: Sequence[str], cordoned: Sequence[str]) -> None:
        request = self._heartbeat()
        request.offline_log_dirs = [id_from_text(directory_id) for directory_id in offline]
        request.cordoned_log_dirs = [id_from_text(directory_id) for directory_id in cordoned]
        response = await self.ask(request)
        raise_for_code(response.error_code, "The controller could not record a directory's state.")

    async def hand_over(self) -> None:
        """Have others lead, wherever they can, all that this broker does."""
        request = self._heartbeat()
        request.want_shut_down = True
        response = await self.ask(request)
        raise_for_code(response.error_code, "The controller could not record that it is stopping.")

    def _heartbeat(self) -> broker_heartbeat.Request:
        return broker_heartbeat.Request(
            self.metadata.node_id, self.metadata.broker_epoch, self.metadata.image.version
        )

    async def assign(self, topic_id: bytes, partition: int, directory_id: str) -> None:
        """Have it recorded that this broker's replica is now in that directory."""
        topic = assignment.RequestedTopicData(
            topic_id, [assignment.RequestedPartitionData(partition)]
        )
        directory = assignment.RequestedDirectoryData(id_from_text(directory_id), [topic])
        response = await self.ask(
            assignment.Request(self.metadata.node_id, self.metadata.broker_epoch, [directory])
        )
        code = response.error_code or response.directories[0].topics[0].partitions[0].error_code
        raise_for_code(code, "The controller could not record the move.")

    async def ask(
        self, request: ApiRequest[ResponseT], patience_ms: float = _PATIENCE_MS
    ) -> ResponseT:
        """The controller's reply, once the local image shows what it did."""
        response = await self.call(request, patience_ms)
        await self.catch_up(patience_ms)
        return response

    async def call(self, request: ApiRequest[ResponseT], patience_ms: float) -> ResponseT:
        """Tries until a controller answers. After REQUEST_TIMED_OUT one may have acted on it."""
        pause_ms = _FIRST_PAUSE_MS
        with trio.move_on_after(patience_ms / 1000):
            while True:
                response, elected = await self._try(request)
                if response is not None:
                    return response
                await wait(elected, pause_ms)
                pause_ms = min(2 * pause_ms, _LONGEST_PAUSE_MS)
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "No controller could be reached.")

    async def _try(self, request: ApiRequest[ResponseT]) -> tuple[ResponseT | None, Condition]:
        """The reply, if any, and the condition that another broker has taken the seat."""
        presence, asked = self._presence, self._presence.controller_id
        elected = Condition(lambda: presence.controller_id != asked, [presence.changed])
        if asked is not None:
            try:
                with unless(elected):
                    response = await self._peers.call(asked, request)
                    self._obstacle, code = None, getattr(response, "error_code", None)
                    if code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED:
                        self._note_denial(asked)
                    elif code != ErrorCode.NOT_CONTROLLER:
                        return response, elected
            except ApiError as error:
                self._obstacle = error.message
                if isinstance(error, Distrust) and not self.metadata.has_image:
                    raise RegistrationRefused(
                        f"cannot call the controller. {error.message}"
                    ) from None
        return None, elected

    def _note_denial(self, controller_id: int) -> None:
        self._obstacle = (
            f"broker {controller_id} denies broker {self.metadata.node_id} the ClusterAction "
            "right; list the brokers' principal in super.users (on PLAINTEXT it is User:ANONYMOUS)"
        )
        if not self.metadata.has_image:
            raise RegistrationRefused(self._obstacle)

    async def catch_up(self, patience_ms: float = _PATIENCE_MS) -> None:
        target = await self._pull(0, patience_ms)
        while self._latest.version < target:
            await self._pull(0, patience_ms)

    async def follow(self) -> None:
        has_complained = False
        while True:
            try:
                await self._pull(_LONG_POLL_MS, _LONG_POLL_MS + _PATIENCE_MS)
                has_complained = False
            except ApiError:
                seated = self._presence.controller_id
                # Out of touch with the registry, it has said so, and that is the likelier cause.
                if not has_complained and seated is not None and self._presence.is_in_touch:
                    has_complained = True
                    logger.warning(
                        "Cannot reach the controller, and trying on. %s. If that lasts, check "
                        "its advertised.listeners",
                        self._obstacle or f"Broker {seated} does not answer",
                    )

    async def _pull(self, max_wait_ms: int, patience_ms: float) -> int:
        """Returns the controller's version."""
        known = self._latest
        update = await self.call(
            FetchImage(self.metadata.node_id, known.version, max_wait_ms), patience_ms
        )
        # Another pull may have come back first, and then these changes no longer fit.
        if self._latest is known and update.version > known.version:
            changes = map(from_document, json.loads(update.changes))
            self._latest = (MetadataImage() if update.is_snapshot else known).after(
                changes, update.version
            )
            self._publish()
        return update.version

    def _publish(self) -> None:
        """What an image says of an earlier run of this broker, this run must not act on."""
        node = self._latest.nodes.get(self.metadata.node_id)
        if (
            self.metadata.image is not self._latest
            and node
            and node.epoch in self._presence.own_epochs
        ):
            self.metadata.publish(self._latest)
