"""Reserved disk space, because freeing space on a full disk needs a little space.

Retention has to roll a new segment, and deleting a topic or starting the broker needs a metadata
commit. Appends never use the reserve.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wirebroker.host.disk import Disk

FILE_NAME = ".reserve"
RESERVE_BYTES = 768 * 1024
_SPARE_BYTES = 128 * 1024  # What configs may keep. The rest is needed to start and to delete.
_PIECE_BYTES = 64 * 1024


@contextmanager
def released(disk: Disk, directory: str) -> Iterator[None]:
    """Free the reserve for the block. Do not await in it, or a producer could take the space."""
    with suppress(OSError):
        disk.open(f"{directory}/{FILE_NAME}").truncate(0)
    try:
        yield
    finally:
        refill(disk, directory)


def can_spare(disk: Disk, directory: str, size_bytes: int) -> bool:
    """Whether data of this size may stay in the reserved space for good."""
    with suppress(OSError):
        return disk.size(f"{directory}/{FILE_NAME}") - size_bytes >= RESERVE_BYTES - _SPARE_BYTES
    return False


def refill(disk: Disk, directory: str) -> None:
    """Refill the reserve as far as space allows. A failed disk is detected elsewhere."""
    with suppress(OSError):
        file = disk.open(f"{directory}/{FILE_NAME}", create=True)
        while file.size() < RESERVE_BYTES:
            file.append([bytes(_PIECE_BYTES)])
