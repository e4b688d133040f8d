"""Reads a server.properties file."""

import codecs
import re
from typing import Final

from wirebroker.config.values import SettingError

_MAX_BYTES: Final = 1024 * 1024


def read_properties(path: str) -> dict[str, str]:
    """As in Java, the last of several values for one name wins."""
    import javaproperties

    found, line = {}, 1
    try:
        for element in javaproperties.parse(_read_text(path)):
            if isinstance(element, javaproperties.KeyValue):
                _check_characters(f"{path}, line {line}", element.key + element.value)
                found[element.key] = element.value
            line += len(re.findall(r"\r\n?|\n", element.source))
    except javaproperties.InvalidUEscapeError:
        raise SettingError(
            f"{path}, line {line}: \\u must be followed by four hex digits: "
            "write \\\\ for a backslash, or use / in a path."
        ) from None
    return found


def _read_text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SettingError(
            f"Cannot read the settings file {path}: {error.strerror}. Check the path."
        ) from None
    if len(data) > _MAX_BYTES:
        raise SettingError(f"{path} is over 1 MiB, too large for a settings file. Check the path.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError:
        return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")


def _check_characters(place: str, text: str) -> None:
    # Neither could be part of a path, nor be sent to a client.
    if re.search("[\0\ud800-\udfff]", text):
        raise SettingError(
            f"{place}: found a NUL or half of a surrogate pair: save the file as UTF-8 text."
        )
