"""A pytest plugin that ends the process, with every thread's stack, when a timeout did not work.

pytest-timeout raises once, in the main thread. That does not end a call into librdkafka, nor the
cleanup that follows, if it waits for a thread or a child. Its thread method would end both, but
would leave the brokers of every test that times out running.
"""

import faulthandler
import os
import sys

import pytest

_STDERR = pytest.StashKey[int]()
_LIMIT_S = pytest.StashKey[float]()


def pytest_addoption(parser):
    parser.addini("timeout_grace", "seconds from a test's timeout to the end", default="60")


def pytest_configure(config):
    config.stash[_STDERR] = os.dup(sys.__stderr__.fileno())  # A test's own is captured.
    config.add_cleanup(lambda: os.close(config.stash[_STDERR]))


@pytest.hookimpl(tryfirst=True)
def pytest_timeout_set_timer(item, settings):
    item.stash[_LIMIT_S] = settings.timeout + float(item.config.getini("timeout_grace"))
    _arm(item)


@pytest.hookimpl(trylast=True)
def pytest_exception_interact(node):
    """A failure cancels both timers, for the debugger's sake, and the teardown is still to come."""
    if _LIMIT_S in node.stash:
        _arm(node)


def pytest_runtest_logfinish():
    faulthandler.cancel_dump_traceback_later()


def _arm(item):
    faulthandler.dump_traceback_later(
        item.stash[_LIMIT_S], file=item.config.stash[_STDERR], exit=True
    )
