"""One request to one plain listener, with no event loop to load.

Only the given address is dialled: from inside a container, an advertised one often leads nowhere.
"""

import argparse
import socket
from typing import NoReturn

from wirebroker.protocol import frames
from wirebroker.protocol.primitives import MalformedMessage
from wirebroker.protocol.schema import ApiRequest, ResponseT

_MAX_REPLY_BYTES = 100 * 1024 * 1024


class Unanswered(Exception):
    """Its text names the address and the cause."""


class ToolParser(argparse.ArgumentParser):
    def __init__(self, name: str) -> None:
        description = "Stands in for Kafka's tool, with only these options."
        super().__init__(prog=name, description=description, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        super().error(message.replace("unrecognized arguments", "this stand-in does not do"))


def connect(address: str, timeout_s: float) -> socket.socket:
    host, _, port = address.strip().split("://")[-1].rpartition(":")
    if not port.isdecimal() or int(port) > 65535:
        raise Unanswered(f"{address!r} is not of the form HOST:PORT")
    try:
        return socket.create_connection((host.strip("[]") or "localhost", int(port)), timeout_s)
    except (OSError, UnicodeError) as error:
        raise Unanswered(f"cannot reach {address}: {error}") from None


def ask(
    addresses: str, request: ApiRequest[ResponseT], version: int, timeout_s: float = 30
) -> ResponseT:
    """The reply of the first that can be reached, from a list with commas."""
    address, *others = addresses.split(",")
    try:
        connection = connect(address, timeout_s)
    except Unanswered:
        if not others:
            raise
        return ask(",".join(others), request, version, timeout_s)
    try:
        with connection, connection.makefile("rb") as replies:
            connection.sendall(frames.write_request(request, version, 0, "wirebroker-tool"))
            size = int.from_bytes(replies.read(frames.LENGTH.size))
            if not 0 < size <= _MAX_REPLY_BYTES:
                raise ConnectionError("it may want TLS or SASL, for which use the wirebroker tool")
            return frames.read_response(request.RESPONSE, version, replies.read(size))[1]
    except (OSError, MalformedMessage) as error:
        raise Unanswered(f"no reply from {address}: {error}") from None
