"""Saves high watermarks, so that a leader that restarts alone still serves what was committed."""

from collections.abc import Sequence
from contextlib import suppress

import trio

from wirebroker.log.checkpoint import needs_checkpoint
from wirebroker.log.directory import LogDirectory
from wirebroker.log.replication_checkpoint import ReplicationCheckpoint, key_of, write_watermarks
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition
from wirebroker.replica.replica_manager import ReplicaManager


class HighWatermarkCheckpointer:
    def __init__(self, replicas: ReplicaManager, keeper: LogManager) -> None:
        self._replicas = replicas
        self._keeper = keeper
        self._saved: dict[LogDirectory, ReplicationCheckpoint] = {}

    async def run(self, interval_ms: int) -> None:
        while True:
            await trio.sleep(max(interval_ms, 1) / 1000)
            for directory, replicas in self._replicated().items():
                await self._save(directory, _watermarks_of(replicas))

    async def note_clean_stop(self, epochs: Sequence[int]) -> None:
        """After the logs are closed. A directory with a log that is not synced says nothing."""
        for directory, replicas in self._replicated().items():
            watermarks = _watermarks_of(replicas)
            if not any(needs_checkpoint(replica.log) for replica in replicas):
                lasts = [replica.log.segments[-1] for replica in replicas if replica.log.segments]
                sizes = {last.path.removeprefix(f"{directory.path}/"): last.size for last in lasts}
                watermarks = watermarks._replace(intact_epochs=epochs, file_sizes=sizes)
            await self._save(directory, watermarks)

    def _replicated(self) -> dict[LogDirectory, list[Partition]]:
        """Empty on a broker that shares no partition, and so has nobody to be compared with."""
        shared = [replica for replica in self._replicas if len(replica.state.replicas) > 1]
        directories = self._replicas.directories if shared else ()
        return {each: [r for r in shared if r.log.directory is each] for each in directories}

    async def _save(self, directory: LogDirectory, watermarks: ReplicationCheckpoint) -> None:
        if watermarks != self._saved.get(directory):
            with suppress(ApiError):  # The directory has logged it.
                steps = write_watermarks(directory, watermarks)
                await self._keeper.drive(steps, directory, directory.check_online)
                self._saved[directory] = watermarks


def _watermarks_of(replicas: Sequence[Partition]) -> ReplicationCheckpoint:
    return ReplicationCheckpoint(
        {key_of(r.log): r.high_watermark for r in replicas if r.high_watermark}
    )
