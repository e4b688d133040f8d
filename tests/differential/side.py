"""One of the two brokers, as one story sees it."""

import time

from compat_tests.harness.brokers import ApacheKafka
from tests.differential.connection import PATIENCE_S, Connection, Stuck
from tests.differential.translation import Translator


class Side:
    def __init__(self, broker, namespace):
        self.broker = broker
        self.is_kafka = isinstance(broker, ApacheKafka)
        self.title = type(broker).__name__
        self.translator = Translator(broker, namespace)
        self._connections = {}

    def connection(self, client_id):
        """Each client id has a connection of its own, made anew if the broker closed it."""
        if client_id not in self._connections or self._connections[client_id].is_closed:
            self._connections[client_id] = Connection(self.broker, client_id)
        return self._connections[client_id]

    def close(self):
        for connection in self._connections.values():
            connection.close()

    def call(self, request, version):
        """An exchange that is neither translated nor compared."""
        connection = self.connection("aside")
        connection.send(request, version)
        return connection.receive()

    def call_until(self, request, version, accept):
        deadline = time.monotonic() + PATIENCE_S
        while not accept(reply := self.call(request, version)):
            if time.monotonic() > deadline:
                raise Stuck(f"{self.title} kept answering {request.NAME} with {reply!r}")
            time.sleep(0.002)
        return reply
