"""Reads a server.properties file."""

import re
from typing import Final

from wirebroker.config import definitions
from wirebroker.config.text_file import read_text
from wirebroker.config.values import SettingError

_QUOTES: Final = ('""', "''", "\u201c\u201d", "\u2018\u2019")


def read_properties(path: str) -> dict[str, str]:
    return {name: text for name, (text, _) in read_numbered(path).items()}


def read_numbered(path: str) -> dict[str, tuple[str, int]]:
    """Each value with its line. As in Java, the last of several for one name wins."""
    import javaproperties

    found, line = {}, 1
    open_list = None  # Where the last setting is, if its value ends in a comma.
    try:
        for element in javaproperties.parse(read_text(path)):
            if isinstance(element, javaproperties.KeyValue):
                place, name = f"{path}, line {line}", unquoted("", element.key.strip())
                _check_characters(place, name + element.value)
                if is_path(name):
                    _check_backslashes(place, element.source)
                if open_list and "=" not in element.source and name not in definitions.BROKER:
                    raise SettingError(
                        f"{open_list}: to continue a list on the next line, "
                        "end this one with a backslash, and put no space after it."
                    )
                is_open = "=" in element.source and element.value.rstrip().endswith(",")
                open_list = place if is_open and not _is_secret(name) else None
                found[name] = unquoted(name, element.value), line
            line += len(re.findall(r"\r\n?|\n", element.source))
    except javaproperties.InvalidUEscapeError:
        raise SettingError(
            f"{path}, line {line}: \\u must be followed by four hex digits: "
            "write \\\\ for a backslash, or use / in a path."
        ) from None
    return found


def unquoted(name: str, text: str) -> str:
    """Java would keep the quotes. Only in a password can they have been meant."""
    bare = text.strip()
    is_quoted = len(bare) > 1 and bare[0] + bare[-1] in _QUOTES
    return bare[1:-1] if is_quoted and not _is_secret(name) else text


def _is_secret(name: str) -> bool:
    return bool(re.search(r"(?i)(passwords?|secret\.key)$", name))


def is_path(name: str) -> bool:
    return name.endswith((".dir", ".dirs", ".location"))


def _check_backslashes(place: str, source: str) -> None:
    # Java drops them, and the broker would keep its data under some other name.
    if re.search(r"\\(?!u[0-9a-fA-F]{4})\w", source.replace("\\\\", "")):
        raise SettingError(
            f"{place}: a backslash is an escape: use / in a path, or write \\\\ for each."
        )


def _check_characters(place: str, text: str) -> None:
    # Neither could be part of a path, nor be sent to a client.
    if re.search("[\0\ud800-\udfff]", text):
        raise SettingError(
            f"{place}: found a NUL or half of a surrogate pair: save the file as UTF-8 text."
        )
