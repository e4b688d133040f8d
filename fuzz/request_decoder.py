"""Any frame is a request or a `MalformedMessage`, and a request that was read can be written.

python -m fuzz.request_decoder -max_total_time=600
"""

from collections.abc import Iterator
from typing import Any, TypeVar

import atheris

from fuzz.running import fuzz
from fuzz.sources import ignore_compiled_modules

ignore_compiled_modules()

with atheris.instrument_imports(include=["wirebroker.protocol"]):
    from wirebroker.protocol import codec, frames
    from wirebroker.protocol.primitives import MalformedMessage
    from wirebroker.protocol.schema import Field, Struct

from wirebroker.api.dispatch import find_apis  # noqa: E402
from wirebroker.api.request_context import MAX_REQUEST_ELEMENTS  # noqa: E402

StructT = TypeVar("StructT", bound=Struct)

REQUESTS = {key: api.request for key, api in find_apis().items()}
_SAMPLES = {"string": "name", "bytes": b"data", "records": b"data", "uuid": b"u" * 16}


def read_one(data: bytes) -> None:
    frame = memoryview(data)
    try:
        header = frames.RequestHeader(frame)
        kind = REQUESTS.get(header.api_key)
        if kind is None:
            return
        request = frames.read_request(kind, header, frame, MAX_REQUEST_ELEMENTS)
    except MalformedMessage:
        return
    written = codec.encode(request, header.version)
    assert codec.encode(codec.decode(kind, header.version, written), header.version) == written


def _filled(kind: type[StructT]) -> StructT:
    def sample(field: Field) -> Any:
        value = _SAMPLES.get(field.type, 1) if isinstance(field.type, str) else _filled(field.type)
        return [value, value] if field.array else value

    return kind(*map(sample, kind.FIELDS))


def _seeds() -> Iterator[bytes]:
    for kind in REQUESTS.values():
        for version in kind.VERSIONS:
            yield frames.write_request(_filled(kind), version, 1, "fuzz")[frames.LENGTH.size :]


if __name__ == "__main__":
    fuzz(read_one, _seeds())
