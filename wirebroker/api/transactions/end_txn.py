"""EndTxn: responds once the decision is committed to the log. The transaction markers follow."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import end_txn as wire
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.txn.requests import error_code_for, run_after_markers
from wirebroker.txn.transaction import MAX_PRODUCER_EPOCH

_FIRST_WITH_FENCED, _FIRST_THAT_BUMPS = 2, 5


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    name, producer = (
        request.transactional_id,
        ProducerIdAndEpoch(request.producer_id, request.producer_epoch),
    )
    bumps = context.version >= _FIRST_THAT_BUMPS
    try:
        context.authorize(AclOperation.WRITE, Resource.transactional_id(name))
        if bumps and producer.epoch == MAX_PRODUCER_EPOCH:
            await context.broker.producer_ids.ensure_block()
        successor = await run_after_markers(
            context.broker.transactions,
            name,
            lambda shard: shard.end(name, producer, committed=request.committed, bumps_epoch=bumps),
        )
    except ApiError as error:
        return wire.Response(
            0, error_code_for(error, supports_fenced=context.version >= _FIRST_WITH_FENCED)
        )
    return wire.Response(0, ErrorCode.NONE, *successor) if bumps else wire.Response()
