"""The image's health check. It needs no login, and no route to an advertised address.

It runs every few seconds, so it loads neither the client nor an event loop.
"""

import os
import socket
import sys
from collections.abc import Sequence
from pathlib import Path

from wirebroker.protocol import frames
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
    host, _, port = address.rpartition(":")
    try:
        with socket.create_connection((host.strip("[]"), int(port)), _TIMEOUT_S) as connection:
            if not protocol.endswith("SSL"):  # That may want a certificate, and we have none.
                connection.sendall(frames.write_request(api_versions.Request(), 0, 0, "health"))
                with connection.makefile("rb") as reply:
                    if not reply.read(int.from_bytes(reply.read(frames.LENGTH.size))):
                        return f"{address} closed the connection"
    except OSError as error:
        return f"cannot reach {address}: {error}"
    return None
