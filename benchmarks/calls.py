"""Counts the Python calls that the broker makes for a request. Noise cannot change this figure."""

import argparse
import re
import signal
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from os import kill
from pathlib import Path
from types import CodeType, FrameType

from benchmarks.idle_state import Flagged, round_trip
from benchmarks.wire import Wire, batch_of, produce_frame, until
from compat_tests.harness.brokers import Wirebroker

_STEPS = 500
_REPORT = "calls.tsv"


class Counted(Flagged):
    """A broker that writes its counts to a file at each SIGUSR1, and then starts them again."""

    def _prepare(self) -> list[str]:
        python, _, _, *serve = super()._prepare()
        code = f"from benchmarks.calls import serve; serve({str(self.directory)!r})"
        return [python, "-c", code, *serve]

    def take_counts(self) -> Counter[str]:
        report = self.directory / _REPORT
        report.unlink(missing_ok=True)
        kill(self.pid, signal.SIGUSR1)
        until(report.exists)
        rows = (line.split("\t") for line in report.read_text().splitlines())
        return Counter({name: int(calls) for name, calls in rows})


def serve(directory: str) -> None:
    from wirebroker.cli.main import main as run_command

    calls = Counter[CodeType]()

    def count(frame: FrameType, event: str, _argument: object) -> None:
        if event == "call":  # Also when a coroutine is resumed.
            calls[frame.f_code] += 1

    def report(*_: object) -> None:
        sys.setprofile(None)
        by_name = Counter[str]()
        for code, times in calls.items():
            package = "trio/" if "/trio/" in code.co_filename else ""
            by_name[f"{package}{Path(code.co_filename).name}:{code.co_qualname}"] += times
        partial = Path(directory, "partial")
        partial.write_text("".join(f"{name}\t{times}\n" for name, times in by_name.items()))
        partial.rename(Path(directory, _REPORT))
        calls.clear()
        sys.setprofile(count)

    signal.signal(signal.SIGUSR1, report)
    sys.exit(run_command())


def _one_record(broker: Wirebroker, wire: Wire, running: ExitStack) -> Callable[[], object]:
    wire.create_topic("one")
    frame = produce_frame("one", 0, batch_of(1))
    return lambda: wire.pump([frame])


def _waiting_fetch(broker: Wirebroker, wire: Wire, running: ExitStack) -> Callable[[], object]:
    return round_trip(broker, wire, 1, running, pause_s=0.005)


_LOADS = {"a one-record produce": _one_record, "that and the fetch it completes": _waiting_fetch}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the loads' titles")
    parser.add_argument("--functions", action="store_true", help="list each function's calls")
    options = parser.parse_args()
    print("| load | calls | of which trio's |\n|---|---|---|")
    for flags, suffix in ((), ""), (("--http-port", "0"), ", with the request log on"):
        for title, set_up in _LOADS.items():
            if re.search(options.only, title + suffix):
                counts = _count(set_up, flags)
                trios = sum(n for name, n in counts.items() if name.startswith("trio/"))
                print(f"| {title}{suffix} | {counts.total() / _STEPS:.0f} | {trios / _STEPS:.0f} |")
                for name, calls in sorted(counts.items()) if options.functions else ():
                    if calls >= _STEPS / 2:
                        print(f"    {calls / _STEPS:.0f} {name}")


def _count(set_up: Callable[..., Callable[[], object]], flags: tuple[str, ...]) -> Counter[str]:
    with ExitStack() as running:
        broker = Counted(Path(running.enter_context(tempfile.TemporaryDirectory())), {})
        broker.flags = flags
        running.enter_context(broker)
        step = set_up(broker, running.enter_context(Wire(broker.host, broker.port)), running)
        step()
        broker.take_counts()
        for _ in range(_STEPS):
            step()
            time.sleep(0.002)  # So that the broker is idle, and takes each request alone.
        return broker.take_counts()


if __name__ == "__main__":
    main()
