"""The injected faults, and which requests they match."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import count
from random import Random

from wirebroker.devtools.control.fault_spec import (
    EVERY_API,
    NOT_BY_TOPIC,
    FaultChecks,
    FaultSpec,
    invalid,
    needs_all_acks,
)
from wirebroker.devtools.control.request_log import REGISTRY_API
from wirebroker.devtools.control.request_resources import Level, RequestResource
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode

MAX_FAULTS = 1000


@dataclass(frozen=True, kw_only=True)
class Fault(FaultSpec):
    id: int
    hits: int = 0
    warnings: tuple[str, ...] = ()  # Why it may never match.
    is_chaos: bool = False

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


class _Trigger:
    def __init__(self, spec: FaultSpec) -> None:
        self._spec = spec
        self._matches = 0
        self._random = Random(spec.seed) if spec.rate < 1 else None

    def fires(self) -> bool:
        """Counts one more match."""
        self._matches += 1
        if self._matches <= self._spec.after:
            return False
        return self._random is None or self._random.random() < self._spec.rate


class FaultSet:
    def __init__(self, checks: FaultChecks) -> None:
        self.checks = checks
        self._removed = Signal()
        self._faults: dict[int, Fault] = {}
        self._triggers: dict[int, _Trigger] = {}
        self._ids = count(1)

    def add(self, spec: FaultSpec, *, is_chaos: bool = False) -> Fault:
        if len(self._faults) >= MAX_FAULTS:
            raise invalid(f"There are {MAX_FAULTS} faults already: remove some.")
        self.checks.check(spec)
        fault = Fault(**vars(spec), id=next(self._ids), is_chaos=is_chaos)
        self._faults[fault.id], self._triggers[fault.id] = fault, _Trigger(spec)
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
        del self._triggers[fault_id]
        self._removed.fire()
        return fault

    def clear(self) -> list[Fault]:
        """Chaos removes its own."""
        return [self.remove(each.id) for each in self.all() if not each.is_chaos]

    def has_any_for(self, api: str) -> bool:
        return bool(self._faults) and any(
            fault.api in (api, EVERY_API) and not fault.is_exhausted
            for fault in self._faults.values()
        )

    def match(
        self,
        api: str,
        broker: int,
        client_id: str,
        resources: Sequence[RequestResource],
        *,
        has_all_acks: bool,
    ) -> Fault | None:
        matching = (
            fault
            for fault in self._faults.values()
            if fault.api in (api, EVERY_API)
            and not fault.is_exhausted
            and fault.broker in (None, broker)
            and fault.client_id in (None, client_id)
            and any(map(fault.covers, resources))
            and _can_apply(fault, api, resources)
        )
        return self._hit(matching, has_all_acks=has_all_acks)

    def match_registry(self, method: str, path: str, client_id: str) -> Fault | None:
        return self._hit(
            fault
            for fault in self._faults.values()
            if fault.api == REGISTRY_API
            and not fault.is_exhausted
            and fault.client_id in (None, client_id)
            and (fault.method or method).upper() == method
            and fnmatchcase(path.rstrip("/"), (fault.path or "*").rstrip("/"))
        )

    def _hit(self, matching: Iterable[Fault], *, has_all_acks: bool = True) -> Fault | None:
        """Each counts the match. The oldest that fires applies, and the user's before chaos."""
        firing = [each for each in matching if self._triggers[each.id].fires()]
        if not has_all_acks:
            firing = [each for each in firing if not (each.is_chaos and needs_all_acks(each))]
        if not firing:
            return None
        fault = min(firing, key=lambda each: each.is_chaos)
        hit = self._faults[fault.id] = replace(fault, hits=fault.hits + 1)
        return hit


def _can_apply(fault: Fault, api: str, resources: Sequence[RequestResource]) -> bool:
    if api in NOT_BY_TOPIC and fault.level >= Level.TOPIC:
        return False
    # Clients look for these two APIs' errors by topic, so a request about none is let through.
    if api not in ("Metadata", "Fetch") or not fault.error or is_top_level_error(fault.error):
        return True
    return any(resource.topic is not None for resource in resources)


def is_top_level_error(error: str) -> bool:
    return "FETCH_SESSION" in error or error == "REBOOTSTRAP_REQUIRED"
