"""What history and findings cost: each load on a broker without them, and on one with them.

Both have the request log on. They run side by side, and take the load in alternating rounds.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from statistics import median

from benchmarks.idle_state import Load, Step, cost_of, prepared, round_trip
from benchmarks.wire import Wire, batch_of, produce_frame
from compat_tests.harness.brokers import Wirebroker

_ON = "--http-port", "0"
_OFF = (*_ON, "--no-diagnostics")


def _produce(records: int) -> Callable[[Wirebroker, Wire, int, ExitStack], Step]:
    def set_up(broker: Wirebroker, wire: Wire, partitions: int, running: ExitStack) -> Step:
        frame = produce_frame(wire.create_topic("load", partitions), 0, batch_of(records))
        return lambda: wire.pump([frame])

    return set_up


LOADS = [
    Load("a one-record produce", _produce(1), (4, 4), 5000),
    Load("a produce of 16 KB", _produce(150), (4, 4), 3000),
    Load("a produce and the fetch that it completes", round_trip, (4, 4), 2000),
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    print("| load | CPU, off | CPU, on | ratio |\n|---|---|---|---|")
    for load in LOADS:
        with (
            prepared(load._replace(flags=_OFF), load.sizes[0]) as off,
            prepared(load._replace(flags=_ON), load.sizes[1]) as on,
        ):
            cpu = [[cost_of(*each, load.steps)[0] for each in (off, on)] for _ in range(rounds)]
        sides = (f"{1e6 * median(each[side] for each in cpu):.0f} µs" for side in (0, 1))
        print(f"| {load.title} | {' | '.join(sides)} | {median(b / a for a, b in cpu):.2f} |")


if __name__ == "__main__":
    main()
