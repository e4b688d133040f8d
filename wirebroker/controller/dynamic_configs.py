"""Dynamic configs: the controller's decision on altering them.

They belong to a topic, broker, group or client metrics subscription. Kafka's counterpart is
ConfigurationControlManager.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Final, NamedTuple

from wirebroker.config import definitions, override_checks
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.settings import Settings
from wirebroker.controller.elections import change_partition
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import ALL_BROKERS, DynamicConfig, MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MAX_STRING_BYTES
from wirebroker.protocol.topics import check_topic_name

MAX_OVERRIDES: Final = 1000  # Per resource. Only brokers accept enough names to reach it.
MAX_RESOURCES: Final = 10_000  # Groups, or subscriptions, that have overrides.


class ConfigOperation(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class ConfigEdit(NamedTuple):
    name: str
    operation: ConfigOperation
    value: str


class ConfigEditor:
    """Applies one request's config changes. The request names each resource once."""

    def __init__(
        self,
        delta: MetadataDelta,
        *,
        trusts_brokers: bool = False,
        uncommitted: Counter[int] | None = None,
    ) -> None:
        """`trusts_brokers`: a broker has already validated its configs against its own file.

        `uncommitted` counts new resources by type. The slices of a dry run share it.
        """
        self._delta = delta
        self._trusts_brokers = trusts_brokers
        self._uncommitted = Counter[int]() if uncommitted is None else uncommitted

    def alter(
        self,
        resource: ConfigResourceType,
        name: str,
        edits: Sequence[ConfigEdit],
        *,
        from_scratch: bool,
    ) -> None:
        """Apply all of the edits or none. `from_scratch` drops the overrides that they omit."""
        before = self._delta.image.overrides(resource, name)
        values = {} if from_scratch else dict(before)
        for edit in edits:
            if edit.operation == ConfigOperation.SET:
                values[edit.name] = edit.value
            elif edit.operation == ConfigOperation.DELETE:
                values.pop(edit.name, None)
            else:
                values[edit.name] = _edited_list(resource, values.get(edit.name), edit)
        _check_sizes(values)
        if not (
            self._trusts_brokers and resource == ConfigResourceType.BROKER and name != ALL_BROKERS
        ):
            _check_values(self._delta.image, self._delta.settings, resource, name, values)
        if resource == ConfigResourceType.BROKER:
            _check_min_isr(name, {*before, *(edit.name for edit in edits)}, values)
        if (
            values
            and not before
            and resource in (ConfigResourceType.GROUP, ConfigResourceType.CLIENT_METRICS)
        ):
            self._count_new_resource(resource)
        if values != before:
            self._delta.changes.append(DynamicConfig(resource.value, name, values))

    def finish(self) -> None:
        """Update the affected partitions: a topic's configs, own or inherited, affect elections."""
        delta = self._delta
        altered = [each for each in delta.changes if isinstance(each, DynamicConfig)]
        rules = _election_rules(delta)
        delta.apply_tentatively(*altered)
        names = [name for resource, name, _ in altered if resource == ConfigResourceType.TOPIC]
        for name in names if _election_rules(delta) == rules else delta.image.topics:
            for state in delta.image.topic(name).partitions:
                change_partition(delta, state)

    def _count_new_resource(self, resource: ConfigResourceType) -> None:
        """A group or subscription need not exist to have configs, so nothing else limits them."""
        if self._resource_counts[resource] + self._uncommitted[resource] >= MAX_RESOURCES:
            message = f"{MAX_RESOURCES} resources of this type have configs: clear some first."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        self._uncommitted[resource] += 1

    @cached_property
    def _resource_counts(self) -> Counter[int]:
        return Counter(kind for kind, _ in self._delta.image.configured_resources())


def _election_rules(delta: MetadataDelta) -> tuple[int, bool]:
    inherited = delta.settings.for_topic({})
    return inherited.min_insync_replicas, inherited.unclean_leader_election_enable


def _check_min_isr(broker: str, mentioned: Collection[str], values: Mapping[str, str]) -> None:
    """Eligible leader replicas (KIP-966) need the controller and all leaders to agree on it."""
    name = "min.insync.replicas"
    if name in mentioned and broker != ALL_BROKERS:
        message = f"{name} cannot be altered for one broker: set it for all, or for a topic."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)
    if name in mentioned and name not in values:
        message = f"The cluster's {name} cannot be removed: give it another value."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)


def _edited_list(resource: ConfigResourceType, current: str | None, edit: ConfigEdit) -> str:
    # Kafka refuses this for other resources, even on a list config.
    if resource not in (
        ConfigResourceType.TOPIC,
        ConfigResourceType.BROKER,
    ):
        message = f"Only topic and broker configs support {edit.operation.name}: use SET."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)
    definition = definitions.DEFINITIONS[resource].get(edit.name)
    if definition is None or definition.type != "LIST":
        message = f"Cannot {edit.operation.name} on {edit.name}, which is not a list: use SET."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)
    if current is None:
        current = definition.default or ""  # As in Kafka, the broker's value is not used.
    items = [item for item in current.split(",") if item]
    named = Counter(edit.value.rstrip(",").split(","))
    if edit.operation == ConfigOperation.SUBTRACT:
        return ",".join((Counter(items) - named).elements())
    present = set(items)
    return ",".join(items + [item for item in named if item not in present])


def _check_sizes(values: Mapping[str, str]) -> None:
    if len(values) > MAX_OVERRIDES:
        message = f"A resource may have at most {MAX_OVERRIDES} configs."
        raise ApiError(ErrorCode.POLICY_VIOLATION, message)
    for name, text in values.items():
        if len(text.encode()) > MAX_STRING_BYTES:
            message = f"A value may have at most {MAX_STRING_BYTES} bytes; that of {name} has more."
            raise ApiError(ErrorCode.INVALID_CONFIG, message)


def _check_values(
    image: MetadataImage,
    settings: Settings,
    resource: ConfigResourceType,
    name: str,
    values: Mapping[str, str],
) -> None:
    if not name and resource != ConfigResourceType.BROKER:
        raise ApiError(ErrorCode.INVALID_REQUEST, "Only a broker resource may have an empty name.")
    match resource:
        case ConfigResourceType.TOPIC:
            check_topic_name(name)
            override_checks.check_topic(settings.current, values, settings.has_schema_registry)
            image.topic(name)  # Kafka reports a bad value before a missing topic.
        case ConfigResourceType.BROKER if name == ALL_BROKERS:
            override_checks.check_all_brokers(settings.static, values)
            altered = settings.static.with_overrides(values, settings.dynamic.per_broker)
            override_checks.check_thread_counts(settings.current, altered)
        case ConfigResourceType.BROKER:
            shared = image.overrides(ConfigResourceType.BROKER, ALL_BROKERS)
            override_checks.check_one_broker(settings.static, shared, values)
            altered = settings.static.with_overrides(shared, values)
            override_checks.check_thread_counts(settings.current, altered)
        case ConfigResourceType.GROUP:
            override_checks.check_group(settings.current, values)
        case ConfigResourceType.CLIENT_METRICS:
            override_checks.check_client_metrics(values)
