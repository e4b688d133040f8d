"""Kafka's own benchmarks. On two cores their JVM is the limit, so the broker's CPU says more."""

import re

from benchmarks.subjects import Figures, Subject, at_full_speed
from benchmarks.wire import RECORDS_IN_16_KB, batch_of, produce_frame
from compat_tests.harness.toolchains import java_command, run

_RECORDS = 10_000 * RECORDS_IN_16_KB


def _tool(subject: Subject, name: str, topic: str, count: int, *options: str) -> tuple[str, float]:
    """What it printed, and the broker's CPU time for each record."""
    command = at_full_speed(java_command(f"org.apache.kafka.tools.{name}"))
    command += ["--bootstrap-server", f"{subject.host}:{subject.port}", "--topic", topic]
    start = subject.clock()
    printed = run([*command, "--num-records", str(count), *options]).stdout
    return printed, subject.cost_since(start).cpu_s / count


def producer_perf_test(subject: Subject, scale: int) -> Figures:
    with subject.topic() as (_, topic):
        options = "--record-size", "100", "--throughput", "-1"
        printed, cpu = _tool(subject, "ProducerPerformance", topic, _RECORDS * scale, *options)
    return {"cpu": cpu, "rate": float(re.findall(r"([\d.]+) records/sec", printed)[-1])}


def consumer_perf_test(subject: Subject, scale: int) -> Figures:
    with subject.topic() as (wire, topic):
        frame = produce_frame(topic, 0, batch_of(RECORDS_IN_16_KB))
        wire.pump([frame] * (_RECORDS * scale // RECORDS_IN_16_KB))
        subject.settle()
        printed, cpu = _tool(subject, "ConsumerPerformance", topic, _RECORDS * scale)
    return {"cpu": cpu, "rate": float(printed.splitlines()[-1].split(",")[-1])}


def e2e_latency(subject: Subject, scale: int) -> Figures:
    """It prints its percentiles in whole milliseconds, so only its mean is of use."""
    with subject.topic() as (_, topic):
        options = "--producer-acks", "all", "--record-size", "100"
        printed, _cpu = _tool(subject, "EndToEndLatency", topic, 3000 * scale, *options)
    return {"mean": float(re.findall(r"Avg latency: ([\d.]+)", printed)[0]) / 1000}
