"""The dynamic broker configs for log directories: cordoning and the move throttle."""

from wirebroker.config.views import DirectorySettings
from wirebroker.log.directory import LogDirectory, absolute_path

_UNLIMITED = 2**63 - 1


class DirectoryPolicy:
    def __init__(self, settings: DirectorySettings) -> None:
        self._settings = settings

    def is_cordoned(self, directory: LogDirectory) -> bool:
        """A cordoned directory keeps its replicas but is assigned no new ones (KIP-1066)."""
        entries = self._settings.cordoned_log_dirs
        return any(each == "*" or absolute_path(each) == directory.path for each in entries)

    @property
    def move_bytes_per_second(self) -> int | None:
        limit = self._settings.replica_alter_log_dirs_io_max_bytes_per_second
        return limit if limit < _UNLIMITED else None
