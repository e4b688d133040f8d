"""What a broker notes in each log directory about the replicated partitions there.

It is safe when stale or missing: a high watermark is learned again from the other replicas, and
without the word that it stopped cleanly, a broker is taken to have lost its unsynced tail.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wirebroker.log import steps
from wirebroker.log.checkpoint import seal, unseal
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps

FILE_NAME = "replication-checkpoint"


class ReplicationCheckpoint(NamedTuple):
    offsets: Mapping[str, int] = {}  # By `key_of` each log.
    # These two are written by a clean stop alone.
    intact_epochs: Sequence[int] = ()
    file_sizes: Mapping[str, int] = {}  # Each log's last segment, by its path in the directory.


def key_of(log: Log) -> str:
    return f"{log.topic_id.hex()}-{log.partition.partition}"


def write_watermarks(directory: LogDirectory, watermarks: ReplicationCheckpoint) -> Steps[None]:
    yield from steps.replace_file(directory.disk, f"{directory.path}/{FILE_NAME}", seal(watermarks))


def read_watermarks(directory: LogDirectory) -> ReplicationCheckpoint:
    """A log that has been removed or cut since a clean stop voids the word of that stop."""
    try:
        content = unseal(steps.read_file(directory.disk, f"{directory.path}/{FILE_NAME}"))
    except OSError:
        content = None
    saved = ReplicationCheckpoint(*json.loads(content)) if content else ReplicationCheckpoint()
    try:
        size_of = directory.disk.size
        if all(size_of(f"{directory.path}/{n}") == size for n, size in saved.file_sizes.items()):
            return saved
    except OSError:
        pass
    return ReplicationCheckpoint(saved.offsets)
