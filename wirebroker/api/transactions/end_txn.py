"""EndTxn: responds once the decision is committed to the log. The transaction markers follow."""

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import end_txn as wire
from wirebroker.records.record import ProducerIdAndEpoch
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.txn.requests import code_of, run_settled
from wirebroker.txn.transaction import LAST_EPOCH

_FIRST_WITH_FENCED, _FIRST_THAT_BUMPS = 2, 5


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    name, producer = (
        request.transactional_id,
        ProducerIdAndEpoch(request.producer_id, request.producer_epoch),
    )
    bumps = context.version >= _FIRST_THAT_BUMPS
    try:
        context.require(AclOperation.WRITE, Resource.transaction(name))
        if bumps and producer.epoch == LAST_EPOCH:
            await context.broker.producer_ids.fill()
        successor = await run_settled(
            context.broker.transactions,
            name,
            lambda shard: shard.end(name, producer, committed=request.committed, bumps_epoch=bumps),
        )
    except ApiError as error:
        return wire.Response(0, code_of(error, supports_fenced=context.version >= _FIRST_WITH_FENCED))
    return wire.Response(0, ErrorCode.NONE, *successor) if bumps else wire.Response()
