"""Logs that a listener cannot accept connections, usually for lack of file descriptors."""

import errno
import logging
import math

import trio

logger = logging.getLogger("wirebroker.clients")

REMEDY = "close connections, or raise `ulimit -n`"
_QUIET_S = 60


def is_out_of_descriptors(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE)


class ExhaustionReporter:
    """Logs once per outage. That ends after a minute without errors, not at the next accept.

    Each closed connection lets one accept succeed, even while the shortage continues.
    """

    def __init__(self, listener: str) -> None:
        self._listener = listener
        self._last_failure_s = -math.inf

    def report(self, error: Exception) -> None:
        now_s = trio.current_time()
        if now_s - self._last_failure_s > _QUIET_S:
            cause = f"{error}; {REMEDY}" if is_out_of_descriptors(error) else error
            logger.warning("Cannot accept %s connections for now: %s", self._listener, cause)
        self._last_failure_s = now_s
