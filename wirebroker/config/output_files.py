"""Checks the path of a file that is written under another name and then renamed into place."""

from pathlib import Path

from wirebroker.config.values import SettingError


def replaceable_file(path: str, refusal: str) -> Path:
    """Follows links. A rename would otherwise replace the link, or a pipe or a device."""
    given = Path(path)
    try:
        if given.exists() and not given.is_file():
            raise SettingError(f"{refusal}: it is not a regular file")
        return given.resolve()
    except OSError as error:
        raise SettingError(f"{refusal}: {error.strerror}") from None
