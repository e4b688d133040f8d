from contextlib import ExitStack

import pytest

from tests.server.scenes import Bystander
from tests.support.client import Client


@pytest.fixture
def bystander(broker):
    with Bystander(broker) as connected:
        yield connected


@pytest.fixture
def connect():
    """Opens clients that close with the test."""
    with ExitStack() as opened:
        yield lambda broker, kind=Client: opened.enter_context(kind(broker))
