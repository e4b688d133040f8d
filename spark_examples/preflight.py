"""Checks that fail at once and in one line, where Spark would take minutes and a traceback."""

import os
import shutil
import socket
from pathlib import Path


class SetupError(Exception):
    """Something that the user can fix. The message is one line, and gives the remedy."""


def require_java() -> None:
    """Look for Java where Spark's launcher will."""
    if java_home := os.environ.get("JAVA_HOME"):
        if not shutil.which("java", path=Path(java_home, "bin")):
            raise SetupError(
                f"JAVA_HOME is {java_home}, which has no bin/java: correct or unset it"
            )
    elif not shutil.which("java"):
        raise SetupError("Spark needs Java, and none is on PATH: install Java 17 or set JAVA_HOME")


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
