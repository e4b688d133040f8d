"""What the requests to a transaction coordinator have in common."""

from collections.abc import Callable

from wirebroker.coordinator.runtime import CoordinatorRuntime
from wirebroker.coordinator.shard import CoordinatorResult, ReplyT
from wirebroker.host.waits import wait
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.txn.shard import TransactionShard

MARKER_PATIENCE_MS = 250


async def run_settled(
    runtime: CoordinatorRuntime[TransactionShard],
    transactional_id: str,
    decide: Callable[[TransactionShard], CoordinatorResult[ReplyT]],
) -> ReplyT:
    """Waits briefly for markers that are on their way, where Kafka sends a client into back-off."""
    check_transactional_id(transactional_id)
    try:
        return await runtime.run(transactional_id, decide)
    except ApiError as error:
        if error.code != ErrorCode.CONCURRENT_TRANSACTIONS:
            raise
    settled = await runtime.read(transactional_id, lambda shard: shard.settled(transactional_id))
    await wait(settled, MARKER_PATIENCE_MS)
    return await runtime.run(transactional_id, decide)


def check_transactional_id(transactional_id: str) -> None:
    if not transactional_id:
        raise ApiError(ErrorCode.INVALID_REQUEST, "A transactional id may not be empty.")


def code_of(error: ApiError, *, knows_fenced: bool) -> ErrorCode:
    """PRODUCER_FENCED came late to each API (KIP-588)."""
    if error.code == ErrorCode.PRODUCER_FENCED and not knows_fenced:
        return ErrorCode.INVALID_PRODUCER_EPOCH
    return error.code
