"""The transactions that have begun and not yet ended."""

from functools import partial

from wirebroker.client.models import Transaction
from wirebroker.client.requester import Requester, check_error_code
from wirebroker.protocol.errors import ApiError, ErrorCode
from wirebroker.protocol.messages import describe_transactions, init_producer_id, list_transactions
from wirebroker.protocol.topics import TopicPartition

_OPEN = ("Ongoing", "PrepareCommit", "PrepareAbort", "PrepareEpochFence")


async def open_transactions(requester: Requester) -> list[Transaction]:
    found = []
    for broker in (await requester.metadata()).brokers:
        listed = await requester.call(broker.node_id, list_transactions.Request(_OPEN))
        check_error_code(listed.error_code, f"list the transactions of broker {broker.node_id}")
        if ids := [each.transactional_id for each in listed.transaction_states]:
            described = await requester.call(broker.node_id, describe_transactions.Request(ids))
            for each in described.transaction_states:
                if each.error_code != ErrorCode.TRANSACTIONAL_ID_NOT_FOUND:
                    check_error_code(
                        each.error_code, f"describe transaction {each.transactional_id!r}"
                    )
                if each.transaction_state in _OPEN:
                    found.append(_transaction(each))
    return sorted(found)


async def abort(requester: Requester, transactional_id: str) -> None:
    """Abort it as a new producer with that id would, which also fences the current producer."""
    found = await requester.with_retries(partial(open_transactions, requester))
    transaction = next((each for each in found if each.id == transactional_id), None)
    if transaction is None:
        await requester.check_coordinators("transaction", transactional_id)
        message = f"There is no open transaction with the id {transactional_id!r:.200}."
        raise ApiError(ErrorCode.TRANSACTIONAL_ID_NOT_FOUND, message)
    if transaction.state == "PrepareCommit":
        message = f"Transaction {transactional_id!r} is being committed, so it cannot be aborted."
        raise ApiError(ErrorCode.INVALID_TXN_STATE, message)
    request = init_producer_id.Request(transactional_id, transaction.timeout_ms)

    async def attempt() -> None:
        coordinator = await requester.coordinator(transactional_id, "transaction")
        response = await requester.call(coordinator, request)
        check_error_code(response.error_code, f"abort transaction {transactional_id!r}")

    await requester.with_retries(attempt)


def _transaction(described: describe_transactions.TransactionState) -> Transaction:
    partitions = (
        TopicPartition(t.topic, index) for t in described.topics for index in t.partitions
    )
    return Transaction(
        described.transactional_id,
        described.producer_id,
        described.transaction_state,
        described.transaction_start_time_ms,
        described.transaction_timeout_ms,
        tuple(sorted(partitions)),
    )
