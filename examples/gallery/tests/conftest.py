import time

import pytest

from wirebroker.testing import ClusterError


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def caught_up(kafka):
    """Makes an application's `should_stop`: true once its group has committed the whole topic."""

    def make(group, topic):
        deadline, end = time.monotonic() + 30, len(kafka.read(topic))

        def should_stop():
            assert time.monotonic() < deadline, f"{group} has not caught up"
            try:
                return sum(kafka.offsets(group).values()) == end
            except ClusterError:  # No member has joined yet.
                return False

        return should_stop

    return make
