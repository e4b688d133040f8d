"""A fresh cluster's first registration, and what a look-up costs beside few and many schemas."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from statistics import median
from urllib.parse import urlsplit

from wirebroker.testing import Cluster

_SIZES = 100, 10_000
_ROUNDS, _LOOK_UPS = 15, 100

Post = Callable[[str, int], None]


@contextmanager
def _registry() -> Iterator[Post]:
    with (
        Cluster(schema_registry=True) as cluster,
        closing(HTTPConnection(urlsplit(cluster.schema_registry_url).netloc)) as connection,
    ):

        def post(path: str, number: int) -> None:
            fields = [{"name": f"field{number}", "type": "int"}]
            schema = json.dumps({"type": "record", "name": "Order", "fields": fields})
            connection.request("POST", path, json.dumps({"schema": schema}).encode())
            if b"error_code" in (reply := connection.getresponse().read()):
                raise SystemExit(reply.decode())

        yield post


def _first_registration_ms() -> float:
    began = time.perf_counter()
    with _registry() as post:
        post("/subjects/s/versions", 0)
        return 1000 * (time.perf_counter() - began)


def _look_up_ms(post: Post) -> float:
    began = time.perf_counter()
    for number in range(_LOOK_UPS):
        post(f"/subjects/s{number}", number)
    return 1000 * (time.perf_counter() - began) / _LOOK_UPS


def main() -> None:
    _first_registration_ms()  # For the imports.
    first = median(_first_registration_ms() for _ in range(_ROUNDS))
    print(f"From a new Cluster to its first registration: {first:.0f} ms")
    with _registry() as large, _registry() as small:
        for post, size in (large, _SIZES[1]), (small, _SIZES[0]):
            for number in range(size):
                post(f"/subjects/s{number}/versions", number)
        rounds = [(_look_up_ms(small), _look_up_ms(large)) for _ in range(_ROUNDS)]
    print(
        f"A look-up beside {_SIZES[0]} schemas: {median(few for few, _ in rounds):.2f} ms; "
        f"beside {_SIZES[1]:,}, {median(many / few for few, many in rounds):.2f} times that"
    )


if __name__ == "__main__":
    main()
