"""Counts the Python calls and bytecodes that a request takes. Noise cannot change these figures."""

import argparse
import json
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
from typing import Any

from benchmarks.idle_state import replicated_produce, round_trip
from benchmarks.subjects import Flagged, with_guards
from benchmarks.wire import Wire, batch_of, produce_frame, until
from compat_tests.harness.brokers import Wirebroker

_STEPS = 200
_REPORT = "calls.json"


class Counted(Flagged):
    """A broker that writes its counts to a file at each SIGUSR1, and then starts them again."""

    def _prepare(self) -> list[str]:
        python, _, _, *serve = super()._prepare()
        code = f"from benchmarks.calls import serve; serve({str(self.directory)!r})"
        return [python, "-c", code, *serve]

    def take_counts(self) -> tuple[Counter[str], Counter[str]]:
        """The calls and the bytecodes of each function."""
        report = self.directory / _REPORT
        report.unlink(missing_ok=True)
        kill(self.pid, signal.SIGUSR1)
        until(report.exists)
        calls, bytecodes = map(Counter[str], json.loads(report.read_text()))
        return calls, bytecodes


def serve(directory: str) -> None:
    from wirebroker.cli.main import main as run_command

    counts = {"call": Counter[CodeType](), "opcode": Counter[CodeType]()}

    def count(frame: FrameType, event: str, _argument: object) -> Any:
        if event in counts:  # Resuming a coroutine is a call too.
            counts[event][frame.f_code] += 1
        frame.f_trace_opcodes = True
        return count

    def by_name(by_code: Counter[CodeType]) -> Counter[str]:
        named = Counter[str]()
        for code, times in by_code.items():
            package = "trio/" if "/trio/" in code.co_filename else ""
            named[f"{package}{Path(code.co_filename).name}:{code.co_qualname}"] += times
        by_code.clear()
        return named

    def report(*_: object) -> None:
        sys.settrace(None)
        partial = Path(directory, "partial")
        partial.write_text(json.dumps([by_name(each) for each in counts.values()]))
        partial.rename(Path(directory, _REPORT))
        sys.settrace(count)

    signal.signal(signal.SIGUSR1, report)
    sys.exit(run_command())


def _one_record(broker: Wirebroker, wire: Wire, running: ExitStack) -> Callable[[], object]:
    frame = produce_frame(wire.create_topic("load-one"), 0, batch_of(1))
    return lambda: wire.pump([frame])


def _waiting_fetch(broker: Wirebroker, wire: Wire, running: ExitStack) -> Callable[[], object]:
    return round_trip(broker, wire, 1, running, pause_s=0.01)


def _replicated(broker: Wirebroker, wire: Wire, running: ExitStack) -> Callable[[], object]:
    return replicated_produce(broker, wire, 1, running)


_LOADS = {
    "a one-record produce": _one_record,
    "that and the fetch it completes": _waiting_fetch,
    "that produce with acks=all, on all three brokers": _replicated,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the loads' titles")
    parser.add_argument("--functions", action="store_true", help="list each function's counts")
    options = parser.parse_args()
    print("| load | calls | of which trio's | bytecodes |\n|---|---|---|---|")
    for is_guarded in (False, True):
        for load, set_up in _LOADS.items():
            if re.search(options.only, title := f"{load}, guarded" if is_guarded else load):
                calls, bytecodes = _count(set_up, is_guarded)
                trios = sum(n for name, n in calls.items() if name.startswith("trio/"))
                totals = (f"{n / _STEPS:,.0f}" for n in (calls.total(), trios, bytecodes.total()))
                print(f"| {title} | {' | '.join(totals)} |")
                for name, executed in bytecodes.most_common() if options.functions else ():
                    if calls[name] >= _STEPS / 2:
                        print(f"{calls[name] / _STEPS:6.0f} {executed / _STEPS:6.0f}  {name}")


def _count(
    set_up: Callable[..., Callable[[], object]], is_guarded: bool
) -> tuple[Counter[str], Counter[str]]:
    with ExitStack() as running:
        broker = Counted(Path(running.enter_context(tempfile.TemporaryDirectory())), {})
        broker.brokers = 3 if set_up is _replicated else 1
        running.enter_context(with_guards(broker) if is_guarded else broker)
        step = set_up(broker, running.enter_context(Wire(broker.host, broker.port)), running)
        step()
        broker.take_counts()
        for _ in range(_STEPS):
            step()
            time.sleep(0.005)  # So that the broker is idle, and takes each request alone.
        return broker.take_counts()


if __name__ == "__main__":
    main()
