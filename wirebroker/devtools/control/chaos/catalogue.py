"""What a healthy production cluster may do to a client, by kind, and the requests that it fits.

Nothing here touches a request by which a member leaves, or an admin call: clients do not retry
those, so a correct application would fail.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from wirebroker.devtools.control.fault_spec import Action, FaultSpec

_TRANSACTION_STEPS = ("EndTxn", "TxnOffsetCommit", "AddPartitionsToTxn", "AddOffsetsToTxn")
_COMMITS = ("OffsetCommit", "TxnOffsetCommit", "ShareAcknowledge")
_SLOW_MS = 700


class Kind(NamedTuple):
    name: str
    faults: Sequence[FaultSpec]  # The likeliest to find a bug first.
    at_once: int  # The most in one schedule, so that a test's own timeouts still hold.
    needs_brokers: bool = False
    needs_group: bool = False


def _errors(errors: Mapping[str, Sequence[str]], *, applied: bool = False) -> list[FaultSpec]:
    return [
        FaultSpec(api, error=error, applied=applied, times=1)
        for api, codes in errors.items()
        for error in codes
    ]


def _actions(action: Action, *apis: str) -> list[FaultSpec]:
    """A "+" marks one that comes between a request and its reply."""
    return [
        FaultSpec(api.rstrip("+"), action=action, applied=api.endswith("+"), times=1)
        for api in apis
    ]


_MOVED = ("NOT_COORDINATOR", "COORDINATOR_LOAD_IN_PROGRESS")
KINDS = (
    Kind(
        "lost reply",
        [
            FaultSpec(api, drop="response", times=1)
            for api in ("Produce", "OffsetCommit", *_TRANSACTION_STEPS, "Fetch", "InitProducerId")
        ],
        at_once=4,
    ),
    Kind(
        "retriable error",
        _errors(
            {
                "Produce": ("NOT_LEADER_OR_FOLLOWER", "NOT_ENOUGH_REPLICAS"),
                "OffsetCommit": _MOVED,
                "EndTxn": _MOVED,
                "TxnOffsetCommit": _MOVED,
                "AddPartitionsToTxn": ("CONCURRENT_TRANSACTIONS",),
                "AddOffsetsToTxn": ("CONCURRENT_TRANSACTIONS",),
                "Fetch": ("NOT_LEADER_OR_FOLLOWER",),
                "InitProducerId": ("COORDINATOR_LOAD_IN_PROGRESS",),
                "JoinGroup": ("NOT_COORDINATOR",),
                "OffsetFetch": ("COORDINATOR_LOAD_IN_PROGRESS",),
            }
        ),
        at_once=4,
    ),
    Kind(
        "evicted member",
        _actions("evict-member", *_COMMITS, "Fetch+", "OffsetCommit+", "Produce", "EndTxn"),
        at_once=1,
        needs_group=True,
    ),
    Kind(
        "error after the append",
        _errors(
            {
                "Produce": ("REQUEST_TIMED_OUT", "NOT_ENOUGH_REPLICAS_AFTER_APPEND"),
                "OffsetCommit": ("COORDINATOR_NOT_AVAILABLE",),
                "EndTxn": ("COORDINATOR_NOT_AVAILABLE",),
                "TxnOffsetCommit": ("COORDINATOR_NOT_AVAILABLE",),
            },
            applied=True,
        ),
        at_once=3,
    ),
    Kind(
        "rebalance",
        _actions("rebalance", "OffsetCommit+", "Fetch+", *_COMMITS, "Produce"),
        at_once=2,
        needs_group=True,
    ),
    Kind(
        "slow reply",
        [
            FaultSpec(api, delay_ms=_SLOW_MS, applied=True, times=1)
            for api in ("Produce", "OffsetCommit", "Fetch", "EndTxn", "JoinGroup")
        ],
        at_once=2,
    ),
    Kind("short fetch", [FaultSpec("Fetch", max_bytes=1, times=20)], at_once=1),
    Kind("leader move", _actions("move-leader", "Produce", "Fetch"), 2, needs_brokers=True),
    Kind(
        "coordinator move",
        _actions("move-coordinator", "OffsetCommit", *_TRANSACTION_STEPS, "SyncGroup"),
        at_once=1,
        needs_brokers=True,
    ),
    Kind(
        "rolling restart",
        _actions("rolling-restart", "Produce", "OffsetCommit", "EndTxn", "Fetch"),
        at_once=1,
        needs_brokers=True,
    ),
)


def persisting(fault: FaultSpec) -> FaultSpec:
    """A leader election takes longer than one retry."""
    return replace(fault, times=3) if fault.error and not fault.applied else fault
