"""What the tests of limits share: a well-behaved client, and a look at the broker from outside."""

import os
import re
import socket
import struct
from pathlib import Path

from compat_tests.harness.brokers import Wirebroker
from compat_tests.harness.waiting import settled
from tests.support.batches import batch, values_in
from tests.support.client import Client
from wirebroker.protocol import frames
from wirebroker.protocol.messages import api_versions

MIB = 1024 * 1024


class Bystander(Client):
    """It has a topic of its own, and must never notice what other clients do."""

    def __init__(self, broker):
        super().__init__(broker)
        self.topic = self.create_topic()

    def assert_is_served(self, value=b"unharmed"):
        written = self.produce(self.topic, batch(value))
        assert written.error_code == 0
        read = self.fetch(self.topic, written.base_offset)
        assert values_in(read.records) == {written.base_offset: value}


class WithFewDescriptors(Wirebroker):
    limit = 128

    def _prepare(self):
        return ["sh", "-c", f'ulimit -n {self.limit} && exec "$@"', "sh", *super()._prepare()]


def framed(body):
    return len(body).to_bytes(4) + body


def request_header(api_key, version):
    return struct.pack(">hhih", api_key, version, 1, -1)


def frame_of(request, version):
    return frames.write_request(request, version, 1, "tests")


def is_let_in(client):
    try:
        return client.call(api_versions.Request(), 0).error_code == 0
    except ConnectionError:
        return False


def has_reply(client):
    client.socket.setblocking(False)
    try:
        return bool(client.socket.recv(1, socket.MSG_PEEK))
    except BlockingIOError:
        return False
    finally:
        client.socket.settimeout(30)


def memory_bytes(broker, figure="VmRSS"):
    """`VmHWM` is the peak."""
    status = Path(f"/proc/{broker.pid}/status").read_text()
    return int(re.search(rf"{figure}:\s+(\d+) kB", status)[1]) * 1024


def descriptors(broker):
    return len(os.listdir(f"/proc/{broker.pid}/fd"))


def await_logged(broker, text):
    settled(broker.output, lambda output: text in output)
