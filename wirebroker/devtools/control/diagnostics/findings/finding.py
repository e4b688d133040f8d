"""What a finding is."""

from typing import NamedTuple

from wirebroker.devtools.control.diagnostics.observations import Observations
from wirebroker.metadata.image import MetadataImage


class Finding(NamedTuple):
    code: str
    client_id: str
    message: str  # The evidence, the harm, and what fixes it.

    def __str__(self) -> str:
        return f"{self.code}: client {self.client_id!r}: {self.message}"


class Evidence(NamedTuple):
    seen: Observations
    image: MetadataImage
    now_ms: int


def offsets_text(offsets: range) -> str:
    first, last = offsets.start, offsets.stop - 1
    return f"offset {first}" if first == last else f"offsets {first} to {last}"
