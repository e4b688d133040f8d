"""The commands as their users run them."""

import gzip
import os
import socket
import sys
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from rich.console import Console

from compat_tests.harness.security import PLAIN_MODULE, jaas, plain_users, secured_broker
from compat_tests.harness.spark import connector_jars
from compat_tests.harness.toolchains import require
from compat_tests.harness.waiting import settled
from spark_examples.weblogs import report
from spark_examples.weblogs.__main__ import main
from spark_examples.weblogs.jvm import tuned
from spark_examples.weblogs.reconcile import Reconciliation
from spark_examples.weblogs.results import Window
from tests.pipeline.jobs import PATIENCE_S, Job, at
from tests.pipeline.oracle import event_of, write_log


@pytest.mark.slow
def test_one_command_takes_logs_to_a_chart_and_reconciles(tmp_path):
    lines = write_log(tmp_path / "access.log", 2000)
    dead = sum(event_of(line) is None for line in lines)
    where = "--output", tmp_path / "out", "--jars", connector_jars(), "--master", "local[1]"

    unfit = "--log-format", "$msec|$status|$request"

    printed = Job("run", tmp_path / "access.log", *where, *unfit).finish()

    assert dead
    assert printed.endswith(f"2,000 lines in = {2000 - dead:,} events + {dead} dead letters\n")
    assert f"{2000 - dead:,}    in windows" in printed
    assert "/api/cart" in printed
    assert "No line fits --log-format" in printed
    assert (tmp_path / "out/traffic.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.full
def test_made_up_traffic_goes_through_a_cluster_that_wants_a_login(pytestconfig, tmp_path):
    settings = {
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.users.plain.sasl.jaas.config": plain_users("ann"),
    }
    kind, listeners = pytestconfig.getoption("broker"), {"USERS": "SASL_PLAINTEXT"}
    broker, ports = secured_broker(kind, tmp_path / "broker", listeners, settings)
    client, connector = tmp_path / "client.properties", tmp_path / "connector.properties"
    plain = "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\n"
    login = jaas(PLAIN_MODULE, username="ann", password="ann-secret")
    connector.write_text(f"{plain}sasl.jaas.config={login}")
    where = "--bootstrap-servers", f"127.0.0.1:{ports['USERS']}", "--client-config", client
    spark = "--connector-config", connector, "--jars", connector_jars(), "--output", tmp_path
    with broker:
        client.write_text(f"{plain}sasl.username=ann\nsasl.password=wrong")
        (line,) = Job("topics", *where).finish(status=1).splitlines()
        assert "Invalid username or password" in line

        client.write_text(f"{plain}sasl.username=ann\nsasl.password=ann-secret")
        assert "Reconciled: 999 lines in" in Job("run", "--lines", 999, *where, *spark).finish()


@pytest.mark.slow
@pytest.mark.full
def test_a_stream_that_is_stopped_in_a_batch_says_so_in_one_line(topics, tmp_path):
    write_log(tmp_path / "access.log", 2000)
    Job("ship", tmp_path / "access.log", *at(topics)).finish()
    options = "--jars", connector_jars(), "--output", tmp_path, "--lines-per-batch", 10

    with Job("stream", *at(topics), *options) as stream:
        settled(lambda: any(tmp_path.glob("staging/*/lines")), patience_s=PATIENCE_S)
        printed = stream.interrupt()

    assert "\tat " not in printed
    assert printed.endswith("stopped; a batch that was not finished will be run again\n")


@pytest.mark.slow
@pytest.mark.full
@pytest.mark.timeout(900)
def test_the_commands_work_one_by_one_on_json_lines(topics, tmp_path):
    log, spark = tmp_path / "access.jsonl.gz", (*at(topics), "--jars", connector_jars())
    output = "--output", tmp_path / "out"
    Job("generate", log, "--lines", 500, "--format", "json").finish()
    Job("ship", log, *at(topics)).finish()

    with Job("stream", *spark, *output) as stream:
        settled(lambda: "at offset 501" in stream.output, patience_s=PATIENCE_S)
        assert "Traceback" not in stream.interrupt()
    Job("recount", *spark, *output, "--window", "1h").finish()

    shown = Job("report", *at(topics), "--chart", tmp_path / "chart.svg").finish()
    assert "3600 s windows" in shown
    assert "<svg" in (tmp_path / "chart.svg").read_text()
    backfill = "backfill", tmp_path / "again", "--offsets", "0:0-10", *spark
    assert f" 10  rows in {tmp_path}/again/events" in Job(*backfill).finish()
    assert "already exists" in Job(*backfill).finish(status=1).splitlines()[-1]


@pytest.mark.parametrize("command", [["ship", __file__], ["stream"], ["report"], ["run"]])
def test_an_unreachable_broker_is_reported_in_one_line(command, capsys):
    require("java")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{not_listening.getsockname()[1]}"
        assert main([*command, "--bootstrap-servers", address]) == 1

    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("start one, or give --bootstrap-servers")


def test_a_missing_java_or_log_is_reported_before_anything_starts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("JAVA_HOME", raising=False)

    assert [main(command) for command in (["run"], ["ship", "*.log"], ["ship", "."])] == [1] * 3

    java, pattern, directory = capsys.readouterr().err.splitlines()
    assert "install Java 17" in java
    assert "no regular file matches *.log" in pattern
    assert ". is a directory" in directory
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.full
def test_shipping_needs_no_spark_and_streaming_says_that_it_does(bootstrap):
    without = "import runpy, sys; sys.modules['pyspark'] = None; "
    without += "runpy.run_module('spark_examples.weblogs', run_name='__main__')"
    program = sys.executable, "-c", without

    Job("ship", __file__, "--bootstrap-servers", bootstrap, program=program).finish()
    assert "pip install pyspark" in Job("stream", program=program).finish(status=1)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("stream --window 0s", "such as 30s"),
        ("stream --time-zone Mars", "Europe/Paris"),
        ("stream --once --interval 1s", "not allowed with"),
        ("run --lines 5 access.log", "not allowed with"),
        ("ship a --name a,b", "as for a topic"),
        ("backfill out --since 2025-03-01", "with its zone"),
        ("backfill out --offsets 0:9-1", "PARTITION:FROM-TO"),
        ("backfill out --offsets 0:1-2 --offsets 0:3-4", "twice"),
        ("report --chart a.txt", ".png"),
        ("run --max-rejects 0.5", "such as 2.5%"),
        ("run --json-key code=status", "the fields are time, client"),
        ("run --log-format $status", "it has no time"),
    ],
)
def test_a_bad_option_is_refused_with_its_remedy(arguments, complaint, capsys):
    with pytest.raises(SystemExit):
        main(arguments.split())

    assert complaint in capsys.readouterr().err


def test_generate_writes_as_many_lines_as_asked_and_over_no_file(tmp_path, capsys):
    command = ["generate", str(tmp_path / "a.gz"), "--lines", "777", "--format", "json"]

    assert (main(command), main(command)) == (0, 1)
    assert gzip.decompress((tmp_path / "a.gz").read_bytes()).count(b"\n") == 777
    assert "File exists" in capsys.readouterr().err


def window(minute, path, requests, errors):
    start = datetime(2025, 3, 1, 12, minute, tzinfo=UTC)
    return Window(start, 60, path, requests, 0, errors, errors / requests, bytes=1000)


def test_the_table_sums_windows_and_shows_a_path_as_text():
    hostile, console = "/[red]\x1b[2J", Console(record=True, width=100)
    windows = [window(0, hostile, 30, 0), window(1, hostile, 10, 10), window(0, "/rare", 1, 0)]

    console.print(report.table(windows, top=1))

    shown = " ".join(console.export_text().split())
    assert r"/[red]\x1b[2J 40 0.0% 25.0% 2.0 kB - - all 2 41" in shown


def test_the_table_gives_percentiles_of_requests_and_not_of_windows():
    quick = [replace(window(n, "/pay", 4, 0), latencies='{"20.0": 4}') for n in range(4)]
    slow = replace(window(4, "/pay", 4, 0), latencies='{"9000.0": 4}')
    earlier, console = replace(window(5, "/old", 1, 0), p50_ms=1), Console(record=True, width=100)

    console.print(report.table([*quick, slow, earlier], top=2))

    shown = " ".join(console.export_text().split())
    assert "5.0 kB 20 9,000 /old 1 0.0% 0.0% 1.0 kB - -" in shown
    assert "run `recount`" in shown


def test_the_chart_shows_a_gap_as_no_traffic():
    windows = [window(0, "/", 30, 0), window(0, "/a", 10, 10), window(2, "/", 5, 5)]

    traffic, failures = report.chart(windows).axes

    assert list(traffic.patches[0].get_data().values) == [40, 0, 5]
    assert list(failures.patches[1].get_data().values[::2]) == [0.25, 1]


@pytest.mark.parametrize(
    ("counts", "verdict"),
    [
        ((10, 9, 9, 1, 7), "Reconciled: 10 lines in = 9 events + 1 dead letters"),
        ((11, 9, 9, 0, 9), "NOT RECONCILED: 1 lines have not come out"),
        ((9, 9, 9, 0, 9), "NOT RECONCILED: 1 more came out"),
        ((10, 9, 8, 0, 9), "NOT RECONCILED: 1 events are repeated"),
        ((10, 9, 9, 0, 10), "NOT RECONCILED: the windows count 1 events"),
    ],
)
def test_reconciliation_names_each_kind_of_difference(counts, verdict):
    assert verdict in str(Reconciliation(*counts, Counter({"blank line": 1})))


@pytest.mark.parametrize(("rejects", "is_failure"), [(1, False), (2, True)])
def test_blank_lines_and_comments_are_outside_the_share_of_rejects(rejects, is_failure):
    dead = Counter({"blank line": 50, "comment": 50, "bad time": rejects})
    assert Reconciliation(109 + rejects, 9, 9, 0, 9, dead).has_too_many_rejects == is_failure


def test_a_local_jvm_is_tuned_unless_the_user_has_configured_it(tmp_path, monkeypatch):
    local, remote = {"spark.master": "local[*]"}, {"spark.master": "spark://master:7077"}
    for name in [name for name in os.environ if "-XX:" in os.environ[name]]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPARK_CONF_DIR", str(tmp_path))
    assert "ParallelGC" in tuned(local)["spark.driver.defaultJavaOptions"]
    assert tuned(remote) == remote

    with monkeypatch.context() as patches:
        patches.setenv("JAVA_TOOL_OPTIONS", "-XX:+UseG1GC")
        assert tuned(local) == local
    (tmp_path / "spark-defaults.conf").touch()
    assert tuned(local) == local
