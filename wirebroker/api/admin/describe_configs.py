"""DescribeConfigs: a resource's configs, with the source of each value (KIP-133, KIP-226)."""

from collections.abc import Iterable
from typing import Final

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config import describe, loggers
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.describe import ConfigEntry, ConfigSource
from wirebroker.config.views import NodeSettings
from wirebroker.metadata.image import ALL_BROKERS
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_configs as wire
from wirebroker.protocol.topics import check_topic_name
from wirebroker.security.resources import CLUSTER, AclOperation, Resource

# A few request bytes can ask for kilobytes, any number of times. This fits about 10,000 topics.
MAX_REPLY_BYTES: Final = 64 * 1024 * 1024
_ENTRY_OVERHEAD_BYTES: Final = 64

# In the order of their wire values.
_TYPES: Final = (
    *("UNKNOWN", "BOOLEAN", "STRING", "INT", "SHORT"),
    *("LONG", "DOUBLE", "LIST", "CLASS", "PASSWORD"),
)


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    try:
        kinds = [parse_resource_type(requested.resource_type) for requested in request.resources]
    except ApiError as error:  # As in Kafka, one unknown type fails them all.
        return wire.Response(
            results=[_error_result(requested, error) for requested in request.resources]
        )
    results, remaining_bytes = [], MAX_REPLY_BYTES
    describer = _Describer(context, request.include_synonyms)
    for kind, requested in zip(kinds, request.resources, strict=True):
        try:
            context.authorize(
                AclOperation.DESCRIBE_CONFIGS, acl_resource(kind, requested.resource_name)
            )
            if remaining_bytes <= 0:
                raise ApiError(ErrorCode.POLICY_VIOLATION, "The reply is full: ask for fewer.")
            configs, size_bytes = describer.describe(kind, requested)
            remaining_bytes -= size_bytes
            results.append(
                wire.DescribeConfigsResult(0, "", kind, requested.resource_name, configs)
            )
        except ApiError as error:
            results.append(_error_result(requested, error))
        await context.caller.yield_if_due()  # Some UIs describe every topic at once.
    return wire.Response(results=results)


class _Describer:
    """Topics mostly have the same configs, so one request describes each set of them once."""

    def __init__(self, context: RequestContext, with_synonyms: bool) -> None:
        self._context = context
        self._with_synonyms = with_synonyms
        self._known: dict[object, tuple[list[wire.DescribeConfigsResourceResult], int]] = {}

    def describe(
        self, kind: ConfigResourceType, requested: wire.DescribeConfigsResource
    ) -> tuple[list[wire.DescribeConfigsResourceResult], int]:
        """The configs, and their approximate size in the response."""
        name, wanted = requested.resource_name, frozenset(requested.configuration_keys or ())
        key: object = kind, name, wanted
        if kind == ConfigResourceType.TOPIC:
            check_topic_name(name)
            self._context.image.topic(name)
            key = frozenset(self._context.image.overrides(kind, name).items()), wanted
        if key not in self._known:
            configs = [
                _to_wire(entry, with_synonyms=self._with_synonyms)
                for entry in _entries(self._context, kind, name)
                if not wanted or entry.name in wanted
            ]
            self._known[key] = configs, sum(map(_size_bytes, configs))
        return self._known[key]


def parse_resource_type(resource_type: int) -> ConfigResourceType:
    try:
        return ConfigResourceType(resource_type)
    except ValueError:
        message = f"{resource_type} is not a config resource type."
        raise ApiError(ErrorCode.INVALID_REQUEST, message) from None


def acl_resource(kind: ConfigResourceType, name: str) -> Resource:
    """The ACL resource that controls access to these configs."""
    if kind == ConfigResourceType.TOPIC:
        return Resource.topic(name)
    return Resource.group(name) if kind == ConfigResourceType.GROUP else CLUSTER


def check_is_this_broker(context: RequestContext, name: str) -> None:
    """Only a broker knows its own static settings, so a client must ask that broker."""
    if name != _own_name(context):
        message = f"This is broker {_own_name(context)}, but the request is for broker {name!r}."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)


def _own_name(context: RequestContext) -> str:
    return str(context.broker.settings.view(NodeSettings).node_id)


def _entries(context: RequestContext, kind: ConfigResourceType, name: str) -> Iterable[ConfigEntry]:
    image, static, dynamic = (
        context.image,
        context.broker.settings.static,
        context.broker.settings.dynamic,
    )
    overrides = image.overrides(kind, name)
    match kind:
        case ConfigResourceType.TOPIC:
            return describe.topic(static, dynamic, overrides)
        case ConfigResourceType.BROKER if name == ALL_BROKERS:
            return describe.all_brokers(static, overrides)
        case ConfigResourceType.BROKER:
            check_is_this_broker(context, name)
            return describe.broker(static, dynamic)
        case ConfigResourceType.BROKER_LOGGER:
            check_is_this_broker(context, name)
            return loggers.describe()
        case ConfigResourceType.GROUP if name:
            return describe.group(static, dynamic, overrides)
        case ConfigResourceType.CLIENT_METRICS if name:
            return describe.client_metrics(overrides)
    raise ApiError(ErrorCode.INVALID_REQUEST, "Only a broker resource may have an empty name.")


def _to_wire(entry: ConfigEntry, *, with_synonyms: bool) -> wire.DescribeConfigsResourceResult:
    return wire.DescribeConfigsResourceResult(
        entry.name,
        entry.value,
        read_only=entry.read_only,
        config_source=entry.source,
        is_sensitive=entry.sensitive,
        synonyms=[wire.DescribeConfigsSynonym(*each) for each in entry.synonyms if with_synonyms],
        config_type=_TYPES.index(entry.type),
        documentation="" if entry.source == ConfigSource.BROKER_LOGGER else None,  # As in Kafka.
    )


def _size_bytes(config: wire.DescribeConfigsResourceResult) -> int:
    entry_bytes = _ENTRY_OVERHEAD_BYTES + len(config.name)
    values = [config.value, *(synonym.value for synonym in config.synonyms)]
    return sum(entry_bytes + len(value or "") for value in values)


def _error_result(
    requested: wire.DescribeConfigsResource, error: ApiError
) -> wire.DescribeConfigsResult:
    return wire.DescribeConfigsResult(
        error.code, error.message, requested.resource_type, requested.resource_name
    )
