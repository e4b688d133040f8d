"""An output that the first release has written is resumed."""

import sys

import pytest

from compat_tests.harness.releases import first_spark_examples
from compat_tests.harness.spark import connector_jars
from spark_examples.weblogs.reconcile import reconcile
from tests.pipeline import oracle
from tests.pipeline.jobs import Job, at
from tests.pipeline.test_stream import line_at, ship, stream

pytestmark = [pytest.mark.slow, pytest.mark.full, pytest.mark.timeout(1200)]

ONLY_READ_NOW = "shop.example " + line_at("00:00").strip()


def first_release(*arguments):
    directory = first_spark_examples()
    program = sys.executable, directory / "spark_examples/weblogs/__main__.py"
    Job(*arguments, program=program, PYTHONPATH=str(directory)).finish()


@pytest.mark.parametrize("behind", ["dead-letters", "events"])
def test_it_is_resumed_whichever_of_its_queries_was_behind(spark, topics, tmp_path, behind):
    log, output = tmp_path / "access.log", tmp_path / "out"
    lines = oracle.write_log(tmp_path / "all", 3000)
    lines.insert(1900, ONLY_READ_NOW)
    log.write_text("".join(line + "\n" for line in lines[:2000]))
    first_release("ship", log, *at(topics))
    options = "--output", output, "--jars", connector_jars(), "--lines-per-batch", 1100
    first_release("stream", "--once", *options, *at(topics))
    undone = [f"checkpoints/{behind}/commits"] + ["events/_spark_metadata"] * (behind == "events")
    for note in (each for directory in undone for each in (output / directory).glob("*1*")):
        note.unlink()
    log.write_text("".join(line + "\n" for line in lines))
    ship(topics, log)

    stream(spark, topics, output)

    outcome = reconcile(spark, topics, str(output))
    generated = sum(oracle.event_of(line) is not None for line in lines)
    assert (outcome.fault, outcome.lines, outcome.late_events) == (None, 3001, 0)
    assert outcome.events == generated + (behind == "events")
