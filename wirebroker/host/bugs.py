"""Keeps a bug in one piece of background work from stopping the whole broker."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

logger = logging.getLogger("wirebroker")


@contextmanager
def contained(activity: str, subject: object) -> Iterator[None]:
    """The traceback is logged, which fails any test that causes it."""
    try:
        yield
    except Exception:
        logger.exception("A bug stopped the %s of %s", activity, subject)
