"""Error isolation: a bug in one background task must not stop the whole broker."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("wirebroker")


@contextmanager
def isolate_errors(activity: str, subject: object) -> Iterator[None]:
    """Log and suppress any exception. The logged traceback fails any test that causes it."""
    try:
        yield
    except Exception:
        logger.exception("Unexpected error in the %s of %s", activity, subject)
