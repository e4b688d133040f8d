"""Operations that start and stop chaos."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, NamedTuple

from wirebroker.devtools.control.chaos.status import DEFAULT_INTERVAL_MS, ChaosStatus
from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.devtools.control.faults import Fault
from wirebroker.devtools.control.operation import Between, OperationContext, operation
from wirebroker.protocol.errors import ApiError, ErrorCode

if TYPE_CHECKING:
    from wirebroker.devtools.control.chaos.traffic import Traffic

_INTERVALS = Between(50, 3_600_000)


@dataclass(frozen=True)
class PlannedFault(FaultSpec):
    """As a result it has every field, so OpenAPI needs a second name for it."""


class PlannedSchedule(NamedTuple):
    seed: int
    kind: str
    faults: list[PlannedFault]


@operation("GET", "/api/chaos")
async def chaos_status(context: OperationContext) -> ChaosStatus:
    """Whether chaos is on, and the last thousand things that it did."""
    return context.controls.chaos.status


@operation("POST", "/api/chaos")
async def start_chaos(
    context: OperationContext,
    seed: int = 0,
    interval_ms: Annotated[int, _INTERVALS] = DEFAULT_INTERVAL_MS,
) -> None:
    """Cause a fault about every `interval_ms`, until it is stopped.

    Each is one that a healthy cluster may cause, and fits what clients have just been sending.
    """
    if type(seed) is not int or not _INTERVALS.least <= interval_ms <= _INTERVALS.most:
        message = "seed is a whole number, and interval_ms is from 50 to 3600000."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    context.controls.chaos.start_soak(seed, interval_ms)


@operation("DELETE", "/api/chaos")
async def stop_chaos(context: OperationContext) -> ChaosStatus:
    """Stop chaos, and wait until the cluster has recovered."""
    context.controls.chaos.stop()
    await context.controls.actions.wait_until_idle()
    return context.controls.chaos.status


@operation("POST", "/api/chaos/schedule")
async def start_schedule(context: OperationContext, faults: list[FaultSpec]) -> list[Fault]:
    """Run under these faults until the next reset. With none, record a calm run to plan from."""
    return context.controls.chaos.start_schedule(faults, outlasts_reset=False)


@operation("GET", "/api/chaos/schedule")
async def plan_schedule(
    context: OperationContext, seed: Annotated[int, Between(1, 2**31 - 1)]
) -> PlannedSchedule:
    """The schedule with this seed, aimed at the last calm run. Seeds count from 1."""
    if (schedule := context.controls.chaos.plan(seed)) is None:
        message = "No calm run has been recorded in which a client produced, fetched or committed."
        raise ApiError(ErrorCode.RESOURCE_NOT_FOUND, message)
    faults = [PlannedFault(**vars(each)) for each in schedule.faults]
    return PlannedSchedule(seed, schedule.kind, faults)


async def start_run(context: OperationContext, faults: list[FaultSpec]) -> list[Fault]:
    """For pytest, which has a cluster for each run, and whose test may reset it."""
    return context.controls.chaos.start_schedule(faults, outlasts_reset=True)


async def calm_traffic(context: OperationContext) -> "Traffic":
    """For pytest, which plans for the clusters of later runs."""
    return context.controls.chaos.traffic
