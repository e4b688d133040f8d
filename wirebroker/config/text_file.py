"""Reads the text files that people write: settings, secrets and seeds."""

import codecs
import os

from wirebroker.config.values import SettingError

_MIB = 1024 * 1024


def read_text(path: str | os.PathLike[str], max_mib: int = 1, *, or_latin1: bool = True) -> str:
    """UTF-8, or UTF-16 with a byte-order mark. Latin-1 is how Java reads a properties file."""
    try:
        with open(path, "rb") as file:
            data = file.read(max_mib * _MIB + 1)
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise SettingError(f"Cannot read {path}: {cause}. Check the path.") from None
    if len(data) > max_mib * _MIB:
        raise SettingError(f"{path} is too large: the limit is {max_mib} MiB. Check the path.")
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return data.decode("utf-16" if is_utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        if or_latin1:
            return data.removeprefix(codecs.BOM_UTF8).decode("latin-1")
        line = error.object.count(b"\n", 0, error.start) + 1
        message = f"{path}, line {line}: this is not UTF-8 text: save the file as UTF-8."
        raise SettingError(message) from None
