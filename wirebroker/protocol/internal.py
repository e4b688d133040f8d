"""Inter-broker APIs that Kafka does not have. They are not advertised to clients."""

from collections.abc import Sequence

from wirebroker.protocol.schema import ApiRequest, Field, Message

_FIRST_INTERNAL_KEY = 10_000


class FetchImageResponse(Message):
    __slots__ = ("changes", "error_code", "is_snapshot", "version")
    KEY = _FIRST_INTERNAL_KEY
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0
    FIELDS = (
        Field("error_code", "int16"),
        Field("version", "int64"),
        Field("is_snapshot", "bool"),
        Field("changes", "bytes"),
    )

    def __init__(
        self, error_code: int = 0, version: int = 0, is_snapshot: bool = False, changes: bytes = b""
    ) -> None:
        self.error_code = error_code
        self.version = version
        self.is_snapshot = is_snapshot
        self.changes = changes


class FetchImage(ApiRequest[FetchImageResponse]):
    """A long poll for the metadata changes since `known_version`."""

    __slots__ = ("known_version", "max_wait_ms", "node_id")
    KEY = _FIRST_INTERNAL_KEY
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0
    NAME = "FetchImage"
    RESPONSE = FetchImageResponse
    FIELDS = (
        Field("node_id", "int32"),
        Field("known_version", "int64"),
        Field("max_wait_ms", "int32"),
    )

    def __init__(self, node_id: int = 0, known_version: int = 0, max_wait_ms: int = 0) -> None:
        self.node_id = node_id
        self.known_version = known_version
        self.max_wait_ms = max_wait_ms


class ListLogEndsResponse(Message):
    __slots__ = ("end_offsets", "epochs", "error_code")
    KEY = _FIRST_INTERNAL_KEY + 1
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0
    FIELDS = (
        Field("error_code", "int16"),
        Field("epochs", "int32", array=True),
        Field("end_offsets", "int64", array=True),
    )

    def __init__(
        self, error_code: int = 0, epochs: Sequence[int] = (), end_offsets: Sequence[int] = ()
    ) -> None:
        self.error_code = error_code
        self.epochs = epochs  # The leader epoch of each log's last batch.
        self.end_offsets = end_offsets


class ListLogEnds(ApiRequest[ListLogEndsResponse]):
    """The controller's request for log end offsets. The two arrays are parallel."""

    __slots__ = ("broker_epoch", "partitions", "topic_ids")
    KEY = _FIRST_INTERNAL_KEY + 1
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0
    NAME = "ListLogEnds"
    RESPONSE = ListLogEndsResponse
    FIELDS = (
        Field("broker_epoch", "int64"),
        Field("topic_ids", "uuid", array=True),
        Field("partitions", "int32", array=True),
    )

    def __init__(
        self, broker_epoch: int = 0, topic_ids: Sequence[bytes] = (), partitions: Sequence[int] = ()
    ) -> None:
        self.broker_epoch = broker_epoch
        self.topic_ids = topic_ids
        self.partitions = partitions
