"""Operations that say why something happened, and what will hurt in production."""

from wirebroker.devtools.control.diagnostics.findings import find_all
from wirebroker.devtools.control.diagnostics.findings.finding import Evidence, Finding
from wirebroker.devtools.control.diagnostics.group_history import GroupEvent
from wirebroker.devtools.control.diagnostics.observations import Observations
from wirebroker.devtools.control.diagnostics.transaction_history import TransactionEvent
from wirebroker.devtools.control.operation import OperationContext, operation
from wirebroker.metadata.image import MetadataImage
from wirebroker.protocol.errors import ApiError, ErrorCode


@operation("GET", "/api/findings")
async def findings(context: OperationContext) -> list[Finding]:
    """What clients' traffic shows that will hurt in production, the worst first."""
    image = context.brokers.image if context.brokers.running else MetadataImage()
    return find_all(Evidence(_seen(context), image, context.client.wall_ms()))


@operation("GET", "/api/groups/history")
async def group_history(context: OperationContext, group: str | None = None) -> list[GroupEvent]:
    """The causes of a group's recent rebalances, or of every group's, oldest first."""
    return _seen(context).groups.events(group)


@operation("GET", "/api/transactions/history")
async def transaction_history(
    context: OperationContext, transactional_id: str | None = None
) -> list[TransactionEvent]:
    """How the last thousand transactions ended, oldest first."""
    events = _seen(context).transactions.events
    return [each for each in events if transactional_id in (None, each.transactional_id)]


def _seen(context: OperationContext) -> Observations:
    if context.controls.recorder is None:
        message = "History and findings are off: leave out --no-diagnostics or diagnostics=False."
        raise ApiError(ErrorCode.INVALID_REQUEST, message)
    return context.controls.recorder.seen
