"""A log directory's checkpoint of high watermarks, and its record of a clean shutdown.

It is safe if stale or missing: high watermarks are recomputed from the other replicas, and without
the clean shutdown record a broker is assumed to have lost its unflushed records.
"""

import json
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from wirebroker.log import steps
from wirebroker.log.checkpoint import decode_with_crc, encode_with_crc
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.steps import Steps

FILE_NAME = "replication-checkpoint"


class ReplicationCheckpoint(NamedTuple):
    offsets: Mapping[str, int] = {}  # High watermarks, by `checkpoint_key`.
    # Written only at a clean shutdown: the broker's epochs, and its active segments' sizes.
    intact_epochs: Sequence[int] = ()
    file_sizes: Mapping[str, int] = {}  # By path relative to the log directory.


def checkpoint_key(log: Log) -> str:
    return f"{log.topic_id.hex()}-{log.partition.partition}"


def write_replication_checkpoint(
    directory: LogDirectory, checkpoint: ReplicationCheckpoint
) -> Steps[None]:
    yield from steps.replace_file(
        directory.disk, f"{directory.path}/{FILE_NAME}", encode_with_crc(checkpoint)
    )


def read_replication_checkpoint(directory: LogDirectory) -> ReplicationCheckpoint:
    """Read the checkpoint. The shutdown counts as unclean if a log was since removed or resized."""
    try:
        content = decode_with_crc(steps.read_file(directory.disk, f"{directory.path}/{FILE_NAME}"))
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
