"""How long a snapshot takes to save and to load, and the memory that each needs."""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.subjects import Flagged
from benchmarks.usage import peak_resident_mb
from benchmarks.wire import RECORDS_IN_16_KB, Wire, batch_of, produce_frame
from compat_tests.harness.brokers import Wirebroker
from wirebroker.testing import Cluster

_RECORDS = 100_000
_MEASURED_SAVE = """
import os, sys
from benchmarks.usage import peak_resident_mb
from wirebroker.cli.main import main
assert main(sys.argv[1:]) == 0
print(peak_resident_mb(os.getpid()))
"""


def _save(directory: Path, batch_records: int, batches: int) -> tuple[Path, float, float]:
    """The file, the seconds taken and the command's peak memory."""
    path = directory / "state.snapshot"
    with Wirebroker(directory / "source") as broker, Wire(broker.host, broker.port) as wire:
        frame = produce_frame(wire.create_topic("t"), 0, batch_of(batch_records))
        wire.pump(frame for _ in range(batches))
        save = ["snapshot", "save", str(path), "-b", broker.bootstrap_servers]
        began = time.perf_counter()
        printed = subprocess.check_output([sys.executable, "-c", _MEASURED_SAVE, *save])
        seconds = time.perf_counter() - began
        broker.kill()
    return path, seconds, float(printed.split()[-1])


def _start_s(snapshot: Path | None) -> float:
    began = time.perf_counter()
    with Cluster(snapshot=snapshot):
        return time.perf_counter() - began


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", type=float, nargs="*", default=[0.1, 10])
    options = parser.parse_args()
    for batch_records in (1, RECORDS_IN_16_KB):
        with tempfile.TemporaryDirectory() as directory:
            path, save_s, _ = _save(Path(directory), batch_records, -(-_RECORDS // batch_records))
            loaded, empty = (median(_start_s(each) for _ in range(5)) for each in (path, None))
        print(
            f"{_RECORDS:,} records, {batch_records} a batch: save {save_s:.2f} s, "
            f"start a Cluster {loaded:.2f} s, or {empty:.2f} s without it"
        )
    for gigabytes in options.gigabytes:
        with tempfile.TemporaryDirectory() as directory:
            path, save_s, save_mb = _save(
                Path(directory), RECORDS_IN_16_KB, int(gigabytes * 61_000)
            )
            broker, began = Flagged(Path(directory, "target")), time.perf_counter()
            broker.flags = "--snapshot", str(path)
            with broker:
                load_s, load_mb = time.perf_counter() - began, peak_resident_mb(broker.pid)
                broker.kill()
        print(
            f"{gigabytes} GB: save {save_s:.0f} s in {save_mb:.0f} MB, "
            f"load {load_s:.0f} s in {load_mb:.0f} MB"
        )


if __name__ == "__main__":
    main()
