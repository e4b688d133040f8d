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
        if traffic.may_commit_on_close:
            # aiokafka does not look for its coordinator while it stops, and retries forever.
            kind = kind._replace(faults=[f for f in kind.faults if not _hides_coordinator(f)])
        yield kind


def _hides_coordinator(fault: FaultSpec) -> bool:
    if fault.action == "rolling-restart":
        return True
    if fault.action == "move-coordinator":
        return fault.api in ("OffsetCommit", "SyncGroup")
    return fault.api == "OffsetCommit" and bool(fault.drop or fault.error)
