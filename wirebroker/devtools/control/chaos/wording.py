"""Says what a fault does, and which mistake it usually reveals."""

from collections.abc import Set

from wirebroker.devtools.control.fault_spec import FaultSpec

_ACTIONS = {
    "move-leader": "its partition's leader moved",
    "move-coordinator": "its coordinator moved",
    "rolling-restart": "the brokers restarted in turn",
    "rebalance": "the group rebalanced",
    "evict-member": "a member was evicted from its group",
}
_UNANSWERED = (
    "A write with no good reply may or may not be stored: a retry can duplicate or reorder it, "
    "and without one it can be lost. Set acks=all and enable.idempotence=true, and leave retries "
    "to the client."
)
_REFUSED = (
    "A retriable error was not retried, or a later batch overtook the retry. Check each delivery "
    "result, allow retries, and set enable.idempotence=true."
)
_REDELIVERY = (
    "After a rebalance, a partition is read again from its last commit. Commit after processing "
    "(within the transaction, if there is one), expect a commit to fail, make side effects "
    "idempotent, drop a partition's state when it is revoked or lost, and load it afresh when it "
    "is assigned."
)
_COMMIT_OUTSIDE = (
    "Offsets are committed outside the transaction, so its output can be committed while they are "
    "not, and is then written again. Use send_offsets_to_transaction."
)
_COMMIT = (
    "A commit can fail although it was stored, or fail and succeed on a retry. Retry it or let the "
    "next one cover it, and commit only what has been processed."
)
_TRANSACTION = (
    "A step of a transaction can fail and need a retry or an abort. After an abort, seek back to "
    "the committed offsets; readers need isolation.level=read_committed."
)
_FETCH = (
    "A poll can return few records or none while more are to come. Poll until the end offset, and "
    "go on after a retriable error."
)
_SLOW_WRITE = (
    "The code stopped waiting for a write, which went on and was stored. Sending it again stores "
    "it twice, even with idempotence. Wait for each delivery result, and leave retries to the "
    "client."
)
_SLOW = (
    "A timeout is shorter than a busy broker's reply, or the code goes on without waiting for it."
)


def describe(fault: FaultSpec, number: int | None = None) -> str:
    """`number` is the request's place among those of its API, from 1."""
    request = f"{fault.api} request {number}" if number else f"a {fault.api} request"
    if fault.action:
        return f"Just {'after' if fault.applied else 'before'} {request}, {_ACTIONS[fault.action]}"
    request = request[0].upper() + request[1:]
    if fault.drop:
        return f"{request} was applied, and its reply was lost"
    if fault.error:
        more = (fault.times or 1) - 1 if number else 0
        again = f", as did the next {more}" if more else ""
        return f"{request} {'was applied, and then ' * fault.applied}got {fault.error}{again}"
    if fault.max_bytes:
        return f"{request}{' and later ones' * (fault.times != 1)} returned only one batch"
    return f"{request} was answered {fault.delay_ms} ms late"


def usual_cause(fault: FaultSpec, apis: Set[str]) -> str:
    """`apis` are those that the calm run used."""
    if fault.action in ("rebalance", "evict-member"):
        commits_apart = {"EndTxn", "OffsetCommit"} <= apis and "TxnOffsetCommit" not in apis
        return _COMMIT_OUTSIDE if commits_apart else _REDELIVERY
    if fault.delay_ms:
        return _SLOW_WRITE if fault.api == "Produce" else _SLOW
    if fault.api == "Produce":
        return _UNANSWERED if fault.drop or fault.applied else _REFUSED
    if "Txn" in fault.api or fault.api == "InitProducerId":
        return _TRANSACTION
    return _COMMIT if fault.api == "OffsetCommit" else _FETCH


def as_call(fault: FaultSpec) -> str:
    arguments = ", ".join(f"{name}={value!r}" for name, value in fault.arguments.items())
    return f"kafka.faults.add({arguments})".replace("'", '"')
