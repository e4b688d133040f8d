"""Checkpoints high watermarks, so that a leader that restarts alone still serves committed data."""

from collections.abc import Sequence

import trio

from wirebroker.log.checkpoint import needs_checkpoint
from wirebroker.log.directory import LogDirectory
from wirebroker.log.log import Log
from wirebroker.log.replication_checkpoint import (
    ReplicationCheckpoint,
    checkpoint_key,
    write_replication_checkpoint,
)
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.log_manager import LogManager
from wirebroker.replica.partition import Partition, PartitionContext
from wirebroker.replica.replica_manager import ReplicaManager


class HighWatermarkCheckpointer:
    def __init__(
        self, context: PartitionContext, replicas: ReplicaManager, log_manager: LogManager
    ) -> None:
        self._context = context
        self._replicas = replicas
        self._log_manager = log_manager
        self._saved: dict[LogDirectory, ReplicationCheckpoint] = {}
        # Kept up to date, so that an idle partition is not visited. Empty if none is replicated.
        self._offsets: dict[LogDirectory, dict[str, int]] = {}
        self._must_save = False

    async def run(self, interval_ms: int) -> None:
        while True:
            await trio.sleep(max(interval_ms, 1) / 1000)
            changed, self._context.unsaved = self._context.unsaved, {}
            self._must_save |= bool(changed)
            while changed:
                self._update_offset(changed.popitem()[0].log)
            if self._must_save:
                self._must_save = False
                for directory, offsets in self._offsets.items():
                    await self._save(directory, ReplicationCheckpoint(dict(offsets)))

    def _update_offset(self, log: Log) -> None:
        """The log may since have been deleted, moved to another directory or replaced."""
        self._offsets.get(log.directory, {}).pop(checkpoint_key(log), None)
        replica = self._replicas.get(*log.partition)
        if replica and len(replica.state.replicas) > 1:
            self._offsets = self._offsets or {each: {} for each in self._replicas.directories}
            self._offsets[replica.log.directory] |= _checkpoint_of([replica]).offsets

    async def record_clean_shutdown(self, epochs: Sequence[int]) -> None:
        """Record a clean shutdown in each fully flushed directory. Call it after closing logs."""
        for directory, replicas in self._replicated().items():
            checkpoint = _checkpoint_of(replicas)
            if not any(needs_checkpoint(replica.log) for replica in replicas):
                active_segments = [
                    replica.log.segments[-1] for replica in replicas if replica.log.segments
                ]
                sizes = {
                    segment.path.removeprefix(f"{directory.path}/"): segment.size
                    for segment in active_segments
                }
                checkpoint = checkpoint._replace(intact_epochs=epochs, file_sizes=sizes)
            await self._save(directory, checkpoint)

    def _replicated(self) -> dict[LogDirectory, list[Partition]]:
        """Replicated partitions by directory. Empty if all have a replication factor of 1."""
        replicated = [replica for replica in self._replicas if len(replica.state.replicas) > 1]
        directories = self._replicas.directories if replicated else ()
        return {each: [r for r in replicated if r.log.directory is each] for each in directories}

    async def _save(self, directory: LogDirectory, checkpoint: ReplicationCheckpoint) -> None:
        if checkpoint != self._saved.get(directory):
            try:
                steps = write_replication_checkpoint(directory, checkpoint)
                await self._log_manager.run_steps(steps, directory, directory.check_online)
                self._saved[directory] = checkpoint
            except ApiError:  # `LogDirectory` has logged it. The next interval retries.
                self._must_save = True


def _checkpoint_of(replicas: Sequence[Partition]) -> ReplicationCheckpoint:
    return ReplicationCheckpoint(
        {checkpoint_key(r.log): r.high_watermark for r in replicas if r.high_watermark}
    )
