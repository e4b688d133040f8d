"""Where the controller keeps the metadata."""

from collections.abc import Sequence
from typing import Protocol

from wirebroker.metadata.image import MetadataImage, MetadataRecord


def term_of(version: int) -> int:
    """A store that counts its controllers keeps that count in the high half of each version."""
    return version >> 32


class StoreFailed(Exception):
    """The store cannot be used, and trying again would not help. The broker stops."""


class ControllerFenced(Exception):
    """Another controller may lead, or the last commit may have been kept in whole or in part."""


class MetadataStore(Protocol):
    async def load(self) -> MetadataImage:
        """A version that a broker may already hold is never given to other content."""

    async def commit(self, image: MetadataImage, changes: Sequence[MetadataRecord]) -> None:
        """`image` is what the changes lead to. Durable on return; after `ApiError` none is kept.

        A long list may be kept only up to some point, so decisions put them in a safe order.
        """
