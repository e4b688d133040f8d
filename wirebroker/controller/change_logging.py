"""What the controller logs of a commit: a line for each kind of change, however many it made."""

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

_NAMED_PARTITIONS = 5
_UNCLEAN = "Elected uncleanly, so committed records may be lost"


def report(before: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
    if len(before.nodes) < 2:  # A lone broker's partitions follow its own starts and stops.
        return
    news: defaultdict[str, list[PartitionState]] = defaultdict(list)
    for change in changes:
        if isinstance(change, BrokerRegistration):
            known = before.nodes.get(change.id)
            if known and known.is_fenced and not change.is_fenced:
                logger.info("Broker %d is back", change.id)
        elif isinstance(change, PartitionState):
            topic = before.topics.get(change.topic)
            if topic and change.partition < len(topic.partitions):
                for headline in _headlines(topic.partitions[change.partition], change):
                    news[headline].append(change)
    for headline, states in news.items():
        level = logging.WARNING if headline == _UNCLEAN else logging.INFO
        logger.log(level, "%s: %s", headline, _listed(states))


def _headlines(old: PartitionState, new: PartitionState) -> Iterator[str]:
    if new.leader != old.leader:
        yield "Without a leader" if new.leader == NO_LEADER else f"Broker {new.leader} now leads"
        if _is_unclean(old, new):
            yield _UNCLEAN
    if new.replicas != old.replicas:
        yield "Being reassigned" if new.is_reassigning else "Reassignment has ended"


def _is_unclean(old: PartitionState, new: PartitionState) -> bool:
    # A reassignment may end, and pass the lead on, in the change that brings its heir into the ISR.
    if new.leader == NO_LEADER or (old.leader in old.removing and old.leader not in new.replicas):
        return False
    return new.leader not in ((*old.isr, *old.elr) or old.last_known_elr)


def _listed(states: Sequence[PartitionState]) -> str:
    named = sorted(states, key=lambda state: state.topic in INTERNAL_TOPICS)[:_NAMED_PARTITIONS]
    names = ", ".join(f"{state.topic}-{state.partition}" for state in named)
    return names if len(named) == len(states) else f"{names} and {len(states) - len(named)} more"
