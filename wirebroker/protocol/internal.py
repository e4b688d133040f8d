"""What brokers say to each other where Kafka has no API for it. Clients are not offered these."""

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
    """A long poll for what has changed in the metadata since `known_version`."""

    __slots__ = ("known_version", "max_wait_ms")
    KEY = _FIRST_INTERNAL_KEY
    VERSIONS = range(1)
    FLEXIBLE_FROM = 0
    NAME = "FetchImage"
    RESPONSE = FetchImageResponse
    FIELDS = (Field("known_version", "int64"), Field("max_wait_ms", "int32"))

    def __init__(self, known_version: int = 0, max_wait_ms: int = 0) -> None:
        self.known_version = known_version
        self.max_wait_ms = max_wait_ms
