"""ListTransactions: the transactional ids that this broker coordinates (KIP-664, KIP-1152)."""

from collections.abc import Callable

from wirebroker.api.request_context import RequestContext, handles
from wirebroker.protocol.errors import ApiError
from wirebroker.protocol.messages import list_transactions as wire
from wirebroker.protocol.patterns import compile_re2
from wirebroker.security.resources import AclOperation, Resource
from wirebroker.txn.transaction import TransactionState

# A filter may name the last two, which Kafka has. No transaction here is ever in them.
_STATE_LABELS = frozenset(
    [*(state.label for state in TransactionState), "Dead", "PrepareEpochFence"]
)


@handles(wire.Request)
async def handle(context: RequestContext, request: wire.Request) -> wire.Response:
    labels, producer_ids = dict.fromkeys(request.state_filters), set(request.producer_id_filters)
    try:
        matches = _matcher(request.transactional_id_pattern)
        by_shard = await context.broker.transactions.read_all(
            lambda shard: dict(shard.transactions), context.caller.yield_if_due
        )
    except ApiError as error:
        return wire.Response(error_code=error.code)
    listed, least_ms, now_ms = [], request.duration_filter, context.broker.host.wall_ms()
    for transactions in by_shard:
        for name, each in transactions.items():
            await context.caller.yield_if_due()
            if (
                (not producer_ids or each.producer.id in producer_ids)
                and (not labels or each.state.label in labels)
                and (least_ms < 0 or now_ms - each.started_ms > least_ms)
                and matches(name)
                and context.is_authorized(AclOperation.DESCRIBE, Resource.transactional_id(name))
            ):
                listed.append(wire.TransactionState(name, each.producer.id, each.state.label))
    unknown = [label for label in labels if label not in _STATE_LABELS]
    return wire.Response(unknown_state_filters=unknown, transaction_states=listed)


def _matcher(pattern: str | None) -> Callable[[str], object]:
    return compile_re2(pattern).matches if pattern else lambda _: True
