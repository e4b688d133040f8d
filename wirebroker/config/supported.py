"""Which settings have an effect in wirebroker, and the warnings for the ones that do not."""

from collections.abc import Iterable, Iterator
from typing import Final

from wirebroker.config import (
    acl_views,
    consumer_views,
    definitions,
    security_views,
    share_views,
    streams_views,
    views,
)
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.providers import is_provider_setting
from wirebroker.config.values import SettingError

# Settings that feed into another setting's value, and so have an effect when it does.
_INPUT_SETTINGS: Final = {
    "node.id": ("broker.id",),
    "log.dirs": ("log.dir",),
    "listeners": ("listener.security.protocol.map", "controller.listener.names"),
    "inter.broker.listener.name": ("security.inter.broker.protocol",),
}

_ALSO_PER_LISTENER: Final = "max.connections"

# Settings only for a JVM, KRaft or tiered storage: thread pools, Java classes, the quorum.
_INAPPLICABLE_PREFIXES: Final = (
    "broker.heartbeat.",
    "broker.session.",
    "controller.",
    "early.start.listeners",
    "initial.broker.registration.",
    "internal.metadata.",
    "kafka.metrics.",
    "metadata.log.",
    "metadata.max.",
    "metric.reporters",
    "num.replica.fetchers",
    "process.roles",
    "remote.",
    "sasl.mechanism.controller.",
    "security.providers",
)
_INAPPLICABLE_SUFFIXES: Final = (".threads", ".threads.per.data.dir", ".class", ".class.name")

# Topic configs that can never have an effect here, grouped by the reason.
INAPPLICABLE_TOPIC_CONFIGS: Final = {
    "a segment is deleted at once, and readers keep their open file": ("file.delete.delay.ms",),
    "a segment's file is always as long as its batches": ("preallocate",),
    "there is no tiered storage": (
        "local.retention.bytes",
        "local.retention.ms",
        "remote.copy.lag.bytes",
        "remote.copy.lag.ms",
        "remote.log.copy.disable",
        "remote.log.delete.on.disable",
        "remote.storage.enable",
    ),
}


def setting_names(view: type[views.View]) -> dict[str, str]:
    """The setting name behind each attribute of a view."""
    attributes = (name for base in view.__mro__ for name in getattr(base, "__annotations__", ()))
    return {attribute: attribute.replace("_", ".") for attribute in attributes}


def _all_views() -> Iterator[type[views.View]]:
    for module in (views, acl_views, consumer_views, security_views, share_views, streams_views):
        for view in vars(module).values():
            if isinstance(view, type) and issubclass(view, views.View):
                yield view


def _broker_names_in_effect() -> Iterator[str]:
    for view in _all_views():
        for name in setting_names(view).values():
            if view is views.TopicSettings:
                yield from definitions.TOPIC_SYNONYMS.get(name, ())
            elif issubclass(view, views.GroupView):
                yield from definitions.GROUP_SYNONYMS.get(name, ())
            else:
                yield from (name, *_INPUT_SETTINGS.get(name, ()))


BROKER_IN_EFFECT: Final = frozenset(_broker_names_in_effect())
TOPIC_IN_EFFECT: Final = frozenset(setting_names(views.TopicSettings).values())
GROUP_IN_EFFECT: Final = frozenset(
    name
    for view in _all_views()
    if issubclass(view, views.GroupView)
    for name in setting_names(view).values()
)


def notices(given: Iterable[str], *, is_secured: bool) -> list[str]:
    """Startup warnings about the static settings that have no effect."""
    lines, unimplemented, inapplicable, unused = [], [], [], []
    for name in sorted(set(given) - BROKER_IN_EFFECT):
        base = definitions.base_name(name)
        if base in security_views.LISTENER_SETTINGS and not is_secured:
            unused.append(name)
        elif base in (*security_views.LISTENER_SETTINGS, _ALSO_PER_LISTENER) or is_provider_setting(
            name
        ):
            continue
        elif base not in definitions.BROKER:
            lines.append(f"Unknown setting {name!r} is ignored.{_hint(base)}")
        elif base.startswith(_INAPPLICABLE_PREFIXES) or base.endswith(_INAPPLICABLE_SUFFIXES):
            inapplicable.append(name)
        else:
            unimplemented.append(name)
    if unused:
        lines.append(f"No listener has TLS or SASL, so these do nothing: {', '.join(unused)}.")
    if unimplemented:
        lines.append(f"Accepted but not yet in effect: {', '.join(unimplemented)}.")
    if inapplicable:
        lines.append(
            f"Only for Kafka's JVM, KRaft or tiered storage, so ignored: {', '.join(inapplicable)}."
        )
    return lines


def refuse_unknown(given: Iterable[str]) -> None:
    """Raise for an unknown name. For use where nobody would see a warning, as in a passing test."""
    for name in sorted(set(given) - BROKER_IN_EFFECT):
        base = definitions.base_name(name)
        if base not in definitions.BROKER and not is_provider_setting(name):
            raise SettingError(f"There is no setting {name!r}.{_hint(base)}")


def has_no_effect(resource_type: int, name: str) -> bool:
    """Whether a dynamic config is stored but never used."""
    if resource_type == ConfigResourceType.TOPIC:
        return name not in TOPIC_IN_EFFECT
    if resource_type == ConfigResourceType.GROUP:
        return name not in GROUP_IN_EFFECT
    if resource_type == ConfigResourceType.BROKER:
        return name not in BROKER_IN_EFFECT and definitions.base_name(name) != _ALSO_PER_LISTENER
    return resource_type != ConfigResourceType.BROKER_LOGGER


def no_effect_reason(resource_type: int, name: str) -> str:
    """The end of the warning's sentence, with its full stop."""
    for reason, names in INAPPLICABLE_TOPIC_CONFIGS.items():
        if resource_type == ConfigResourceType.TOPIC and name in names:
            return f"has no effect here: {reason}."
    if (
        resource_type == ConfigResourceType.BROKER
        and definitions.base_name(name) not in definitions.BROKER
    ):
        return f"unknown.{_hint(name)}"
    return "not yet in effect."


def _hint(unknown: str) -> str:
    if synonyms := definitions.TOPIC_SYNONYMS.get(unknown):
        return f" That is a topic config; the broker setting is {synonyms[0]}."
    if synonyms := definitions.GROUP_SYNONYMS.get(unknown):
        return f" That is a group config; the broker setting is {synonyms[0]}."
    if (name := unknown.removeprefix("group.")) in definitions.GROUP:
        return f" That is a group config: set {name} with kafka-configs --entity-type groups."
    return definitions.suggestion(unknown, definitions.BROKER)
