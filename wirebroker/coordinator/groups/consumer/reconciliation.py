"""One member's next step towards its target, such that no partition ever has two holders.

First it gives up what is no longer meant for it. Once it has confirmed that, it enters the
target's epoch, and takes each new partition as soon as nobody else holds it.
"""

from collections.abc import Callable, Container, Set

from wirebroker.coordinator.groups.consumer.members import Holdings, Phase, Progress
from wirebroker.protocol.topics import Place

Owned = Set[Place] | None  # What a member says it is using. None: the same as it last said.


def advance(
    progress: Progress,
    target_epoch: int,
    target: Set[Place],
    held: Container[Place],
    owned: Owned,
) -> Progress:
    """For a member that has nothing left to revoke. `held` is what any member holds."""
    kept, surplus = _split(progress.assigned, target.__contains__)
    if may_own(owned, surplus):
        return Progress(progress.epoch, progress.epoch, Phase.REVOKING, kept, surplus)
    missing = [each for each in target if each not in kept]
    free = [each for each in missing if each not in held or each in progress.revoking]
    phase = Phase.STABLE if len(free) == len(missing) else Phase.WAITING
    return Progress(target_epoch, progress.epoch, phase, kept | dict.fromkeys(free, target_epoch))


def narrow(progress: Progress, is_wanted: Callable[[Place], bool], owned: Owned) -> Progress:
    """A member loses the topics that it has dropped at once, without waiting for a new target."""
    kept, dropped = _split(progress.assigned, is_wanted)
    if not dropped:
        return progress
    revoking = {**progress.revoking, **dropped}
    if may_own(owned, revoking):
        return Progress(progress.epoch, progress.epoch, Phase.REVOKING, kept, revoking)
    return progress._replace(previous_epoch=progress.epoch, assigned=kept)


def may_own(owned: Owned, partitions: Holdings) -> bool:
    return bool(partitions) and (owned is None or not owned.isdisjoint(partitions))


def _split(
    holdings: Holdings, stays: Callable[[Place], bool]
) -> tuple[dict[Place, int], dict[Place, int]]:
    kept = {each: epoch for each, epoch in holdings.items() if stays(each)}
    return kept, {each: epoch for each, epoch in holdings.items() if each not in kept}
