"""A fault's fields, and which combinations of them can work."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields
from difflib import get_close_matches
from http import HTTPStatus
from typing import Any, Literal, get_args

from wirebroker.api.request_context import Api
from wirebroker.config.override_checks import NO_REGISTRY
from wirebroker.devtools.control.request_log import REGISTRY_API
from wirebroker.devtools.control.request_resources import Level, levels_of
from wirebroker.protocol.errors import ApiError, ErrorCode

Drop = Literal["request", "response"]
Action = Literal["move-leader", "move-coordinator", "rolling-restart", "rebalance", "evict-member"]

MAX_DELAY_MS = 3_600_000
EVERY_API = "*"  # Of Kafka's.
# These name topics only now and then, or are not answered by topic.
NOT_BY_TOPIC = ("ConsumerGroupHeartbeat", "DescribeLogDirs", "ShareFetch")
_METHODS = ("GET", "POST", "PUT", "DELETE")
_ERROR_STATUSES = [each for each in HTTPStatus if each >= HTTPStatus.BAD_REQUEST]
_MAX_INT32 = 2**31 - 1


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
    action: Action | None = None
    max_bytes: int | None = None  # Of a Fetch's reply.
    applied: bool = False  # The request is served first.
    after: int = 0  # The matches to let through first.
    rate: float = 1
    seed: int = 0  # Decides which matches a rate picks.
    # Only for the schema registry.
    status: int | None = None
    method: str | None = None
    path: str | None = None  # * is any text.

    @property
    def arguments(self) -> dict[str, Any]:
        """The fields that differ from their defaults."""
        values = ((each, getattr(self, each.name)) for each in fields(FaultSpec))
        return {each.name: value for each, value in values if value != each.default}


class FaultChecks:
    def __init__(
        self, apis: Mapping[int, Api], broker_ids: Collection[int], *, has_registry: bool
    ) -> None:
        self._requests = {api.request.NAME: api.request for api in apis.values() if api.advertised}
        self._broker_ids = broker_ids
        self._has_registry = has_registry

    @property
    def api_names(self) -> list[str]:
        return sorted([*self._requests, *[REGISTRY_API] * self._has_registry])

    def check(self, fault: FaultSpec) -> None:
        if fault.api == REGISTRY_API:
            self._check_for_registry(fault)
        _check_effect(fault)
        _check_trigger(fault)
        self._check_filters(fault)
        if fault.action in ("move-leader", "move-coordinator") and len(self._broker_ids) == 1:
            raise invalid(f"{fault.action} needs several brokers in this process, as brokers=3.")

    def _check_for_registry(self, fault: FaultSpec) -> None:
        if not self._has_registry:
            raise invalid(f"A fault of {REGISTRY_API} cannot match: {NO_REGISTRY}")
        if fault.error is not None:
            raise invalid(f"A fault of {REGISTRY_API} has a status such as 503, not an error.")
        if fault.action is not None:
            raise invalid(f"A fault of {REGISTRY_API} has no action.")
        for name in ("topic", "partition", "group", "broker"):
            if getattr(fault, name) is not None:
                raise invalid(f"A fault of {REGISTRY_API} cannot be narrowed by {name}: use path.")
        if fault.status is not None and fault.status not in _ERROR_STATUSES:
            raise invalid(f"status is an HTTP error such as 503, not {fault.status!r}.")
        if fault.method is not None:
            _check_choice("method", str(fault.method).upper(), _METHODS)
        if fault.path is not None and not str(fault.path).startswith(("/", "*")):
            raise invalid(f'path is a pattern such as "/schemas/ids/*", not {fault.path!r:.100}.')

    def _check_filters(self, fault: FaultSpec) -> None:
        _check_choice("api", fault.api, [*self._requests, REGISTRY_API, EVERY_API])
        for name in ("topic", "group", "client_id"):
            if not isinstance(value := getattr(fault, name), str | None):
                raise invalid(f"{name} is text, not {value!r}.")
        if fault.api == REGISTRY_API:
            return
        for name in ("status", "method", "path"):
            if getattr(fault, name) is not None:
                raise invalid(f"{name} is only for a fault whose api is {REGISTRY_API!r}.")
        _check_number("partition", fault.partition, 0)
        if fault.broker is not None and fault.broker not in self._broker_ids:
            listed = ", ".join(map(str, self._broker_ids))
            raise invalid(f"There is no broker {fault.broker!r} here: choose from {listed}.")
        if fault.api != EVERY_API:
            levels = levels_of(self._requests[fault.api])
            if fault.api in NOT_BY_TOPIC:
                levels -= {Level.TOPIC, Level.PARTITION}
            for level in (Level.GROUP, Level.TOPIC, Level.PARTITION):
                if getattr(fault, name := level.name.lower()) is not None and level not in levels:
                    raise invalid(f"A fault of {fault.api} cannot be narrowed by {name}.")


def _check_effect(fault: FaultSpec) -> None:
    _check_number("delay_ms", fault.delay_ms, 0, MAX_DELAY_MS)
    _check_number("times", fault.times, 1)
    for code in ErrorCode:
        if code and str(code.value) == str(fault.error):
            raise invalid(f"An error goes by its name, and that of {code.value} is {code.name!r}.")
    if fault.error is not None:
        _check_choice("error", fault.error, [code.name for code in ErrorCode if code])
    if fault.drop is not None:
        _check_choice("drop", fault.drop, get_args(Drop))
    reply = "a status" if fault.api == REGISTRY_API else "an error"
    if (fault.error or fault.status) and fault.drop:
        raise invalid(f"A fault has {reply} or a drop, not both: a dropped request has no reply.")
    if fault.action is not None:
        _check_choice("action", fault.action, get_args(Action))
    _check_number("max_bytes", fault.max_bytes, 1)
    if fault.max_bytes and fault.api != "Fetch":
        raise invalid("max_bytes is only for a fault whose api is 'Fetch'.")
    has_effect = fault.error or fault.status or fault.delay_ms or fault.action
    if not (has_effect or fault.drop or fault.max_bytes):
        raise invalid(f"A fault needs {reply}, a delay_ms or a drop, or else an action.")
    if type(fault.applied) is not bool:
        raise invalid(f"applied is true or false, not {fault.applied!r}.")
    if fault.applied and fault.drop == "request":
        raise invalid('A request that is dropped is not applied: use drop="response".')


def _check_trigger(fault: FaultSpec) -> None:
    _check_number("after", fault.after, 0)
    _check_number("seed", fault.seed, 0, 2**63 - 1)
    if fault.after is None or fault.seed is None:
        raise invalid("after and seed are whole numbers, not None.")
    if fault.seed and fault.rate == 1:
        raise invalid("seed picks the requests that a rate hits: give a rate below 1 too.")
    if type(fault.rate) not in (int, float) or not 0 < fault.rate <= 1:
        raise invalid(
            f"rate is the share of matches to hit, above 0 and up to 1: not {fault.rate!r}."
        )


def _check_number(name: str, value: Any, least: int, most: int = _MAX_INT32) -> None:
    if value is not None and not (type(value) is int and least <= value <= most):
        raise invalid(f"{name} is a whole number from {least} to {most}, not {value!r}.")


def _check_choice(name: str, value: Any, choices: Iterable[str]) -> None:
    by_folded = {choice.lower(): choice for choice in choices}
    if value not in by_folded.values():
        near = get_close_matches(str(value).lower()[:100], by_folded, 1, 0.5)
        offered = [by_folded[each] for each in near or list(by_folded)[:2]]
        raise invalid(f"{value!r} is no {name}. Did you mean {' or '.join(map(repr, offered))}?")


def invalid(message: str) -> ApiError:
    return ApiError(ErrorCode.INVALID_REQUEST, message)


def needs_all_acks(fault: FaultSpec) -> bool:
    """Kafka gives these only to a producer that waits for the replicas."""
    return fault.api == "Produce" and fault.error not in (None, "NOT_LEADER_OR_FOLLOWER")
