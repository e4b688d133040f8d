"""Plain calls to the registry, for what a client library hides."""

import json
from urllib.parse import urlsplit

from tests.devtools.web.site import request


def record(*fields, name="Order"):
    """An Avro record. A field is a name, which has no default, or its JSON."""
    listed = [{"name": each, "type": "int"} if isinstance(each, str) else each for each in fields]
    return json.dumps({"type": "record", "name": name, "fields": listed})


def optional(name):
    return {"name": name, "type": "int", "default": 0}


class Api:
    def __init__(self, url):
        self.port = urlsplit(url).port

    def attempt(self, method, path, /, **body):
        return request(self.port, method, path, json.dumps(body) if body else None)

    def call(self, method, path, /, **body):
        reply = self.attempt(method, path, **body)
        assert reply.status == 200, reply.text
        return reply.json

    def get(self, path):
        return self.call("GET", path)

    def register(self, subject, schema, **body):
        return self.call("POST", f"/subjects/{subject}/versions", schema=schema, **body)["id"]

    def refusal(self, method, path, /, **body):
        reply = self.attempt(method, path, **body)
        assert str(reply.json["error_code"]).startswith(str(reply.status)), reply.text
        return reply.json["error_code"]
