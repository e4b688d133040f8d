"""How long a test waits for a fresh cluster, with imports warm."""

import time
from statistics import median

from benchmarks.wire import Topic, Wire, batch_of, framed, produce_request
from wirebroker.testing import Cluster

_ROUNDS = 30
TARGET_MS = 50

_LAST_WITH_NAMES = 12


def _round(brokers: int) -> tuple[float, float]:
    """To the first acknowledged produce over a socket, and from there until it has gone."""
    frame = framed(produce_request(Topic("first"), {0: batch_of(1)}), _LAST_WITH_NAMES)
    began_s = time.perf_counter()
    with Cluster(brokers, {"first": 1}) as cluster:
        address = cluster.bootstrap_servers.split(",")[(cluster.leader("first") or 0) - 1]
        host, _, port = address.rpartition(":")
        with Wire(host, int(port)) as wire:
            wire.pump([frame])
        acknowledged_s = time.perf_counter()
        if len(cluster.read("first", count=1)) != 1:
            raise SystemExit("the record was not stored once")
        stopping_s = time.perf_counter()
    return (acknowledged_s - began_s) * 1000, (time.perf_counter() - stopping_s) * 1000


def main() -> None:
    print(f"| brokers | to the first acknowledgement (target: {TARGET_MS} ms for one) | to stop |")
    print("|---|---|---|")
    for brokers in (1, 3):
        _round(brokers)
        columns = zip(*(_round(brokers) for _ in range(_ROUNDS)), strict=True)
        cells = [f"{median(each):.0f} ms ({min(each):.0f}-{max(each):.0f})" for each in columns]
        print(f"| {brokers} | {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
