"""The controller channel: sends a broker's requests to the controller, and fetches metadata."""

import json
import logging
import math
from collections.abc import Sequence

import trio

from wirebroker.controller.backends.backend import RegistrationRefused
from wirebroker.controller.broker_lifecycle import BrokerLifecycle
from wirebroker.host.signal import Condition
from wirebroker.host.waits import cancel_when, wait
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import MetadataImage
from wirebroker.metadata.serde import from_document
from wirebroker.peers.peers import PeerAuthenticationError, Peers
from wirebroker.protocol.errors import ApiError, ErrorCode, raise_for_code
from wirebroker.protocol.internal import FetchImage
from wirebroker.protocol.messages import assign_replicas_to_dirs as assignment
from wirebroker.protocol.messages import broker_heartbeat
from wirebroker.protocol.schema import ApiRequest, ResponseT
from wirebroker.protocol.topics import id_from_text

logger = logging.getLogger("wirebroker.controller")

_LONG_POLL_MS = 10_000
_TIMEOUT_MS = 5_000
_INITIAL_BACKOFF_MS, _MAX_BACKOFF_MS = 2, 200


class ControllerChannel:
    """Kafka's NodeToControllerChannelManager. It also keeps the metadata cache current."""

    def __init__(self, metadata: MetadataCache, peers: Peers, lifecycle: BrokerLifecycle) -> None:
        self.metadata = metadata
        self._peers = peers
        self._lifecycle = lifecycle
        self._latest = self.metadata.image
        self._last_error: str | None = None  # Why the last call did not reach the controller.
        lifecycle.changed.connect(self._publish)

    @property
    def controller_id(self) -> int:
        """The controller id for clients. Any broker will do, since all forward admin requests."""
        controller_id = self._lifecycle.controller_id
        node = None if controller_id is None else self.metadata.image.nodes.get(controller_id)
        return node.id if node and not node.is_fenced else self.metadata.node_id

    async def await_image(self) -> None:
        await wait(Condition(lambda: self.metadata.has_image, [self.metadata.changed]))

    async def report_directories(self, offline: Sequence[str], cordoned: Sequence[str]) -> None:
        request = self._heartbeat()
        request.offline_log_dirs = [id_from_text(directory_id) for directory_id in offline]
        request.cordoned_log_dirs = [id_from_text(directory_id) for directory_id in cordoned]
        response = await self.call_and_catch_up(request)
        raise_for_code(response.error_code, "The controller could not record a directory's state.")

    async def request_controlled_shutdown(self) -> None:
        """Controlled shutdown: move this broker's leaderships to other brokers where possible."""
        request = self._heartbeat()
        request.want_shut_down = True
        response = await self.call_and_catch_up(request)
        raise_for_code(
            response.error_code, "The controller could not record the controlled shutdown."
        )

    def _heartbeat(self) -> broker_heartbeat.Request:
        return broker_heartbeat.Request(
            self.metadata.node_id, self.metadata.broker_epoch, self.metadata.image.version
        )

    async def assign_directory(self, topic_id: bytes, partition: int, directory_id: str) -> None:
        """Tell the controller that this broker's replica is now in that log directory."""
        topic = assignment.RequestedTopicData(
            topic_id, [assignment.RequestedPartitionData(partition)]
        )
        directory = assignment.RequestedDirectoryData(id_from_text(directory_id), [topic])
        response = await self.call_and_catch_up(
            assignment.Request(self.metadata.node_id, self.metadata.broker_epoch, [directory])
        )
        code = response.error_code or response.directories[0].topics[0].partitions[0].error_code
        raise_for_code(code, "The controller could not record the move.")

    async def call_and_catch_up(
        self, request: ApiRequest[ResponseT], timeout_ms: float = _TIMEOUT_MS
    ) -> ResponseT:
        """Call the controller, and return its response once the local image shows the result."""
        response = await self.call(request, timeout_ms)
        await self.catch_up(timeout_ms)
        return response

    async def call(
        self, request: ApiRequest[ResponseT], timeout_ms: float, retry_ms: float = math.inf
    ) -> ResponseT:
        """Retry until a controller answers. After REQUEST_TIMED_OUT it may have been applied.

        No attempt begins after `retry_ms`, though one that is under way may go on.
        """
        backoff_ms, retry_until = _INITIAL_BACKOFF_MS, trio.current_time() + retry_ms / 1000
        with trio.move_on_after(timeout_ms / 1000):
            while trio.current_time() < retry_until:
                response, elected = await self._attempt(request)
                if response is not None:
                    return response
                await wait(elected, backoff_ms)
                backoff_ms = min(2 * backoff_ms, _MAX_BACKOFF_MS)
        raise ApiError(ErrorCode.REQUEST_TIMED_OUT, "No controller could be reached.")

    async def _attempt(self, request: ApiRequest[ResponseT]) -> tuple[ResponseT | None, Condition]:
        """One attempt: the response, if any, and the condition that the controller changed."""
        lifecycle, target = self._lifecycle, self._lifecycle.controller_id
        elected = Condition(lambda: lifecycle.controller_id != target, [lifecycle.changed])
        if target is not None:
            try:
                with cancel_when(elected):
                    response = await self._peers.call(target, request)
                    self._last_error, code = None, getattr(response, "error_code", None)
                    if code == ErrorCode.CLUSTER_AUTHORIZATION_FAILED:
                        self._on_denied(target)
                    elif code != ErrorCode.NOT_CONTROLLER:
                        return response, elected
            except ApiError as error:
                self._last_error = error.message
                if isinstance(error, PeerAuthenticationError) and not self.metadata.has_image:
                    raise RegistrationRefused(
                        f"cannot call the controller. {error.message}"
                    ) from None
        return None, elected

    def _on_denied(self, controller_id: int) -> None:
        self._last_error = (
            f"broker {controller_id} denies broker {self.metadata.node_id} the ClusterAction "
            "permission; add the brokers' principal to super.users "
            "(on PLAINTEXT it is User:ANONYMOUS)"
        )
        if not self.metadata.has_image:
            raise RegistrationRefused(self._last_error)

    async def catch_up(self, timeout_ms: float = _TIMEOUT_MS) -> None:
        target = await self._fetch_metadata(0, timeout_ms)
        while self._latest.version < target:
            await self._fetch_metadata(0, timeout_ms)

    async def poll_metadata(self) -> None:
        has_warned = False
        while True:
            try:
                await self._fetch_metadata(_LONG_POLL_MS, _LONG_POLL_MS + _TIMEOUT_MS)
                has_warned = False
            except ApiError:
                controller_id = self._lifecycle.controller_id
                # If the backend is unreachable, that is the likelier cause, and is already logged.
                if not has_warned and controller_id is not None and self._lifecycle.is_connected:
                    has_warned = True
                    logger.warning(
                        "Cannot reach the controller; retrying. %s. If this persists, check "
                        "its advertised.listeners",
                        self._last_error or f"Broker {controller_id} does not answer",
                    )

    async def _fetch_metadata(self, max_wait_ms: int, timeout_ms: float) -> int:
        """Fetch and apply metadata changes. Returns the controller's version."""
        known = self._latest
        update = await self.call(
            FetchImage(self.metadata.node_id, known.version, max_wait_ms), timeout_ms
        )
        # If a concurrent fetch returned first, these changes no longer apply.
        if self._latest is known and update.version > known.version:
            changes = map(from_document, json.loads(update.changes))
            self._latest = (MetadataImage() if update.is_snapshot else known).apply(
                changes, update.version
            )
            self._publish()
        return update.version

    def _publish(self) -> None:
        """Publish only an image that has one of this process's broker epochs.

        The broker must not act on an image that describes an earlier incarnation of it.
        """
        node = self._latest.nodes.get(self.metadata.node_id)
        if (
            self.metadata.image is not self._latest
            and node
            and node.epoch in self._lifecycle.own_epochs
        ):
            self.metadata.publish(self._latest)
