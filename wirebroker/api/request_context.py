"""The request context that each handler receives, and the `handles` decorator."""

import math
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import trio

from wirebroker.api.decompressor import Decompressor
from wirebroker.api.delayed_response import DelayedResponse, Reply
from wirebroker.config.settings import Settings
from wirebroker.config.views import NetworkSettings, TopicSettings, ZooKeeperSettings
from wirebroker.controller.controller import Controller
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.controller.producer_ids import ProducerIdManager
from wirebroker.coordinator.groups.rebalances import GroupListener
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import MetadataImage
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.schema import ApiRequest, Message
from wirebroker.protocol.topics import TopicPartition
from wirebroker.records.batch import Batch
from wirebroker.replica.alter_log_dirs_manager import AlterLogDirsManager
from wirebroker.replica.fetch_session_cache import FetchSessionCache
from wirebroker.replica.idle_partitions import PartitionKey
from wirebroker.replica.implicit_session import ImplicitSession
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.purgatory import Purgatory
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuotas
from wirebroker.security.authorizer import AccessRequest, Authorizer
from wirebroker.security.denials import describe_denial, log_denial
from wirebroker.security.quotas import QuotaManager, TokenBucket
from wirebroker.security.resources import (
    CLUSTER,
    DENIAL_CODES,
    SUPPORTED_OPERATIONS,
    AclOperation,
    Principal,
    Resource,
    ResourceType,
)
from wirebroker.security.sasl.authenticator import SaslAuthenticator
from wirebroker.txn.endings import TransactionListener
from wirebroker.txn.shard import TransactionShard
from wirebroker.txn.verification import TransactionVerifier

if TYPE_CHECKING:
    from wirebroker.share.service import ShareService

MAX_REQUEST_ELEMENTS = 250_000
_LOGGED_DENIALS = 5  # Per request.

RequestT = TypeVar("RequestT", bound=ApiRequest[Any])


class ShareProvider(Protocol):
    """Gives handlers the share group code, which is imported when it is first needed."""

    @property
    def service(self) -> "ShareService": ...

    def has_disconnected(self, caller: object) -> bool:
        """Whether the caller's connection has closed, which ends its share sessions."""

    def on_clock_jump(self) -> None: ...


@dataclass(slots=True, frozen=True, eq=False)
class BrokerServices:
    """The components of one broker. Only handlers have access to all of them."""

    host: Host
    settings: Settings
    apis: "Mapping[int, Api]"
    ready: trio.Event  # Set once the broker serves clients.
    peers: Peers
    metadata: MetadataCache
    channel: ControllerChannel
    controller: Controller
    authorizer: Authorizer | None  # None allows everything.
    quotas: QuotaManager
    producer_ids: ProducerIdManager
    replicas: ReplicaManager
    purgatory: Purgatory
    log_manager: LogManager
    alter_log_dirs: AlterLogDirsManager
    replication_quotas: ReplicationQuotas
    fetch_sessions: FetchSessionCache
    groups: CoordinatorRuntime[GroupShard]
    transactions: CoordinatorRuntime[TransactionShard]
    verifier: TransactionVerifier
    shares: ShareProvider
    decompressor: Decompressor
    interceptor: "RequestInterceptor | None"
    validate_schema_ids: "SchemaIdValidator | None"


class Caller(Protocol):
    """A client's connection, or this broker calling itself."""

    throttle_ms: int  # The throttle time: how long the connection is muted after this response.

    @property
    def listener(self) -> str: ...

    @property
    def address(self) -> str: ...

    @property
    def principal(self) -> Principal: ...

    @property
    def authenticator(self) -> SaslAuthenticator | None:
        """None on a listener without SASL."""

    @property
    def is_closed(self) -> bool: ...

    @property
    def records_budget_bytes(self) -> int:
        """The most record bytes that a response should hold, given other pending responses."""

    def implicit_session(self, partitions: int) -> ImplicitSession | None:
        """For a fetch of that many partitions that has no session."""

    async def yield_if_due(self) -> None:
        """Let other connections run if this one has used its time slice. Call it in long work."""

    async def flush(self) -> None:
        """Send the buffered responses. Call it before anything that may block."""

    async def wait(
        self, condition: Condition, timeout_ms: float = math.inf, *, yielding: bool = False
    ) -> None:
        """Wait in the request's own task for the condition or the timeout.

        A `yielding` wait also ends when a request of another API queues behind this one.
        """


def is_inter_broker_caller(broker: BrokerServices, caller: Caller) -> bool:
    """Whether the caller could be a broker, judging by its listener. Never for a single broker."""
    is_alone = len(broker.metadata.image.nodes) == 1
    if is_alone and not broker.settings.view(ZooKeeperSettings).zookeeper_connect:
        return False
    return caller.listener == broker.settings.view(NetworkSettings).inter_broker_listener_name


class ForwardedClient(NamedTuple):
    """The client whose request another broker has forwarded."""

    principal: Principal
    address: str


class RequestContext:
    """A request's version and client, with authorization checks for that client.

    A connection reuses it while its requests have the same API, version and client id.
    """

    __slots__ = (
        "_cluster_action",
        "_routes",
        "_routes_version",
        "broker",
        "caller",
        "client_id",
        "denials",
        "origin",
        "quota_buckets",
        "version",
    )

    def __init__(
        self,
        broker: BrokerServices,
        caller: Caller,
        version: int,
        client_id: str,
        origin: ForwardedClient | None = None,
    ) -> None:
        self.broker = broker
        self.caller = caller
        self.version = version
        self.client_id = client_id
        self.origin: ForwardedClient | Caller = origin or caller
        self.denials = 0  # In the current request.
        # By quota: the version of all that its look-up depends on, and the client's bucket.
        self.quota_buckets: dict[str, tuple[object, TokenBucket | None]] = {}
        self._routes: dict[PartitionKey, Partition] = {}
        self._routes_version = (-1, -1)
        self._cluster_action = -1, False  # The authorizer's version, and its decision.

    def partition_routes(self) -> dict[PartitionKey, Partition]:
        """The partitions that earlier requests resolved and were authorized for.

        Any change of the metadata or the ACLs empties it. Without one, a replica can still be
        closed or replaced, so check its log.
        """
        authorizer = self.broker.authorizer
        version = self.broker.metadata.image.version, authorizer.version if authorizer else 0
        if version != self._routes_version:
            self._routes, self._routes_version = {}, version
        return self._routes

    @property
    def image(self) -> MetadataImage:
        return self.broker.metadata.image

    @property
    def is_forwarded(self) -> bool:
        return self.origin is not self.caller

    def is_authorized(self, operation: AclOperation, resource: Resource) -> bool:
        """Logs no denial. Use it to filter a list, or when another permission would also do."""
        authorizer = self.broker.authorizer
        return authorizer is None or authorizer.authorize(self._access_request(operation, resource))

    def may_act_as_broker(self) -> bool:
        """Whether it has ClusterAction. A follower's every fetch asks, so the decision is kept."""
        if not (authorizer := self.broker.authorizer):
            return True
        if self._cluster_action[0] != authorizer.version:
            is_allowed = self.is_authorized(AclOperation.CLUSTER_ACTION, CLUSTER)
            self._cluster_action = authorizer.version, is_allowed
        return self._cluster_action[1]

    def is_authorized_for_any(self, operation: AclOperation, kind: ResourceType) -> bool:
        authorizer, client = self.broker.authorizer, (self.origin.principal, self.origin.address)
        return authorizer is None or authorizer.authorize_by_resource_type(*client, operation, kind)

    def describe_filter(self) -> Callable[[str], bool] | None:
        """A test of whether the client may describe a topic, or None without an authorizer.

        It stays valid after the request.
        """
        authorizer, client = self.broker.authorizer, (self.origin.principal, self.origin.address)
        if authorizer is None:
            return None
        return lambda name: authorizer.authorize(
            AccessRequest(*client, AclOperation.DESCRIBE, Resource.topic(name))
        )

    def denial(self, operation: AclOperation, resource: Resource) -> ApiError | None:
        """The authorization error, if any, which is also logged.

        Call it before any lookup, or the error code would reveal what exists.
        """
        authorizer = self.broker.authorizer
        if authorizer is None or authorizer.authorize(
            request := self._access_request(operation, resource)
        ):
            return None
        self.denials += 1
        if self.denials <= _LOGGED_DENIALS:
            log_denial(request, authorizer.denying_acl(request))
        return ApiError(DENIAL_CODES[resource.resource_type], describe_denial(request))

    def check_topic_access(self, operation: AclOperation, topic: str) -> None:
        """`authorize` for Produce and Fetch, whose errors have no message."""
        authorizer, origin = self.broker.authorizer, self.origin
        if (
            authorizer
            and not authorizer.has_allowed(origin.principal, origin.address, operation, topic)
            and self.denial(operation, Resource.topic(topic))
        ):
            raise ApiError(ErrorCode.TOPIC_AUTHORIZATION_FAILED)

    def authorize(self, operation: AclOperation, resource: Resource) -> None:
        """Raise the authorization error, if there is one."""
        if denial := self.denial(operation, resource):
            raise denial

    def creation_denial(self, topic: str) -> ApiError | None:
        if self.is_authorized(AclOperation.CREATE, CLUSTER):
            return None
        return self.denial(AclOperation.CREATE, Resource.topic(topic))

    def authorized_operations(self, resource: Resource) -> int:
        """The bit field of operations that the client may perform on the resource."""
        if resource == CLUSTER and not self.is_authorized(AclOperation.DESCRIBE, CLUSTER):
            return 0
        return sum(
            1 << each
            for each in SUPPORTED_OPERATIONS[resource.resource_type]
            if self.is_authorized(each, resource)
        )

    async def await_response(self, reply: Reply) -> Message | None:
        """Wait for a delayed response in this task, for a caller that has more to do with it."""
        while isinstance(reply, DelayedResponse):
            await self.caller.wait(reply.condition, reply.timeout_ms, yielding=reply.yields)
            reply = reply.respond()
        return reply

    def _access_request(self, operation: AclOperation, resource: Resource) -> AccessRequest:
        return AccessRequest(self.origin.principal, self.origin.address, operation, resource)


class CloseConnection(Exception):
    """Closes the connection, where that is the only way to report an error to the client."""


class CloseConnectionQuietly(CloseConnection):
    """A close that was requested, and so is not logged."""


Serve = Callable[[ApiRequest[Any]], Awaitable[Reply]]


class RequestInterceptor(Protocol):
    """Sees each request that arrives over a socket, and may change how it is served."""

    @property
    def is_enabled(self) -> bool: ...

    async def serve(
        self, context: RequestContext, request: ApiRequest[Any], serve: Serve
    ) -> Reply: ...


SchemaIdValidator = Callable[[TopicPartition, TopicSettings, Batch], Awaitable[None]]


class Hooks(NamedTuple):
    """What an entry point adds to a broker, so that the broker imports none of the tooling."""

    interceptor: RequestInterceptor | None = None
    validate_schema_ids: SchemaIdValidator | None = None
    group_listener: GroupListener | None = None
    transaction_listener: TransactionListener | None = None


NO_HOOKS = Hooks()

Handler = Callable[[RequestContext, RequestT], Coroutine[Any, Any, Reply]]


@dataclass(slots=True, frozen=True, eq=False)
class Api:
    request: type[ApiRequest[Any]]
    handler: Handler[Any]
    advertised: range  # Empty for inter-broker APIs.
    pipelined: bool
    changes_metadata: bool
    is_forwardable: bool
    is_sasl: bool


def handles(
    request: type[RequestT],
    *,
    advertised: range | None = None,
    pipelined: bool = False,
    changes_metadata: bool = False,
    forwards_itself: bool = False,
    is_sasl: bool = False,
) -> Callable[[Handler[RequestT]], Api]:
    """Declare a module's `handle` as the handler of every version of that request.

    `pipelined`: earlier responses may still be unsent, so the handler must flush before it blocks.
    `changes_metadata`: the request is forwarded to the controller, and the response is held until
    the brokers' images show the change.
    `forwards_itself`: the handler does both of those itself.
    `is_sasl`: the request is served during startup, and counts against no quota.
    """
    versions = request.VERSIONS if advertised is None else advertised
    is_forwardable = changes_metadata or forwards_itself
    return lambda handler: Api(
        request, handler, versions, pipelined, changes_metadata, is_forwardable, is_sasl
    )


BROKERS_ONLY = range(0)
