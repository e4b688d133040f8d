"""Making requests fail on purpose."""

from typing import Literal, NamedTuple

from wirebroker.devtools.control.faults import Fault
from wirebroker.devtools.web.operations import Site
from wirebroker.protocol.errors import ErrorCode


class FaultChoices(NamedTuple):
    apis: list[str]
    errors: list[str]


async def add_fault(
    site: Site,
    api: str,
    error: str | None = None,
    delay_ms: int = 0,
    drop: Literal["request", "response"] | None = None,
    times: int | None = None,
    topic: str | None = None,
    partition: int | None = None,
    group: str | None = None,
    client_id: str | None = None,
    broker: int | None = None,
) -> Fault:
    """Make requests of an API, or of all with "*", fail, wait or be dropped.

    With a dropped response the request is applied, and its reply is lost. Without `times`, the
    fault stays until it is removed. The last five fields narrow it.
    """
    return site.controls.faults.add(
        api,
        error=error,
        delay_ms=delay_ms,
        drop=drop,
        times=times,
        topic=topic,
        partition=partition,
        group=group,
        client_id=client_id,
        broker=broker,
    )


async def list_faults(site: Site) -> list[Fault]:
    """Every fault, with its count of hits."""
    return site.controls.faults.all()


async def get_fault(site: Site, id: int) -> Fault:
    """One fault, with its count of hits."""
    return site.controls.faults.get(id)


async def remove_fault(site: Site, id: int) -> Fault:
    """Remove a fault."""
    return site.controls.faults.remove(id)


async def clear_faults(site: Site) -> list[Fault]:
    """Remove every fault."""
    return site.controls.faults.clear()


async def fault_choices(site: Site) -> FaultChoices:
    """The names that a fault's `api` and `error` take."""
    errors = sorted(code.name for code in ErrorCode if code)
    return FaultChoices(site.controls.faults.api_names, errors)
