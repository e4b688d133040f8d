"""Operations that make clients' requests fail on purpose."""

from typing import NamedTuple

from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.devtools.control.fault_warnings import FaultChecker
from wirebroker.devtools.control.faults import Fault
from wirebroker.devtools.control.operation import OperationContext, operation, with_fields_of
from wirebroker.protocol.errors import ErrorCode


class FaultChoices(NamedTuple):
    apis: list[str]
    errors: list[str]


@operation("GET", "/api/faults")
async def list_faults(context: OperationContext) -> list[Fault]:
    """Every fault, with its count of hits."""
    return _with_warnings(context, context.controls.faults.all())


@operation("POST", "/api/faults")
@with_fields_of(FaultSpec)
async def add_fault(context: OperationContext, spec: FaultSpec) -> Fault:
    """Make requests of an API, or of all with "*", fail, wait or be dropped.

    With a dropped response the request is applied, and its reply is lost. Without `times`, the
    fault stays until it is removed. `topic`, `partition`, `group`, `client_id` and `broker` narrow
    it. Until its first hit, `warnings` says which of those name something that does not exist.

    It lets the first `after` matches through, and then hits a share `rate` of them, picked by
    `seed`. With `applied`, the request takes effect before its error, delay or `action`.
    `max_bytes` shortens the reply to a Fetch.

    The api "SchemaRegistry" takes an HTTP `status` in place of an `error`, and is narrowed by
    `method` and by `path`, in which * is any text.
    """
    return _with_warnings(context, [context.controls.faults.add(spec)])[0]


@operation("DELETE", "/api/faults")
async def clear_faults(context: OperationContext) -> list[Fault]:
    """Remove every fault but those of chaos, which go when it stops."""
    return context.controls.faults.clear()


@operation("GET", "/api/faults/{id}")
async def get_fault(context: OperationContext, id: int) -> Fault:
    """One fault, with its count of hits."""
    return _with_warnings(context, [context.controls.faults.get(id)])[0]


@operation("DELETE", "/api/faults/{id}")
async def remove_fault(context: OperationContext, id: int) -> Fault:
    """Remove a fault."""
    return context.controls.faults.remove(id)


@operation("GET", "/api/fault-choices")
async def fault_choices(context: OperationContext) -> FaultChoices:
    """The names that a fault's `api` and `error` take."""
    errors = sorted(code.name for code in ErrorCode if code)
    return FaultChoices(context.controls.faults.checks.api_names, errors)


def _with_warnings(context: OperationContext, faults: list[Fault]) -> list[Fault]:
    if all(each.hits for each in faults):
        return faults
    image = context.brokers.image if context.brokers.running else None
    return list(map(FaultChecker(image, context.controls.request_log).with_warnings, faults))
