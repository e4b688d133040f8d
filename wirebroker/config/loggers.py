"""The BROKER_LOGGER config resource: the broker's Python loggers, with log4j's level names.

`root` is the `wirebroker` logger, so a program that embeds the broker keeps its own logging.
"""

import logging
from collections.abc import Iterator, Mapping
from typing import Final

from wirebroker.config.describe import ConfigEntry, ConfigSource
from wirebroker.protocol.errors import ApiError, ErrorCode

ROOT: Final = "root"

_LEVELS: Final = {
    "FATAL": logging.CRITICAL,
    "ERROR": logging.ERROR,
    "WARN": logging.WARNING,
    "INFO": logging.INFO,
    "DEBUG": logging.DEBUG,
    "TRACE": logging.DEBUG - 5,
}


def describe() -> Iterator[ConfigEntry]:
    for name, logger in _loggers().items():
        level = logger.getEffectiveLevel()
        shown = next((text for text, number in _LEVELS.items() if number <= level), "TRACE")
        yield ConfigEntry(name, shown, ConfigSource.BROKER_LOGGER)


def set_levels(levels: Mapping[str, str | None], *, validate_only: bool) -> None:
    """Set all of the levels or none. None makes a logger inherit its parent's level again."""
    loggers = _loggers()
    for name, level in levels.items():
        if name not in loggers:
            message = f"There is no logger {name!r}; there are {', '.join(loggers)}."
            raise ApiError(ErrorCode.INVALID_CONFIG, message)
        if level is None and name == ROOT:
            raise ApiError(ErrorCode.INVALID_REQUEST, "The root logger must keep a level.")
        if level is not None and level not in _LEVELS:
            message = f"{level!r} is not a log level for {name}: use one of {', '.join(_LEVELS)}."
            raise ApiError(ErrorCode.INVALID_CONFIG, message)
    if not validate_only:
        for name, level in levels.items():
            loggers[name].setLevel(logging.NOTSET if level is None else _LEVELS[level])


def _loggers() -> dict[str, logging.Logger]:
    names = sorted(
        name for name in logging.root.manager.loggerDict if name.startswith("wirebroker.")
    )
    return {ROOT: logging.getLogger("wirebroker")} | {
        name: logging.getLogger(name) for name in names
    }
