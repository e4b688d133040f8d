"""Why a fault may never match. It is accepted all the same, since what it names may come later."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import cached_property

from wirebroker.devtools.control.faults import Fault
from wirebroker.devtools.control.request_log import RequestLog
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ErrorCode
from wirebroker.protocol.topics import unknown_topic_error_code


class _Names:
    def __init__(self, names: Collection[str]) -> None:
        self.names = names

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        return {name.strip().casefold(): name for name in self.names}

    def suggestion(self, name: str) -> str:
        near = self._by_folded.get(name.strip().casefold())
        return "" if near is None else f" Did you mean {near!r}?"


class FaultChecker:
    """Compares faults with the topics that exist and the requests that were seen of late."""

    def __init__(self, image: MetadataImage | None, request_log: RequestLog) -> None:
        self._image = image
        self._topics = _Names(image.topics if image else ())
        self._groups = _Names({name for each in request_log.recent for name in each.groups})
        self._clients = _Names({each.client_id for each in request_log.recent})

    def with_warnings(self, fault: Fault) -> Fault:
        if fault.hits:
            return fault
        return replace(fault, warnings=(*self._about_topic(fault), *self._about_clients(fault)))

    @cached_property
    def _most_partitions(self) -> int:
        topics = self._image.topics.values() if self._image else ()
        return max((len(topic.partitions) for topic in topics), default=0)

    def _about_topic(self, fault: Fault) -> Iterator[str]:
        name, partition = fault.topic, fault.partition
        if self._image is None:
            return
        if name is None:
            if partition is not None and partition >= self._most_partitions:
                yield f"No topic has a partition {partition}."
        elif topic := self._image.topics.get(name):
            if partition is not None and partition >= (count := len(topic.partitions)):
                yield f"Topic {name!r} has no partition {partition}: it has 0 to {count - 1}."
        elif unknown_topic_error_code(name) == ErrorCode.INVALID_TOPIC_EXCEPTION:
            yield f"No topic can be named {name!r}.{self._topics.suggestion(name)}"
        else:
            yield f"There is no topic {name!r} yet.{self._topics.suggestion(name)}"

    def _about_clients(self, fault: Fault) -> Iterator[str]:
        for label, name, seen in (
            ("group", fault.group, self._groups),
            ("client id", fault.client_id, self._clients),
        ):
            if name is not None and name not in seen.names:
                yield f"No recent request had the {label} {name!r}.{seen.suggestion(name)}"
