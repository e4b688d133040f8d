"""For a program that starts the broker: a ready file, and stopping when that program ends."""

import json
import os
import signal
import threading
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from wirebroker.config.output_files import replaceable_file
from wirebroker.config.values import SettingError

_PARENT_CHECK_INTERVAL_S = 0.1


class ReadyFile:
    """It exists only while the broker serves, and appears whole."""

    def __init__(self, path: str, cleanup: ExitStack) -> None:
        self.http_url: str | None = None
        self.schema_registry_url: str | None = None
        self._path = replaceable_file(path, f"cannot write the ready file {path}")
        self._partial = Path(f"{self._path}.{os.getpid()}.partial")
        try:  # Fail now rather than once ready.
            self._path.unlink(missing_ok=True)
            self._partial.touch()
        except OSError as error:
            raise SettingError(f"cannot write the ready file {path}: {error.strerror}") from None
        for each in self._path, self._partial:
            cleanup.callback(each.unlink, missing_ok=True)

    def write(self, addresses: Sequence[str]) -> None:
        content = {
            "bootstrap_servers": ",".join(addresses),
            "http_url": self.http_url,
            "schema_registry_url": self.schema_registry_url,
            "pid": os.getpid(),
        }
        self._partial.write_text(json.dumps(content) + "\n")
        self._partial.replace(self._path)


def stop_when_parent_exits(pid: int | None) -> None:
    """An orphan gets another parent. Linux's PR_SET_PDEATHSIG would fire when a thread ends.

    Only `pid` can tell of a parent that ended before this ran, or of one behind a wrapper.
    """
    if os.name == "nt":
        raise SettingError("--exit-with-parent does not work on Windows: use a job object")
    parent = os.getppid()

    def is_alive() -> bool:
        if pid is None or pid == parent:
            return os.getppid() == parent
        try:
            os.kill(pid, 0)
        except OSError as error:
            return isinstance(error, PermissionError)
        return True

    def watch() -> None:
        while is_alive():
            time.sleep(_PARENT_CHECK_INTERVAL_S)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, name="parent watcher", daemon=True).start()
