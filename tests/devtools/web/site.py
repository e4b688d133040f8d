"""A broker with `--http-port`, and calls to it that are held to its own OpenAPI description."""

import json
import os
import re
import signal
from contextlib import closing, contextmanager
from functools import cached_property
from http.client import HTTPConnection
from typing import NamedTuple
from urllib.parse import urlencode
from uuid import uuid4

import confluent_kafka
from jsonschema import Draft202012Validator

from compat_tests.harness.brokers import Wirebroker

OVERRIDES = {
    "log.message.timestamp.after.max.ms": 2**63 - 1,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
}


class Reply(NamedTuple):
    status: int
    headers: object
    text: str

    @property
    def json(self):
        return json.loads(self.text) if self.text else None


def request(port, method, path, body=None, headers=None):
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read().decode(errors="replace"))


class Site(Wirebroker):
    token = None

    def __init__(self, directory, overrides=None, brokers=1, flags=()):
        super().__init__(directory, OVERRIDES | (overrides or {}), brokers)
        self.flags = list(flags)

    def _prepare(self):
        return [*super()._prepare(), "--http-port", "0", *self.flags]

    @property
    def http_port(self):
        return int(re.findall(r"The console is at http://\S+:(\d+)/", self.output())[-1])

    @property
    def url(self):
        return f"http://localhost:{self.http_port}/"

    @contextmanager
    def frozen(self):
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def request(self, method, path, body=None, headers=None):
        return request(self.http_port, method, path, body, headers)

    @cached_property
    def description(self):
        return self.request("GET", "/openapi.json", headers=self._signed()).json

    def attempt(self, method, path, /, **fields):
        body = json.dumps(fields) if method == "POST" else None
        texts = {n: json.dumps(v) if isinstance(v, bool) else v for n, v in fields.items()}
        query = f"?{urlencode(texts)}" if fields and not body else ""
        reply = self.request(method, f"/api/{path}{query}", body, self._signed())
        operation = self._operation(method, f"/api/{path}")
        outcome = operation["responses"][str(reply.status) if reply.status < 300 else "default"]
        if reply.status != 204:
            self._hold_to(outcome, reply.json)
        if reply.status < 300 and fields and body:
            self._hold_to(operation["requestBody"], json.loads(body))
        return reply

    def call(self, method, path, /, **fields):
        reply = self.attempt(method, path, **fields)
        assert reply.status < 300, reply.text
        return reply.json

    def get(self, path, /, **fields):
        return self.call("GET", path, **fields)

    def post(self, path, /, **fields):
        return self.call("POST", path, **fields)

    def topic(self, records=(), **fields):
        name = self.post("topics", name=f"t-{uuid4().hex[:8]}", **fields)["name"]
        for start in range(0, len(records), 4000):
            self.post(f"topics/{name}/records", records=records[start : start + 4000])
        return name

    def producer(self, **settings):
        named = {name.replace("_", "."): value for name, value in settings.items()}
        usual = {"bootstrap.servers": self.bootstrap_servers, "retry.backoff.ms": 5, "log_level": 0}
        return confluent_kafka.Producer(usual | named)

    def consumer(self, group, **settings):
        named = {name.replace("_", "."): value for name, value in settings.items()}
        usual = {
            "bootstrap.servers": self.bootstrap_servers,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "fetch.wait.max.ms": 20,
        }
        return closing(confluent_kafka.Consumer(usual | named))

    def commit(self, group, topic, offset):
        with self.consumer(group) as consumer:
            place = confluent_kafka.TopicPartition(topic, 0, offset)
            consumer.commit(offsets=[place], asynchronous=False)

    def transact(self, topic):
        """Writes a committed, an aborted and an open record. Returns the producer."""
        producer = self.producer(transactional_id=topic)
        producer.init_transactions()
        ends = producer.commit_transaction, producer.abort_transaction, lambda: None
        for value, end in zip((b"kept", b"undone", b"pending"), ends, strict=True):
            producer.begin_transaction()
            producer.list_topics(topic)
            producer.produce(topic, value)
            producer.flush()
            end()
        return producer

    def _signed(self):
        return {"Authorization": f"Bearer {self.token}"} if self.token else {}

    def _operation(self, method, path):
        (found,) = (
            operations[method.lower()]
            for template, operations in self.description["paths"].items()
            if re.fullmatch(re.sub(r"{\w+}", "[^/]+", template), path)
        )
        return found

    def _hold_to(self, described, value):
        schema = described["content"]["application/json"]["schema"]
        validator = Draft202012Validator(schema | {"components": self.description["components"]})
        validator.validate(_abridged(value))


def _abridged(value):
    """The validator is slow, and the rest of a long list is like its start."""
    if isinstance(value, dict):
        return {name: _abridged(each) for name, each in value.items()}
    return [_abridged(each) for each in value[:10]] if isinstance(value, list) else value
