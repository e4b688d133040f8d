"""Checks that fail at once and in one line, where Spark would take minutes and a traceback."""

import socket

from wirebroker.spark.errors import SetupError as SetupError
from wirebroker.spark.installation import require_java as require_java


def require_broker(addresses: str) -> None:
    for address in addresses.split(","):
        host, _, port = address.strip().rpartition(":")
        if not host or not port.isdecimal() or int(port) > 65535:
            raise SetupError(f"--bootstrap-servers must be HOST:PORT, not {address!r}")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
            return
        except (OSError, UnicodeError) as error:
            cause = error
    raise SetupError(f"no broker at {addresses} ({cause}): start one, or give --bootstrap-servers")
