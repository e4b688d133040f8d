"""Room that is kept back, because making room on a full disk takes a little.

Retention has to begin a new segment, and deleting a topic or starting the broker takes a commit to
the metadata. Appends never get this room.
"""

from contextlib import suppress

from wirebroker.host.disk import Disk

FILE_NAME = ".reserve"
RESERVE_BYTES = 512 * 1024
_PIECE_BYTES = 64 * 1024


def release(disk: Disk, directory: str) -> None:
    """Call it just before the write that needs it."""
    with suppress(OSError):
        disk.open(f"{directory}/{FILE_NAME}").truncate(0)


def refill(disk: Disk, directory: str) -> None:
    """With as much as there is room for. A disk that is broken will show that elsewhere."""
    with suppress(OSError):
        file = disk.open(f"{directory}/{FILE_NAME}", create=True)
        while file.size() < RESERVE_BYTES:
            file.append([bytes(_PIECE_BYTES)])
