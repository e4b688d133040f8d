"""The controller's decision on altering the settings of a topic, broker, group or subscription."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from typing import Final, NamedTuple

from wirebroker.config import definitions, override_checks
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.settings import Settings
from wirebroker.controller.elections import settle
from wirebroker.metadata.delta import MetadataDelta
from wirebroker.metadata.image import ALL_BROKERS, DynamicConfig, MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.primitives import MAX_STRING_BYTES
from wirebroker.protocol.topics import check_topic_name

MAX_OVERRIDES: Final = 1000  # For one resource. Only a broker, which takes any name, can get there.
MAX_RESOURCES: Final = 10_000  # Groups, or subscriptions, that have overrides.


class ConfigOperation(IntEnum):
    SET = 0
    DELETE = 1
    APPEND = 2
    SUBTRACT = 3


class ConfigEdit(NamedTuple):
    name: str
    operation: ConfigOperation
    text: str


class ConfigEditor:
    """Serves one request, which names each resource once."""

    def __init__(self, draft: MetadataDelta, *, trusts_brokers: bool = False) -> None:
        """`trusts_brokers`: a broker has checked its own, against a file that only it has read."""
        self._draft = draft
        self._trusts_brokers = trusts_brokers

    def alter(
        self,
        resource: ConfigResourceType,
        name: str,
        edits: Sequence[ConfigEdit],
        *,
        from_scratch: bool,
    ) -> None:
        """All the edits or none. `from_scratch` drops the overrides that they do not name."""
        before = self._draft.image.overrides(resource, name)
        values = {} if from_scratch else dict(before)
        for edit in edits:
            if edit.operation == ConfigOperation.SET:
                values[edit.name] = edit.text
            elif edit.operation == ConfigOperation.DELETE:
                values.pop(edit.name, None)
            else:
                values[edit.name] = _edited_list(resource, values.get(edit.name), edit)
        _check_sizes(values)
        if not (
            self._trusts_brokers and resource == ConfigResourceType.BROKER and name != ALL_BROKERS
        ):
            _check_values(self._draft.image, self._draft.settings, resource, name, values)
        if resource == ConfigResourceType.BROKER:
            _check_min_isr(name, {*before, *(edit.name for edit in edits)}, values)
        if (
            values
            and not before
            and resource in (ConfigResourceType.GROUP, ConfigResourceType.CLIENT_METRICS)
        ):
            self._make_room(resource)
        if values != before:
            self._draft.changes.append(DynamicConfig(resource.value, name, values))

    def finish(self) -> None:
        """A topic's settings, its own or inherited, bear on who is eligible to lead it."""
        draft = self._draft
        altered = [each for each in draft.changes if isinstance(each, DynamicConfig)]
        rules = _election_rules(draft)
        draft.suppose(*altered)
        names = [name for resource, name, _ in altered if resource == ConfigResourceType.TOPIC]
        for name in names if _election_rules(draft) == rules else draft.image.topics:
            for state in draft.image.topic(name).partitions:
                settle(draft, state)

    def _make_room(self, resource: ConfigResourceType) -> None:
        """These need not exist to have settings, so nothing else bounds their number."""
        if self._resource_counts[resource] >= MAX_RESOURCES:
            message = f"{MAX_RESOURCES} resources of this type have settings: clear some first."
            raise ApiError(ErrorCode.POLICY_VIOLATION, message)
        self._resource_counts[resource] += 1

    @cached_property
    def _resource_counts(self) -> Counter[int]:
        everything = self._draft.image.snapshot()
        return Counter(each.resource_type for each in everything if isinstance(each, DynamicConfig))


def _election_rules(draft: MetadataDelta) -> tuple[int, bool]:
    inherited = draft.settings.for_topic({})
    return inherited.min_insync_replicas, inherited.unclean_leader_election_enable


def _check_min_isr(broker: str, mentioned: Collection[str], values: Mapping[str, str]) -> None:
    """Eligible leaders (KIP-966) need the controller and every leader to agree on it."""
    name = "min.insync.replicas"
    if name in mentioned and broker != ALL_BROKERS:
        message = f"{name} cannot be altered for one broker: set it for all, or for a topic."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)
    if name in mentioned and name not in values:
        message = f"The cluster's {name} cannot be removed: give it another value."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)


def _edited_list(resource: ConfigResourceType, current: str | None, edit: ConfigEdit) -> str:
    if resource not in (
        ConfigResourceType.TOPIC,
        ConfigResourceType.BROKER,
    ):  # Kafka refuses, even for a list.
        message = f"Only the lists of topics and brokers take {edit.operation.name}: use SET."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)
    definition = definitions.DEFINITIONS[resource].get(edit.name)
    if definition is None or definition.type != "LIST":
        message = f"Cannot {edit.operation.name} on {edit.name}, which is not a list: use SET."
        raise ApiError(ErrorCode.INVALID_CONFIG, message)
    if current is None:
        current = definition.default or ""  # As in Kafka, whatever the broker's value for it is.
    items = [item for item in current.split(",") if item]
    named = Counter(edit.text.rstrip(",").split(","))
    if edit.operation == ConfigOperation.SUBTRACT:
        return ",".join((Counter(items) - named).elements())
    present = set(items)
    return ",".join(items + [item for item in named if item not in present])


def _check_sizes(values: Mapping[str, str]) -> None:
    if len(values) > MAX_OVERRIDES:
        message = f"A resource may have at most {MAX_OVERRIDES} settings."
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
            override_checks.check_topic(settings.current, values)
            image.topic(name)  # Kafka finds a bad value before it finds the topic missing.
        case ConfigResourceType.BROKER if name == ALL_BROKERS:
            override_checks.check_all_brokers(settings.static, values)
            altered = settings.static.overlaid(values, settings.dynamic.own)
            override_checks.check_thread_counts(settings.current, altered)
        case ConfigResourceType.BROKER:
            shared = image.overrides(ConfigResourceType.BROKER, ALL_BROKERS)
            override_checks.check_one_broker(settings.static, shared, values)
            altered = settings.static.overlaid(shared, values)
            override_checks.check_thread_counts(settings.current, altered)
        case ConfigResourceType.GROUP:
            override_checks.check_group(settings.current, values)
        case ConfigResourceType.CLIENT_METRICS:
            override_checks.check_client_metrics(values)
