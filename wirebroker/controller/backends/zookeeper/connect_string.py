"""Parsing of the zookeeper.connect string."""

import re
from typing import NamedTuple

from wirebroker.controller.backends.backend import RegistrationRefused

_LABEL = r"[A-Za-z0-9_-]{1,63}"
_SERVER = re.compile(rf"(?:(?:{_LABEL}\.)*{_LABEL}\.?|\[[0-9A-Fa-f:.]+\])(?::([0-9]{{1,5}}))?")
# The characters that ZooKeeper forbids in a path.
_FORBIDDEN = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\uf8ff\ufff0-\U0010ffff]")


class ConnectString(NamedTuple):
    servers: str
    chroot: str  # Empty for the root.

    @property
    def server_count(self) -> int:
        return self.servers.count(",") + 1

    def __str__(self) -> str:
        return self.servers + self.chroot


def parse_connect_string(text: str) -> ConnectString:
    listed, _, path = text.strip().partition("/")
    servers = [each.strip() for each in listed.split(",")]
    names = path.removesuffix("/").split("/") if path else []
    for server in servers:
        match = _SERVER.fullmatch(server)
        if not match or not 0 < int(match[1] or 1) < 65536:
            raise _malformed(text, f"{server!r} is not a host and a port")
    if {"", ".", ".."} & set(names) or _FORBIDDEN.search(path) or names[:1] == ["zookeeper"]:
        raise _malformed(text, f"{'/' + path!r} is not a path that ZooKeeper allows")
    return ConnectString(",".join(servers), "".join(f"/{name}" for name in names))


def _malformed(text: str, cause: str) -> RegistrationRefused:
    return RegistrationRefused(
        f"zookeeper.connect is {text!r}, where {cause}; write HOST:PORT[,HOST:PORT...][/chroot]"
    )
