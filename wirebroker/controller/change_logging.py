"""The state change log: one line per kind of change in a commit, however many it contains."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence

from wirebroker.metadata.image import (
    NO_LEADER,
    BrokerRegistration,
    MetadataImage,
    MetadataRecord,
    PartitionState,
)
from wirebroker.protocol.topics import INTERNAL_TOPICS

logger = logging.getLogger("wirebroker.controller")

_MAX_LISTED_PARTITIONS = 5
_UNCLEAN = "Unclean leader election, so committed records may be lost"


def log_changes(before: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
    if len(before.nodes) < 2:  # A single broker's partitions change only as it starts and stops.
        return
    by_summary: defaultdict[str, list[PartitionState]] = defaultdict(list)
    for change in changes:
        if isinstance(change, BrokerRegistration):
            known = before.nodes.get(change.id)
            if known and known.is_fenced and not change.is_fenced:
                logger.info("Broker %d has rejoined, and is unfenced", change.id)
        elif isinstance(change, PartitionState):
            topic = before.topics.get(change.topic)
            if topic and change.partition < len(topic.partitions):
                for summary in _summaries(topic.partitions[change.partition], change):
                    by_summary[summary].append(change)
    for summary, states in by_summary.items():
        level = logging.WARNING if summary == _UNCLEAN else logging.INFO
        logger.log(level, "%s: %s", summary, _format_partitions(states))


def _summaries(old: PartitionState, new: PartitionState) -> Iterator[str]:
    if new.leader != old.leader:
        yield "Without a leader" if new.leader == NO_LEADER else f"Broker {new.leader} now leads"
        if _is_unclean(old, new):
            yield _UNCLEAN
    if new.replicas != old.replicas:
        yield "Being reassigned" if new.is_reassigning else "Reassignment has ended"


def _is_unclean(old: PartitionState, new: PartitionState) -> bool:
    # One change can add the new leader to the ISR, complete a reassignment and move the leadership.
    if new.leader == NO_LEADER or (old.leader in old.removing and old.leader not in new.replicas):
        return False
    return new.leader not in ((*old.isr, *old.elr) or old.last_known_elr)


def _format_partitions(states: Sequence[PartitionState]) -> str:
    named = sorted(states, key=lambda state: state.topic in INTERNAL_TOPICS)[
        :_MAX_LISTED_PARTITIONS
    ]
    names = ", ".join(f"{state.topic}-{state.partition}" for state in named)
    return names if len(named) == len(states) else f"{names} and {len(states) - len(named)} more"
