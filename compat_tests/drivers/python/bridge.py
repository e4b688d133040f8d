"""What the Python drivers share: the request loop, and a thread that keeps a consumer polled."""

import base64
import json
import sys
import traceback
from abc import ABC, abstractmethod
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

EARLIEST, LATEST, NO_OFFSET = -2, -1, -1


def serve(kinds, error_code):
    """Answer requests until standard input closes. `error_code` gives an exception's Kafka code."""

    def to_json(value):
        if isinstance(value, bytes):
            return base64.b64encode(value).decode()
        return {"code": error_code(value), "message": "".join(traceback.format_exception(value))}

    handles = {}
    for line in sys.stdin:
        request = json.loads(line, object_hook=_from_json)
        handle, op = request.pop("handle"), request.pop("op")
        try:
            if op == "open":
                request["consumer"] = handles.get(request.get("consumer"))
                handles[handle] = kinds[request["kind"]](SimpleNamespace(**request))
                reply = {}
            else:
                reply = {"result": getattr(handles[handle], op)(**request)}
        except Exception as error:
            reply = {"error": error}
        print(json.dumps(reply, default=to_json), flush=True)


def _from_json(fields):
    for name in ("key", "value"):
        if fields.get(name) is not None:
            fields[name] = base64.b64decode(fields[name])
    return fields


def header_pairs(record):
    return [(header["name"], header["value"]) for header in record["headers"]]


class Events:
    """What has happened to a consumer since the test last asked."""

    def __init__(self):
        self._pending = deque()

    def record(self, partition, offset, timestamp, key, value, headers):
        headers = [{"name": name, "value": value} for name, value in headers or []]
        place = {"partition": partition, "offset": offset, "timestamp": timestamp}
        self._pending.append({"record": {**place, "key": key, "value": value, "headers": headers}})

    def assigned(self, partitions):
        self._pending.append({"assigned": [each.partition for each in partitions]})

    def revoked(self, partitions):
        self._pending.append({"revoked": [each.partition for each in partitions]})

    def error(self, error):
        self._pending.append({"error": error})

    def drain(self):
        return [self._pending.popleft() for _ in range(len(self._pending))]


class PolledConsumer(ABC):
    """Polls without pause. All other calls wait their turn on the polling thread."""

    def __init__(self):
        self.events = Events()
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._open = True

    @abstractmethod
    def poll_once(self): ...

    def start_polling(self):
        self._thread.submit(self._poll_and_requeue)

    def between_polls(self, action):
        return self._thread.submit(action).result()

    def stop_polling(self):
        self.between_polls(lambda: setattr(self, "_open", False))
        self._thread.shutdown()

    def poll(self):
        return self.events.drain()

    def _poll_and_requeue(self):
        if not self._open:
            return
        try:
            self.poll_once()
        except Exception as error:
            self.events.error(error)
        self.start_polling()
