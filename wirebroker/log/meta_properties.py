"""meta.properties: a log directory's cluster id, node id, directory id and format version."""

import re
from collections.abc import Mapping

FILE_NAME = "meta.properties"
FORMAT_VERSION = 1
_FORMAT_KEY = "wirebroker.format"
_ID = re.compile(r"[A-Za-z0-9_-]{22}")


class UnusableDirectory(Exception):
    """The directory must not be read or written. The message gives the cause and the remedy."""


class NewerFormat(UnusableDirectory):
    """The directory has a newer data format, so even its segments cannot be read safely."""


def parse(content: bytes, directory: str) -> dict[str, str]:
    lines = filter(str.strip, content.decode("utf-8-sig", "replace").splitlines())
    meta = {key.strip(): value.strip() for key, _, value in (s.partition("=") for s in lines)}
    version = meta.get(_FORMAT_KEY, "")
    is_versioned = re.fullmatch(r"[0-9]{1,9}", version)
    if is_versioned and int(version) > FORMAT_VERSION:
        raise NewerFormat(
            f"{directory} has data format {version}, and this wirebroker reads up to "
            f"{FORMAT_VERSION}; upgrade wirebroker"
        )
    is_complete = is_versioned and {"cluster.id", "node.id"} <= meta.keys()
    # An operator writes only directory.id to make an empty directory replace a lost one.
    if not (is_complete or len(meta) == 1) or not _ID.fullmatch(meta.get("directory.id", "")):
        raise UnusableDirectory(
            f"{directory}/{FILE_NAME} is Apache Kafka's, or is damaged; "
            "restore it, or choose another data directory"
        )
    return meta


def encode(ids: Mapping[str, str]) -> bytes:
    meta = {"version": "1", _FORMAT_KEY: str(FORMAT_VERSION), **ids}
    return "".join(f"{key}={value}\n" for key, value in meta.items()).encode()
