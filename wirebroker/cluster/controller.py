"""The one writer of the cluster's metadata: decide, commit, apply, publish."""

from collections import deque
from collections.abc import Callable, Sequence
from random import Random
from typing import NamedTuple, TypeVar

import trio

from wirebroker.cluster.draft import Draft
from wirebroker.cluster.image import Change, Image
from wirebroker.cluster.store import Store, StoreFailed
from wirebroker.host.signal import Condition, Signal
from wirebroker.host.waiting import wait
from wirebroker.protocol.errors import ApiError, ErrorCode

T = TypeVar("T")

_REMEMBERED_COMMITS = 32  # A broker that is further behind gets a snapshot.


class Update(NamedTuple):
    version: int
    is_snapshot: bool
    changes: Sequence[Change]


class Controller:
    def __init__(self, store: Store, random: Random) -> None:
        self.image = Image()
        self.changed = Signal()
        self._store = store
        self._random = random
        self._turn = trio.StrictFIFOLock()
        self._recent: deque[Sequence[Change]] = deque(maxlen=_REMEMBERED_COMMITS)
        self._failure: StoreFailed | None = None

    async def load(self) -> None:
        version, changes = await self._store.load()
        self.image = Image().after(changes, version)

    async def run(self) -> None:
        """Raises once the store has failed, since what it holds is then unknown."""
        await wait(Condition(lambda: self._failure is not None, [self.changed]))
        assert self._failure is not None
        raise self._failure

    async def decide(self, decision: Callable[[Draft], T], *, dry_run: bool = False) -> T:
        """Returns what the decision returns, once its changes are durable and published."""
        async with self._turn:
            if self._failure is not None:
                raise ApiError(ErrorCode.NOT_CONTROLLER, str(self._failure))
            draft = Draft(self.image, self._random)
            result = decision(draft)
            if draft.changes and not dry_run:
                await self._commit(draft.changes)
            return result

    async def _commit(self, changes: Sequence[Change]) -> None:
        version = self.image.version + 1
        try:
            await self._store.commit(version, changes)
        except StoreFailed as failure:
            self._failure = failure
            self.changed.fire()
            raise ApiError(ErrorCode.NOT_CONTROLLER, str(failure)) from None
        self.image = self.image.after(changes, version)
        self._recent.append(changes)
        self.changed.fire()

    def update_since(self, version: int) -> Update:
        behind = self.image.version - version
        if not 0 <= behind <= len(self._recent):
            return Update(self.image.version, True, list(self.image.snapshot()))
        missed = list(self._recent)[len(self._recent) - behind :]
        return Update(self.image.version, False, [each for commit in missed for each in commit])
