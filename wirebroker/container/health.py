"""The image's health check. It needs no login, and no route to an advertised address."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from wirebroker.container.asking import ask, connect
from wirebroker.protocol.messages import api_versions

_TIMEOUT_S = 5


def _ready_file() -> Path:
    """Under /dev/shm, which is new at each start, and writable on a read-only root."""
    return Path(os.environ.get("WIREBROKER_READY_FILE", "/dev/shm/wirebroker.ready"))


def note_ready(address: str, protocol: str) -> None:
    try:
        _ready_file().write_text(f"{address} {protocol}")
    except OSError as error:
        print(f"The health check will fail ({error}): set WIREBROKER_READY_FILE.", file=sys.stderr)


def check(_arguments: Sequence[str]) -> str | None:
    try:
        address, protocol = _ready_file().read_text().split()
    except (OSError, ValueError):
        return "the broker is not ready yet"
    if protocol.endswith("SSL"):  # It may want a certificate, and we have none.
        connect(address, _TIMEOUT_S).close()
    else:
        ask(address, api_versions.Request(), 0, _TIMEOUT_S)
    return None
