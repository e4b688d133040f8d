"""InitProducerId: a new id for an idempotent producer; a higher epoch for a transactional one."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.config.views import TransactionSettings
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import init_producer_id as wire
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import CLUSTER, AclOperation, Resource, ResourceType
from wirebroker.txn.requests import check_transactional_id, error_code_for, run_after_markers
from wirebroker.txn.transaction import NO_PRODUCER_ID_AND_EPOCH

_FIRST_WITH_FENCED = 4


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    claimed = ProducerIdAndEpoch(request.producer_id, request.producer_epoch)
    try:
        _authorize(context, request.transactional_id)
        if (claimed.id == NO_PRODUCER_ID_AND_EPOCH.id) != (
            claimed.epoch == NO_PRODUCER_ID_AND_EPOCH.epoch
        ):
            message = "Give both a producer id and its epoch, or neither."
            raise ApiError(ErrorCode.INVALID_REQUEST, message)
        if request.transactional_id is None:
            await context.broker.producer_ids.ensure_block()
            producer = ProducerIdAndEpoch(context.broker.producer_ids.next_id(), 0)
        else:
            name, timeout_ms = request.transactional_id, request.transaction_timeout_ms
            producer = await _init_transactional(context, name, claimed, timeout_ms)
    except ApiError as error:
        code = error_code_for(error, supports_fenced=context.version >= _FIRST_WITH_FENCED)
        return wire.Response(0, code, *NO_PRODUCER_ID_AND_EPOCH)
    return wire.Response(0, ErrorCode.NONE, *producer)


def _authorize(context: RequestContext, transactional_id: str | None) -> None:
    if transactional_id is not None:
        context.authorize(AclOperation.WRITE, Resource.transactional_id(transactional_id))
    # Write on any topic also permits idempotent writes (KIP-679).
    elif not context.is_authorized_for_any(AclOperation.WRITE, ResourceType.TOPIC):
        context.authorize(AclOperation.IDEMPOTENT_WRITE, CLUSTER)


async def _init_transactional(
    context: RequestContext, name: str, claimed: ProducerIdAndEpoch, timeout_ms: int
) -> ProducerIdAndEpoch:
    check_transactional_id(name)
    longest_ms = context.broker.settings.view(TransactionSettings).transaction_max_timeout_ms
    if not 0 < timeout_ms <= longest_ms:
        message = f"The timeout must be from 1 to transaction.max.timeout.ms ({longest_ms})."
        raise ApiError(ErrorCode.INVALID_TRANSACTION_TIMEOUT, message)

    async def attempt() -> ProducerIdAndEpoch | None:
        await context.broker.producer_ids.ensure_block()
        return await run_after_markers(
            context.broker.transactions,
            name,
            lambda shard: shard.init_producer(name, claimed, timeout_ms),
        )

    # The first attempt returns None if it had to abort an open transaction.
    producer = await attempt() or await attempt()
    if producer is None:
        raise ApiError(ErrorCode.CONCURRENT_TRANSACTIONS, "Another producer is using this id.")
    return producer
