"""Monitors log directories, and reports offline and cordoned ones to the controller.

It stops the broker if all log directories, or the metadata directory, have failed.
"""

import logging
from collections.abc import Sequence

from wirebroker.controller.backends.embedded import sqlite_store
from wirebroker.controller.controller_channel import ControllerChannel
from wirebroker.host.disk import Disk
from wirebroker.host.signal import Condition
from wirebroker.host.waits import wait
from wirebroker.log import reserve
from wirebroker.log.directory import LogDirectory
from wirebroker.protocol.errors import ApiError
from wirebroker.replica.directory_policy import DirectoryPolicy
from wirebroker.server.failure import BrokerFailure
from wirebroker.server.storage import check_directories_usable

logger = logging.getLogger("wirebroker.server")

_PROBE_INTERVAL_MS = 1000


class LogDirMonitor:
    def __init__(
        self,
        disk: Disk,
        directories: Sequence[LogDirectory],
        metadata_path: str | None,
        channel: ControllerChannel,
        policy: DirectoryPolicy,
    ) -> None:
        self._disk = disk
        self._directories = directories
        self._metadata_path = metadata_path
        self._channel = channel
        self._policy = policy
        self._last_report_failed = False

    async def run(self) -> None:
        signals = [
            self._channel.metadata.changed,
            *(directory.failed for directory in self._directories),
        ]
        while True:
            changed = Condition(
                lambda: not self._last_report_failed and self._has_unreported_changes(), signals
            )
            await wait(changed, _PROBE_INTERVAL_MS)
            await self.check_directories()

    async def check_directories(self) -> None:
        # Writes to an open file still succeed after its directory is removed, so probe for that.
        for directory in self._directories:
            directory.probe()
        check_directories_usable(self._directories, self._metadata_path)
        if self._metadata_path:
            self._probe_metadata()
        online = (directory.path for directory in self._directories if not directory.failure)
        for path in dict.fromkeys(filter(None, [self._metadata_path, *online])):
            reserve.refill(self._disk, path)
        if self._has_unreported_changes():
            await self._report()

    def _probe_metadata(self) -> None:
        path = f"{self._metadata_path}/{sqlite_store.FILE_NAME}"
        try:
            self._disk.size(path)
        except OSError as error:
            message = f"the metadata is gone ({path}: {error.strerror}); restore it and start again"
            raise BrokerFailure(message) from None

    def _cordoned(self) -> list[str]:
        online = (directory for directory in self._directories if not directory.failure)
        return [directory.id for directory in online if self._policy.is_cordoned(directory)]

    def _has_unreported_changes(self) -> bool:
        node = self._channel.metadata.image.nodes[self._channel.metadata.node_id]
        return list(node.cordoned) != self._cordoned() or any(
            directory.failure and directory.id in node.directories
            for directory in self._directories
        )

    async def _report(self) -> None:
        offline = [directory.id for directory in self._directories if directory.failure]
        try:
            await self._channel.report_directories(offline, self._cordoned())
        except ApiError as error:
            if not self._last_report_failed:
                logger.error("%s Trying again every second.", error.message)
            self._last_report_failed = True
        else:
            self._last_report_failed = False
