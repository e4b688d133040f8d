"""What a handler is given besides its request."""

import math
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

import trio

from wirebroker.api.decompressor import Decompressor
from wirebroker.config.settings import Settings
from wirebroker.config.views import NetworkSettings, ZooKeeperSettings
from wirebroker.controller.controller import Controller
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.controller.producer_ids import ProducerIdPool
from wirebroker.coordinator.groups.shard import GroupShard
from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.host.machine import Host
from wirebroker.host.signal import Condition
from wirebroker.metadata.cache import MetadataCache
from wirebroker.metadata.image import MetadataImage
from wirebroker.peers.peers import Peers
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.schema import ApiRequest, Message
from wirebroker.replica.alter_log_dirs_manager import AlterLogDirsManager
from wirebroker.replica.fetch_sessions import FetchSessionCache
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.replica_manager import ReplicaManager
from wirebroker.replica.replication_quota import ReplicationQuotas
from wirebroker.security.authorizer import AccessRequest, Authorizer
from wirebroker.security.denials import describe_denial, log_denial
from wirebroker.security.quotas import QuotaManager
from wirebroker.security.resources import (
    CLUSTER,
    DENIAL_CODES,
    OPERATIONS_ON,
    AclOperation,
    Principal,
    Resource,
    ResourceType,
)
from wirebroker.security.sasl.authenticator import SaslAuthenticator
from wirebroker.txn.shard import TransactionShard
from wirebroker.txn.verification import TransactionVerifier

if TYPE_CHECKING:
    from wirebroker.share.service import ShareService

MAX_REQUEST_ELEMENTS = 250_000
_LOGGED_DENIALS = 5  # Of one request.

RequestT = TypeVar("RequestT", bound=ApiRequest[Any])


class ShareProvider(Protocol):
    """Gives handlers the share group code, which is imported when it is first needed."""

    @property
    def room(self) -> "ShareService": ...

    def has_left(self, caller: object) -> bool:
        """Whether that caller's connection has closed, which ends the sessions that it opened."""

    def note_clock_jump(self) -> None: ...


class BrokerServices(NamedTuple):
    """The parts of one broker. Only handlers see them together."""

    host: Host
    settings: Settings
    apis: "Mapping[int, Api]"
    opened: trio.Event  # To clients.
    peers: Peers
    metadata: MetadataCache
    channel: ControllerChannel
    controller: Controller
    authorizer: Authorizer | None  # None allows everything.
    quotas: QuotaManager
    producer_ids: ProducerIdPool
    replicas: ReplicaManager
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


class Caller(Protocol):
    """A client's connection, or this broker calling itself."""

    pause_ms: int  # For how long it is not heard, after this reply.

    @property
    def listener(self) -> str: ...

    @property
    def address(self) -> str: ...

    @property
    def principal(self) -> Principal: ...

    @property
    def login(self) -> SaslAuthenticator | None:
        """None where there is no SASL."""

    @property
    def room_for_records(self) -> int:
        """The most that a reply should hold, given what other replies hold already."""

    async def take_turns(self) -> None:
        """Let other connections run if this one has had its turn. Call it within long work."""

    async def flush(self) -> None:
        """Send the replies that have collected. Call it before anything that may take time."""

    async def wait(
        self, condition: Condition, timeout_ms: float = math.inf, *, yielding: bool = False
    ) -> None:
        """A `yielding` wait also ends when a request of another API queues behind this one."""


def may_be_a_broker(broker: BrokerServices, caller: Caller) -> bool:
    """By where it came in. A broker that is alone has no other to hear from."""
    is_alone = len(broker.metadata.image.nodes) == 1
    if is_alone and not broker.settings.view(ZooKeeperSettings).zookeeper_connect:
        return False
    return caller.listener == broker.settings.view(NetworkSettings).inter_broker_listener_name


class ForwardedClient(NamedTuple):
    """The client whose request another broker has passed on."""

    principal: Principal
    address: str


class RequestContext:
    __slots__ = ("_denials", "broker", "caller", "client_id", "origin", "version")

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
        self._denials = 0

    @property
    def image(self) -> MetadataImage:
        return self.broker.metadata.image

    @property
    def is_forwarded(self) -> bool:
        return self.origin is not self.caller

    def may(self, operation: AclOperation, target: Resource) -> bool:
        """Logs nothing, so it is for filtering a list, or for a right that has an alternative."""
        authorizer = self.broker.authorizer
        return authorizer is None or authorizer.allows(self._question(operation, target))

    def may_some(self, operation: AclOperation, kind: ResourceType) -> bool:
        authorizer, who = self.broker.authorizer, (self.origin.principal, self.origin.address)
        return authorizer is None or authorizer.allows_some(*who, operation, kind)

    def sight(self) -> Callable[[str], bool] | None:
        """Under ACLs, which topics it may describe. This may be kept after the request."""
        authorizer, who = self.broker.authorizer, (self.origin.principal, self.origin.address)
        if authorizer is None:
            return None
        return lambda name: authorizer.allows(
            AccessRequest(*who, AclOperation.DESCRIBE, Resource.topic(name))
        )

    def denial(self, operation: AclOperation, target: Resource) -> ApiError | None:
        """Logged. Ask before any look-up, or the error code would reveal what exists."""
        authorizer = self.broker.authorizer
        if authorizer is None or authorizer.allows(question := self._question(operation, target)):
            return None
        self._denials += 1
        if self._denials <= _LOGGED_DENIALS:
            log_denial(question, authorizer.denier(question))
        return ApiError(DENIAL_CODES[target.kind], describe_denial(question))

    def require(self, operation: AclOperation, target: Resource) -> None:
        if denial := self.denial(operation, target):
            raise denial

    def creation_denial(self, topic: str) -> ApiError | None:
        if self.may(AclOperation.CREATE, CLUSTER):
            return None
        return self.denial(AclOperation.CREATE, Resource.topic(topic))

    def operations_on(self, target: Resource) -> int:
        """For an authorised-operations field."""
        if target == CLUSTER and not self.may(AclOperation.DESCRIBE, CLUSTER):
            return 0
        return sum(1 << each for each in OPERATIONS_ON[target.kind] if self.may(each, target))

    def _question(self, operation: AclOperation, target: Resource) -> AccessRequest:
        return AccessRequest(self.origin.principal, self.origin.address, operation, target)


class CloseConnection(Exception):
    """The only way left to tell this client of a refusal is to close its connection."""


class CloseConnectionQuietly(CloseConnection):
    """One that was asked for, and is not worth a line in the log."""


Serve = Callable[[ApiRequest[Any]], Awaitable[Message | None]]


class RequestInterceptor(Protocol):
    """Sees each request that comes over a socket, and may serve it otherwise."""

    @property
    def is_on(self) -> bool: ...

    async def serve(
        self, context: RequestContext, request: ApiRequest[Any], serve: Serve
    ) -> Message | None: ...


Handler = Callable[[RequestContext, RequestT], Awaitable[Message | None]]  # None: no reply is owed.


class Api(NamedTuple):
    request: type[ApiRequest[Any]]
    handler: Handler[Any]
    advertised: range  # Empty for those that only brokers use.
    pipelined: bool
    changes_metadata: bool
    is_forwardable: bool
    is_login: bool


def handles(
    request: type[RequestT],
    *,
    advertised: range | None = None,
    pipelined: bool = False,
    changes_metadata: bool = False,
    forwards_itself: bool = False,
    is_login: bool = False,
) -> Callable[[Handler[RequestT]], Api]:
    """Makes a module's `handle` the handler of every version of that request.

    Earlier replies may still be unsent while a `pipelined` handler runs, so it must flush before it
    blocks. One that `changes_metadata` runs on the controller, and its reply is held until the
    brokers' images show the change. One that `forwards_itself` sees to both. One that `is_login`
    is served while the broker starts, and counts against no quota.
    """
    versions = request.VERSIONS if advertised is None else advertised
    is_forwardable = changes_metadata or forwards_itself
    return lambda handler: Api(
        request, handler, versions, pipelined, changes_metadata, is_forwardable, is_login
    )


BROKERS_ONLY = range(0)
