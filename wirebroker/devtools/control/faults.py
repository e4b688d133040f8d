"""Injected faults: their model, their validation, and which requests they match."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from http import HTTPStatus
from itertools import count
from typing import Any, Literal, get_args

from wirebroker.api.request_context import Api
from wirebroker.config.override_checks import NO_REGISTRY
from wirebroker.devtools.control.request_log import REGISTRY_API
from wirebroker.devtools.control.request_resources import Level, RequestResource, levels_of
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode

Drop = Literal["request", "response"]

MAX_FAULTS = 1000
MAX_DELAY_MS = 3_600_000
EVERY_API = "*"  # Of Kafka's.
_METHODS = ("GET", "POST", "PUT", "DELETE")
_ERROR_STATUSES = [each for each in HTTPStatus if each >= HTTPStatus.BAD_REQUEST]
_MAX_INT32 = 2**31 - 1
# These name topics only now and then, or are not answered by topic.
_NOT_BY_TOPIC = ("ConsumerGroupHeartbeat", "DescribeLogDirs", "ShareFetch")


@dataclass(frozen=True)
class FaultSpec:
    """The fields of a fault, as Python and HTTP callers give them."""

    api: str
    _: KW_ONLY
    error: str | None = None
    delay_ms: int = 0
    drop: Drop | None = None
    times: int | None = None  # None: until it is removed.
    topic: str | None = None
    partition: int | None = None
    group: str | None = None
    client_id: str | None = None
    broker: int | None = None
    # Only for the schema registry.
    status: int | None = None
    method: str | None = None
    path: str | None = None  # * is any text.


@dataclass(frozen=True, kw_only=True)
class Fault(FaultSpec):
    id: int
    hits: int = 0
    warnings: tuple[str, ...] = ()  # Why it may never match.

    @property
    def is_exhausted(self) -> bool:
        return self.hits == self.times

    @property
    def level(self) -> Level:
        """The innermost of group, topic and partition that it filters by."""
        named = [self.api, self.group, self.topic, self.partition]
        return max(level for level in Level if named[level] is not None)

    def covers(self, resource: RequestResource) -> bool:
        wanted = RequestResource(self.group, self.topic, self.partition)
        return all(each in (None, found) for each, found in zip(wanted, resource, strict=True))


class FaultSet:
    def __init__(
        self, apis: Mapping[int, Api], broker_ids: Collection[int], *, has_registry: bool = False
    ) -> None:
        self._removed = Signal()
        self._has_registry = has_registry
        self._requests = {api.request.NAME: api.request for api in apis.values() if api.advertised}
        self._broker_ids = broker_ids
        self._faults: dict[int, Fault] = {}
        self._ids = count(1)

    @property
    def api_names(self) -> list[str]:
        return sorted([*self._requests, *[REGISTRY_API] * self._has_registry])

    def add(self, spec: FaultSpec) -> Fault:
        if len(self._faults) >= MAX_FAULTS:
            raise _invalid(f"There are {MAX_FAULTS} faults already: remove some.")
        if spec.api == REGISTRY_API:
            self._check_for_registry(spec)
        _check_effect(spec)
        self._check_filters(spec)
        fault = Fault(**vars(spec), id=next(self._ids))
        self._faults[fault.id] = fault
        return fault

    def all(self) -> list[Fault]:
        return list(self._faults.values())

    def get(self, fault_id: int) -> Fault:
        if fault_id not in self._faults:
            raise ApiError(ErrorCode.RESOURCE_NOT_FOUND, f"There is no fault {fault_id}.")
        return self._faults[fault_id]

    async def delay(self, fault: Fault) -> None:
        """In full even if the client gives up, unless the fault is removed."""
        await wait(Condition(lambda: fault.id not in self._faults, [self._removed]), fault.delay_ms)

    def remove(self, fault_id: int) -> Fault:
        fault = self._faults.pop(self.get(fault_id).id)
        self._removed.fire()
        return fault

    def clear(self) -> list[Fault]:
        return [self.remove(fault_id) for fault_id in list(self._faults)]

    def has_any_for(self, api: str) -> bool:
        return bool(self._faults) and any(
            fault.api in (api, EVERY_API) and not fault.is_exhausted
            for fault in self._faults.values()
        )

    def match(
        self, api: str, broker: int, client_id: str, resources: Sequence[RequestResource]
    ) -> Fault | None:
        """The oldest fault that matches this request, with the hit counted."""
        for fault in self._faults.values():
            if (
                fault.api in (api, EVERY_API)
                and not fault.is_exhausted
                and fault.broker in (None, broker)
                and fault.client_id in (None, client_id)
                and any(map(fault.covers, resources))
                and _can_apply(fault, api, resources)
            ):
                return self._hit(fault)
        return None

    def match_registry(self, method: str, path: str, client_id: str) -> Fault | None:
        for fault in self._faults.values():
            if (
                fault.api == REGISTRY_API
                and not fault.is_exhausted
                and fault.client_id in (None, client_id)
                and (fault.method or method).upper() == method
                and fnmatchcase(path.rstrip("/"), (fault.path or "*").rstrip("/"))
            ):
                return self._hit(fault)
        return None

    def _hit(self, fault: Fault) -> Fault:
        hit = self._faults[fault.id] = replace(fault, hits=fault.hits + 1)
        return hit

    def _check_for_registry(self, fault: FaultSpec) -> None:
        if not self._has_registry:
            raise _invalid(f"A fault of {REGISTRY_API} cannot match: {NO_REGISTRY}")
        if fault.error is not None:
            raise _invalid(f"A fault of {REGISTRY_API} has a status such as 503, not an error.")
        for name in ("topic", "partition", "group", "broker"):
            if getattr(fault, name) is not None:
                raise _invalid(f"A fault of {REGISTRY_API} cannot be narrowed by {name}: use path.")
        if fault.status is not None and fault.status not in _ERROR_STATUSES:
            raise _invalid(f"status is an HTTP error such as 503, not {fault.status!r}.")
        if fault.method is not None:
            _check_choice("method", str(fault.method).upper(), _METHODS)
        if fault.path is not None and not str(fault.path).startswith(("/", "*")):
            raise _invalid(f'path is a pattern such as "/schemas/ids/*", not {fault.path!r:.100}.')

    def _check_filters(self, fault: FaultSpec) -> None:
        _check_choice("api", fault.api, [*self._requests, REGISTRY_API, EVERY_API])
        for name in ("topic", "group", "client_id"):
            if not isinstance(value := getattr(fault, name), str | None):
                raise _invalid(f"{name} is text, not {value!r}.")
        if fault.api == REGISTRY_API:
            return
        for name in ("status", "method", "path"):
            if getattr(fault, name) is not None:
                raise _invalid(f"{name} is only for a fault whose api is {REGISTRY_API!r}.")
        _check_number("partition", fault.partition, 0)
        if fault.broker is not None and fault.broker not in self._broker_ids:
            listed = ", ".join(map(str, self._broker_ids))
            raise _invalid(f"There is no broker {fault.broker!r} here: choose from {listed}.")
        if fault.api != EVERY_API:
            levels = levels_of(self._requests[fault.api])
            if fault.api in _NOT_BY_TOPIC:
                levels -= {Level.TOPIC, Level.PARTITION}
            for level in (Level.GROUP, Level.TOPIC, Level.PARTITION):
                if getattr(fault, name := level.name.lower()) is not None and level not in levels:
                    raise _invalid(f"A fault of {fault.api} cannot be narrowed by {name}.")


def _can_apply(fault: Fault, api: str, resources: Sequence[RequestResource]) -> bool:
    if api in _NOT_BY_TOPIC and fault.level >= Level.TOPIC:
        return False
    # Clients look for these two APIs' errors by topic, so a request about none is let through.
    if api not in ("Metadata", "Fetch") or not fault.error or is_top_level_error(fault.error):
        return True
    return any(resource.topic is not None for resource in resources)


def is_top_level_error(error: str) -> bool:
    return "FETCH_SESSION" in error or error == "REBOOTSTRAP_REQUIRED"


def _check_effect(fault: FaultSpec) -> None:
    _check_number("delay_ms", fault.delay_ms, 0, MAX_DELAY_MS)
    _check_number("times", fault.times, 1)
    for code in ErrorCode:
        if code and str(code.value) == str(fault.error):
            raise _invalid(f"An error goes by its name, and that of {code.value} is {code.name!r}.")
    if fault.error is not None:
        _check_choice("error", fault.error, [code.name for code in ErrorCode if code])
    if fault.drop is not None:
        _check_choice("drop", fault.drop, get_args(Drop))
    reply = "a status" if fault.api == REGISTRY_API else "an error"
    if (fault.error or fault.status) and fault.drop:
        raise _invalid(f"A fault has {reply} or a drop, not both: a dropped request has no reply.")
    if not (fault.error or fault.status or fault.drop or fault.delay_ms):
        raise _invalid(f"A fault needs {reply}, a delay_ms or a drop.")


def _check_number(name: str, value: Any, least: int, most: int = _MAX_INT32) -> None:
    if value is not None and not (type(value) is int and least <= value <= most):
        raise _invalid(f"{name} is a whole number from {least} to {most}, not {value!r}.")


def _check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    by_folded = {choice.lower(): choice for choice in choices}
    if value not in by_folded.values():
        near = get_close_matches(str(value).lower()[:100], by_folded, 1, 0.5)
        offered = [by_folded[each] for each in near or list(by_folded)[:2]]
        raise _invalid(f"{value!r} is no {name}. Did you mean {' or '.join(map(repr, offered))}?")


def _invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)
