"""Keeps the catalogue clear of bugs in client libraries, which no application can work around."""

from collections.abc import Iterator

from wirebroker.devtools.control.chaos.catalogue import KINDS, Kind
from wirebroker.devtools.control.chaos.traffic import Traffic
from wirebroker.devtools.control.fault_spec import FaultSpec


def kinds_for(traffic: Traffic) -> Iterator[Kind]:
    commits_in_transactions = any(each.api == "TxnOffsetCommit" for each in traffic.streams)
    for kind in KINDS:
        if commits_in_transactions and any(each.drop for each in kind.faults):
            # When librdkafka loses its only broker it bootstraps again, but keeps the old broker
            # as the group's coordinator, and send_offsets_to_transaction never returns.
            kind = kind._replace(needs_brokers=True)
        if commits_in_transactions:
            # It does the same with a broker that a restart has taken out of the metadata.
            kind = kind._replace(faults=[f for f in kind.faults if f.action != "rolling-restart"])
        if traffic.has_aiokafka_consumer:
            kind = kind._replace(faults=[f for f in kind.faults if not _breaks_stop(f)])
        yield kind


def can_mix(traffic: Traffic, kind: Kind, other: Kind) -> bool:
    """After a rebalance, aiokafka asks a partition's old leader for its offsets for minutes."""
    return not (traffic.has_aiokafka_consumer and kind.name == "leader move" and other.needs_group)


def _breaks_stop(fault: FaultSpec) -> bool:
    """aiokafka's stop() retries its last commit forever without looking for the coordinator, and
    raises CancelledError if a fetch's connection has just closed."""
    if fault.action == "rolling-restart":
        return True
    if fault.action == "move-coordinator":
        return fault.api in ("OffsetCommit", "SyncGroup")
    return fault.api == "OffsetCommit" and bool(fault.drop or fault.error)
