"""A broker's settings: its static values, overridden by dynamic configs, read as typed views."""

import logging
from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, Final, TypeVar

from wirebroker.config import (
    definitions,
    describe,
    internal_topics,
    listeners,
    override_checks,
    providers,
    supported,
)
from wirebroker.config.broker_checks import check_broker
from wirebroker.config.broker_values import BrokerOverrides, BrokerValues
from wirebroker.config.definitions import ConfigResourceType
from wirebroker.config.group_checks import clamp_to_bounds
from wirebroker.config.security_checks import check_spelling
from wirebroker.config.values import SettingError, non_empty_items, parse
from wirebroker.config.views import GroupView, TopicSettings, View
from wirebroker.protocol.errors import ApiError, ErrorCode

__all__ = ["SettingError", "Settings"]

ViewT = TypeVar("ViewT", bound=View)
GroupViewT = TypeVar("GroupViewT", bound=GroupView)

_log = logging.getLogger("wirebroker.config")

# A client can store broker configs under any name. Past this many, names are logged every time.
_MAX_REMEMBERED_NAMES: Final = 2000


class Settings:
    def __init__(self, given: Mapping[str, str]) -> None:
        self.static = BrokerValues.at_start(given)
        check_spelling(self.static)
        check_broker(self.static)
        self.dynamic = BrokerOverrides({}, {})
        self.current = self.static  # With `dynamic` applied.
        self.has_schema_registry = False  # Set when the broker is wired.
        self._views: dict[type[View], Any] = {}
        self._reported: set[tuple[int, str]] = set()
        self._clamped: set[str] = set()

    def view(self, view: type[ViewT]) -> ViewT:
        """A view can be kept, since `reconfigure` updates it. A copied value goes stale."""
        filled: ViewT | None = self._views.get(view)
        if filled is None:
            filled = self._views[view] = self._fill(view())
        return filled

    def reconfigure(self, dynamic: BrokerOverrides) -> None:
        """Apply the broker's dynamic configs, as Kafka's DynamicBrokerConfig does."""
        if dynamic == self.dynamic:
            return
        self.dynamic, self.current = (
            dynamic,
            self.static.with_overrides(dynamic.cluster_wide, dynamic.per_broker),
        )
        for kind, view in self._views.items():
            if kind is not TopicSettings:
                self._fill(view)
            # Topics copy this view, and detect a change by its identity, so replace it.
            elif vars(inherited := self._fill(TopicSettings())) != vars(view):
                self._views[kind] = inherited

    def with_dynamic(self, dynamic: BrokerOverrides) -> "Settings":
        """These settings with other dynamic configs, for a decision ahead of the local image."""
        if dynamic == self.dynamic:
            return self
        copied = copy(self)
        copied._views = {}
        copied.reconfigure(dynamic)
        return copied

    def _fill(self, view: ViewT) -> ViewT:
        value_of: Callable[[str], object] = self._broker_value
        if isinstance(view, TopicSettings):
            value_of = self.current.topic_default
        elif isinstance(view, GroupView):
            value_of = self.current.group_default
        for attribute, name in supported.setting_names(type(view)).items():
            setattr(view, attribute, value_of(name))
        return view

    def for_topic(self, overrides: Mapping[str, str]) -> TopicSettings:
        """A topic's effective configs. `overrides` must have passed `check_topic_overrides`."""
        inherited = self.view(TopicSettings)
        if not overrides:
            return inherited
        topic = TopicSettings()
        vars(topic).update(vars(inherited))
        for name, text in overrides.items():
            if name in supported.TOPIC_IN_EFFECT:
                setattr(topic, name.replace(".", "_"), parse(definitions.TOPIC[name], text))
        return topic

    def for_group(self, view: type[GroupViewT], overrides: Mapping[str, str]) -> GroupViewT:
        inherited = self.view(view)
        if not overrides:
            return inherited
        group = view()
        vars(group).update(vars(inherited))
        for attribute, name in supported.setting_names(view).items():
            if name in overrides:
                setattr(group, attribute, self._group_value(name, overrides[name]))
        return group

    def _group_value(self, name: str, text: str) -> object:
        """Clamps the value, since the broker's bounds may have narrowed after it was stored."""
        value = parse(definitions.GROUP[name], text)
        if type(value) is not int:
            return value
        bounded = clamp_to_bounds(self.current, name, value)
        if bounded != value and name not in self._clamped:
            self._clamped.add(name)
            message = "A group has %s=%d, which is outside this broker's bounds. It gets %d."
            _log.warning(message, name, value, bounded)
        return bounded

    def check_topic_overrides(self, overrides: Mapping[str, str | None]) -> dict[str, str]:
        """Validate a new topic's configs, and return the overrides to store."""
        texts = {name: text for name, text in overrides.items() if text is not None}
        if nulls := [name for name in overrides if name not in texts]:
            message = f"A topic config may not be null: {', '.join(nulls)}."
            raise ApiError(ErrorCode.INVALID_CONFIG, message)
        override_checks.check_topic(self.current, texts, self.has_schema_registry)
        return texts

    def describe_new_topic(self, overrides: Mapping[str, str]) -> list[describe.ConfigEntry]:
        return describe.new_topic(self.static, self.dynamic, overrides)

    def notices(self) -> list[str]:
        """Startup warnings about the static settings that have no effect."""
        no_effect = supported.notices(
            self.static.originals, is_secured=listeners.is_secured(self.static)
        )
        return [
            *no_effect,
            *internal_topics.notices(self.static),
            *providers.notices(self.static.originals),
        ]

    def warn_if_no_effect(self, resource_type: int, names: Iterable[str]) -> None:
        """Log a warning, once per name, for each of these dynamic configs that has no effect."""
        for name in names:
            if (
                supported.has_no_effect(resource_type, name)
                and (resource_type, name) not in self._reported
            ):
                if len(self._reported) < _MAX_REMEMBERED_NAMES:
                    self._reported.add((resource_type, name))
                kind = ConfigResourceType(resource_type).name.lower().replace("_", " ")
                why = supported.no_effect_reason(resource_type, name)
                _log.warning("The %s override %r is stored but %s", kind, name, why)

    def _broker_value(self, name: str) -> object:
        match name:
            case "listeners" | "advertised.listeners":
                return listeners.endpoints(self.static, name)
            case "inter.broker.listener.name":
                return listeners.inter_broker_listener(self.static)
            case "log.dirs":
                return self.static.log_dirs()
            case "metadata.log.dir":
                return self.static[name] or self.static.log_dirs()[0]
            case "max.connections.per.ip.overrides":
                return ",".join(non_empty_items(str(self.current[name])))
            case "zookeeper.connect" if text := self.current[name]:
                servers, slash, chroot = str(text).partition("/")
                return (",".join(non_empty_items(servers)) or servers) + slash + chroot
            case _ if name in internal_topics.SEGMENT_SETTINGS:
                return internal_topics.segment_bytes(self.current, name)
        return self.current[name]
