"""Room that is kept back, because making room on a full disk takes a little.

Retention has to begin a new segment, and deleting a topic or starting the broker takes a commit to
the metadata. Appends never get this room.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wirebroker.host.disk import Disk

FILE_NAME = ".reserve"
RESERVE_BYTES = 512 * 1024
_PIECE_BYTES = 64 * 1024


@contextmanager
def lent(disk: Disk, directory: str) -> Iterator[None]:
    """Await nothing inside, or a producer that is retrying would take the room."""
    with suppress(OSError):
        disk.open(f"{directory}/{FILE_NAME}").truncate(0)
    try:
        yield
    finally:
        refill(disk, directory)


def refill(disk: Disk, directory: str) -> None:
    """With as much as there is room for. A disk that is broken will show that elsewhere."""
    with suppress(OSError):
        file = disk.open(f"{directory}/{FILE_NAME}", create=True)
        while file.size() < RESERVE_BYTES:
            file.append([bytes(_PIECE_BYTES)])
