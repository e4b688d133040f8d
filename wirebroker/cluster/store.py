"""Where the controller keeps the metadata."""

from collections.abc import Sequence
from typing import Protocol

from wirebroker.cluster.image import Change


class StoreFailed(Exception):
    """The store cannot be read, or it is not known whether a commit happened."""


class Store(Protocol):
    async def load(self) -> tuple[int, Sequence[Change]]:
        """The latest version, and the changes that make its image from an empty one."""

    async def commit(self, version: int, changes: Sequence[Change]) -> None:
        """Durable on return. An `ApiError` means that none of it was kept."""

    def close(self) -> None: ...
