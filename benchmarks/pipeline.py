"""Web logs through the shipper, a broker and Spark, on wirebroker and on Apache Kafka.

Also its CPU time beside the first release's, and the time of Spark's smallest batch read, which is
mostly a wait for the broker.
"""

import argparse
import ctypes
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from confluent_kafka import Producer

from benchmarks.subjects import KAFKA, WIREBROKER, Subject, alone
from compat_tests.harness.releases import first_spark_examples
from compat_tests.harness.spark import connector_jars
from spark_examples.connector import find_connector, local_session
from spark_examples.weblogs.option_types import positive_number
from spark_examples.weblogs.reconcile import reconcile
from spark_examples.weblogs.tables import configure
from spark_examples.weblogs.topics import Topics

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

BROKERS = (WIREBROKER, KAFKA)
WHOLE_AIM, SMALL_READ_AIM, CPU_AIM = 1.0, 0.6, 0.5
_WARM_READS, _TIMED_READS = 5, 15
_PR_SET_CHILD_SUBREAPER = 36


class Used(NamedTuple):
    wall_s: float
    cpu_s: float


class Trip(NamedTuple):
    ship: Used
    stream: Used
    broker_cpu_s: float

    @property
    def wall_s(self) -> float:
        return self.ship.wall_s + self.stream.wall_s

    @property
    def cpu_s(self) -> float:
        return self.broker_cpu_s + self.ship.cpu_s + self.stream.cpu_s

    @property
    def broker_share(self) -> float:
        return self.broker_cpu_s / self.cpu_s


def weblogs(*arguments: object, source: Path | None = None) -> Used:
    """One command of the pipeline, or of the one in `source`. Its CPU time includes its JVM's."""
    command = [sys.executable, "-m", "spark_examples.weblogs", *map(str, arguments)]
    started, cpu_s = time.perf_counter(), 0.0
    with tempfile.TemporaryFile("w+") as output:
        job = subprocess.Popen(command, stdout=output, stderr=output, process_group=0, cwd=source)
        try:
            with suppress(ChildProcessError):
                while True:  # The JVM outlives its parent by a moment, and is then our child.
                    pid, status, usage = os.wait4(-job.pid, 0)
                    cpu_s += usage.ru_utime + usage.ru_stime
                    if pid == job.pid:
                        job.returncode = os.waitstatus_to_exitcode(status)
                        wall_s = time.perf_counter() - started
        finally:
            job.kill()
        if job.returncode:
            output.seek(0)
            raise SystemExit(f"{arguments[0]} failed:\n{output.read()}")
    return Used(wall_s, cpu_s)


def trip(
    subject: Subject, topics: Topics, log: Path, output: Path, source: Path | None = None
) -> Trip:
    where = "--bootstrap-servers", topics.bootstrap_servers, "--name", topics.name
    subject.settle()
    start = subject.clock()
    shipping = weblogs("ship", log, *where, source=source)
    options = "--once", "--output", output, "--jars", connector_jars()
    streaming = weblogs("stream", *options, *where, source=source)
    return Trip(shipping, streaming, subject.cost_since(start).cpu_s)


def small_reads(spark: "SparkSession", subjects: Sequence[Subject]) -> dict[str, float]:
    """The median seconds on each broker, taken in turns."""
    for subject in subjects:
        producer = Producer({"bootstrap.servers": _address(subject)})
        for number in range(5):
            producer.produce("five", b"%d" % number)
        producer.flush()
    seconds: dict[str, list[float]] = {subject.name: [] for subject in subjects}
    for _ in range(_WARM_READS + _TIMED_READS):
        for subject in subjects:
            time.sleep(0.6)  # Or the last read's waiting fetch would be charged to this one.
            options = {"kafka.bootstrap.servers": _address(subject), "subscribe": "five"}
            started = time.perf_counter()
            rows = spark.read.format("kafka").options(**options).load().collect()
            seconds[subject.name].append(time.perf_counter() - started)
            if len(rows) != 5:
                raise SystemExit(f"{subject.name} gave {len(rows)} records, not 5")
    return {name: statistics.median(each[_WARM_READS:]) for name, each in seconds.items()}


def _address(subject: Subject) -> str:
    return f"{subject.host}:{subject.port}"


def table(lines: int, trips: Mapping[str, Sequence[Trip]], reads: Mapping[str, float]) -> str:
    def row(title: str, figures: Sequence[float], form: str, aim: float | None = None) -> str:
        ratio = figures[0] / figures[1]
        verdict = "" if aim is None else f"≤ {aim:g}" + " **missed**" * (ratio > aim)
        return f"| {title} | {' | '.join(map(form.format, figures))} | {ratio:.2f} | {verdict} |"

    def medians(figure: str) -> list[float]:
        return [statistics.median(map(attrgetter(figure), trips[n])) for n in BROKERS]

    return "\n".join(
        [
            "| | wirebroker | Kafka | ratio | aim |\n|---|---|---|---|---|",
            row(f"{lines:,} lines, end to end", medians("wall_s"), "{:.1f} s", WHOLE_AIM),
            row("of which shipping", medians("ship.wall_s"), "{:.1f} s"),
            row("of which Spark, with its start", medians("stream.wall_s"), "{:.1f} s"),
            row("the broker's CPU time", medians("broker_cpu_s"), "{:.1f} s"),
            row("its share of all the CPU time", medians("broker_share"), "{:.1%}"),
            row(
                "a batch read of five records",
                [reads[n] for n in BROKERS],
                "{:.2f} s",
                SMALL_READ_AIM,
            ),
        ]
    )


def beside_first_release(trips: Sequence[Trip], first: Trip) -> str:
    cpu_s = statistics.median(each.cpu_s for each in trips)
    ratio = cpu_s / first.cpu_s
    return (
        f"All CPU time on wirebroker: {cpu_s:.0f} s, and {first.cpu_s:.0f} s with the first "
        f"release's pipeline: {ratio:.2f}, aim ≤ {CPU_AIM}{' **missed**' * (ratio > CPU_AIM)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.pipeline", description=__doc__)
    parser.add_argument("--lines", type=positive_number, default=10_000_000)
    parser.add_argument("--rounds", type=positive_number, default=1)
    options = parser.parse_args()
    ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    trips: dict[str, list[Trip]] = {name: [] for name in BROKERS}
    to_check = []
    with ExitStack() as running:
        top = Path(running.enter_context(tempfile.TemporaryDirectory()))
        weblogs("generate", log := top / "access.log", "--lines", options.lines)
        os.sync()  # Or the first trip would pay for writing the log out.
        subjects = [running.enter_context(alone(name, top / name)) for name in BROKERS]
        for number in range(options.rounds):
            for subject in subjects[:: -1 if number % 2 else 1]:
                topics = Topics(_address(subject), f"round-{number}")
                output = top / f"{subject.name}-{number}"
                trips[subject.name].append(done := trip(subject, topics, log, output))
                to_check.append((topics, output))
                print(f"{subject.name} took {done.wall_s:.0f} s", file=sys.stderr)
                os.sync()
        topics, output = Topics(_address(subjects[0]), "first"), top / "first"
        first = trip(subjects[0], topics, log, output, first_spark_examples())
        # Only now, so that its JVM is not beside the timed ones.
        spark = running.enter_context(local_session("bench", find_connector(connector_jars())))
        configure(spark).sparkContext.setLogLevel("ERROR")
        for topics, output in to_check:
            outcome = reconcile(spark, topics, str(output))
            if outcome.fault or outcome.lines != options.lines:
                raise SystemExit(f"{output.name}:\n{outcome}")
        print(table(options.lines, trips, small_reads(spark, subjects)))
        print(beside_first_release(trips[WIREBROKER], first))


if __name__ == "__main__":
    main()
