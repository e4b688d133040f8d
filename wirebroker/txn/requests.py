"""Code shared by the handlers of transaction coordinator requests."""

from collections.abc import Callable

from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.coordinator.shard import CoordinatorResult, ReplyT
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.txn.shard import TransactionShard

MARKER_WAIT_MS = 250


async def run_after_markers(
    runtime: CoordinatorRuntime[TransactionShard],
    transactional_id: str,
    operation: Callable[[TransactionShard], CoordinatorResult[ReplyT]],
) -> ReplyT:
    """Run an operation, waiting briefly for pending markers. Kafka makes the client back off."""
    check_transactional_id(transactional_id)
    try:
        return await runtime.run(transactional_id, operation)
    except ApiError as error:
        if error.code != ErrorCode.CONCURRENT_TRANSACTIONS:
            raise
    written = await runtime.read(
        transactional_id, lambda shard: shard.markers_written(transactional_id)
    )
    await wait(written, MARKER_WAIT_MS)
    return await runtime.run(transactional_id, operation)


def check_transactional_id(transactional_id: str) -> None:
    if not transactional_id:
        raise ApiError(ErrorCode.INVALID_REQUEST, "A transactional id may not be empty.")


def error_code_for(error: ApiError, *, supports_fenced: bool) -> ErrorCode:
    """Older API versions get INVALID_PRODUCER_EPOCH instead of PRODUCER_FENCED (KIP-588)."""
    if error.code == ErrorCode.PRODUCER_FENCED and not supports_fenced:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return error.code
