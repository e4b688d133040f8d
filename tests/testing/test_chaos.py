"""`--kafka-chaos`, as another project's pytest runs it; and chaos for other languages."""

import json
import re

import pytest
import trio

from compat_tests.harness.waiting import settled
from tests.devtools.web.site import Site
from tests.support.commands import command
from tests.testing.clients import poll_until, producer_of, send, values_of
from tests.testing.test_plugin import run_pytest
from wirebroker.devtools.control import operations
from wirebroker.devtools.control.chaos.planner import Schedule, plan
from wirebroker.devtools.control.chaos.search import Outcome, search
from wirebroker.devtools.control.chaos.traffic import Stream, Traffic
from wirebroker.devtools.control.fault_spec import FaultSpec
from wirebroker.devtools.control.interceptor import Interceptor

APPLICATION = """
    import confluent_kafka, pytest

    def write(kafka, is_idempotent):
        producer = confluent_kafka.Producer({
            "bootstrap.servers": kafka.bootstrap_servers, "enable.idempotence": is_idempotent,
            "retry.backoff.ms": 10, "reconnect.backoff.ms": 10, "client.id": "shop",
        })
        for number in range(5):
            producer.produce("t", b"%d" % number)
            producer.flush()
        assert [int(each.value) for each in kafka.read("t")] == list(range(5))
"""


@pytest.mark.slow
def test_a_failure_is_shrunk_explained_and_reproduced(tmp_path):
    source = APPLICATION + "\n    def test_it(kafka):\n        pass\n        write(kafka, False)"
    output = run_pytest(tmp_path, source, "--kafka-chaos=20", "--show-capture=no", "-n", "1")
    assert "1 failed" in output
    assert "from 3 to 1, the faults failed it again in 4 of 4 repeats" in output
    assert "Produce request 3 was applied, and its reply was lost (client 'shop')." in output
    assert "stored-twice: A retry stored duplicates in t-0" in output
    assert "a retry can duplicate or reorder it" in output
    [call] = re.findall(r"kafka\.faults\.add\(.*\)", output)
    assert "1 failed" in run_pytest(tmp_path, source.replace("pass\n", call + "\n"))
    [flag] = set(re.findall(r"--kafka-chaos-seed=\d+", output))
    assert "failed under schedule 1" in run_pytest(tmp_path, source, flag)


@pytest.mark.slow
def test_fixtures_are_fresh_for_each_run_and_other_tests_run_once(tmp_path):
    source = (
        APPLICATION
        + """
    import pathlib, trio

    def note(text):
        with open("events", "a") as file:
            file.write(text)

    @pytest.fixture(scope="module")
    def wide():
        note("(")
        yield
        note(")")

    @pytest.fixture
    async def narrow(kafka):
        note("<")
        yield
        note(">")

    class TestOrders:
        @pytest.mark.trio
        @pytest.mark.timeout(60, method="thread")
        @pytest.mark.kafka(chaos=2)
        async def test_async(self, wide, narrow, kafka, tmp_path):
            assert not vars(self) and not list(tmp_path.iterdir())
            self.ran = (tmp_path / "file").touch()
            await trio.to_thread.run_sync(write, kafka, True)

    @pytest.mark.kafka(chaos=0)
    def test_exempt(wide, kafka):
        note("e")

    def test_unrelated():
        note("u")

    def test_idle(kafka):
        note("i")
    """
    )
    output = run_pytest(tmp_path, source, "--kafka-chaos=5")
    assert "4 passed" in output
    assert "test_async: passed 2 schedules." in output
    assert "test_idle: no client produced" in output
    assert (tmp_path / "events").read_text() == "(<><><>eui)"


@pytest.mark.slow
def test_findings_fail_a_test_unless_they_are_ignored(tmp_path):
    source = (
        APPLICATION
        + """
    def test_plain(kafka):
        write(kafka, False)

    @pytest.mark.kafka(ignore_findings=["no-idempotence"])
    def test_ignored(kafka):
        write(kafka, False)

    @pytest.mark.kafka(ignore_findings=["no-idempotent"])
    def test_misspelt(kafka):
        pass
    """
    )
    output = run_pytest(tmp_path, source, "--kafka-findings")
    assert "1 failed, 1 passed, 1 error" in output
    assert "no-idempotence: client 'shop'" in output
    assert "Did you mean no-idempotence?" in output


@pytest.mark.slow
def test_no_way_of_writing_a_test_hides_a_failure_or_turns_chaos_off_in_silence(tmp_path):
    source = (
        APPLICATION
        + """
    @pytest.mark.xfail(strict=True)
    def test_known(kafka):
        write(kafka, False)

    def test_reset(kafka, subtests):
        kafka.reset()
        kafka.faults.clear()
        with subtests.test():
            write(kafka, False)

    def test_late(request):
        request.getfixturevalue("kafka")

    @pytest.mark.kafka(data_dir="data")
    def test_kept(kafka):
        write(kafka, True)
    """
    )
    output = run_pytest(tmp_path, source, "--kafka-chaos=1")
    assert "2 passed, 1 xfailed" in output
    assert "test_known: failed under schedule 1" in output
    assert "test_reset: failed under schedule 1" in output
    assert "test_late: ran calmly only: chaos needs `kafka` as an argument" in output
    assert "test_kept: ran calmly only: data_dir" in output


@pytest.mark.slow
@pytest.mark.full
def test_auto_commit_with_a_sink_that_keeps_repeats_is_found(tmp_path):
    source = """
    import confluent_kafka, pytest

    @pytest.mark.parametrize("drops_repeats", [False, True])
    def test_it(kafka, drops_repeats):
        values, sink = [b"a", b"b", b"c"], []
        for value in values:
            kafka.produce("t", value)
        consumer = confluent_kafka.Consumer({
            "bootstrap.servers": kafka.bootstrap_servers, "group.id": "g",
            "auto.offset.reset": "earliest",
        })
        consumer.subscribe(["t"])
        while len(set(sink)) < 3:
            if (message := consumer.poll(0.1)) is not None and not message.error():
                sink.append(message.value())
        consumer.close()
        assert (list(dict.fromkeys(sink)) if drops_repeats else sink) == values
    """
    output = run_pytest(tmp_path, source, "--kafka-chaos=14")
    assert re.search(r"\[False\]: failed under schedule .* evicted while reading", output)
    assert "[True]: passed 14 schedules" in output


@pytest.mark.slow
def test_recovery_removes_a_member_that_could_not_leave_and_no_quiet_one(start, consumer_of):
    cluster = start(topics={"t": 1})
    faults = [FaultSpec("LeaveGroup", error="NOT_COORDINATOR")]
    cluster._call(operations.chaos.start_run, faults)
    quiet = consumer_of(cluster, group_id="quiet", heartbeat_interval_ms=20_000)
    gone = consumer_of(cluster, group_id="gone")
    for consumer in (quiet, gone):
        consumer.subscribe(["t"])
        poll_until(lambda _, consumer=consumer: consumer.assignment(), consumer)
    gone.close()
    poll_until(lambda _: len(cluster.chaos_status().events) == 2, quiet)
    assert "group 'gone' was removed" in cluster.chaos_status().events[1].description
    assert [each.group for each in cluster.group_history() if each.reason == "evicted"] == ["gone"]


def test_an_error_about_replicas_waits_for_a_producer_with_all_acks(start):
    cluster = start(topics={"t": 1})
    cluster._call(operations.chaos.start_run, [FaultSpec("Produce", error="NOT_ENOUGH_REPLICAS")])
    errors = [send(producer_of(cluster, acks=acks, retries=0), "t", b"a") for acks in (1, -1)]
    assert errors == [None, "NOT_ENOUGH_REPLICAS"]


def test_no_batch_overtakes_the_refused_first_batch_of_an_idempotent_producer(start):
    cluster, values = start(topics={"t": 1}), [b"%d" % number for number in range(5)]
    cluster._call(
        operations.chaos.start_run, [FaultSpec("Produce", error="NOT_ENOUGH_REPLICAS", times=1)]
    )
    producer = producer_of(cluster, enable_idempotence=True, batch_num_messages=1)
    for value in values:
        producer.produce("t", value)
    assert producer.flush(30) == 0
    assert values_of(cluster, "t") == values
    assert len(cluster.chaos_status().events) == 1


@pytest.mark.slow
def test_a_read_waits_for_the_markers_of_a_committed_transaction(start, monkeypatch):
    cluster = start(3, {"t": 3})
    cluster._call(operations.chaos.start_run, [])
    producer = producer_of(cluster, transactional_id="shop")
    producer.list_topics("t")
    producer.init_transactions()
    producer.begin_transaction()
    for partition in range(3):
        assert send(producer, "t", b"a", partition) is None
    serve = Interceptor.serve

    async def serve_markers_late(self, context, request, handler):
        await trio.sleep(0.2 if request.NAME == "WriteTxnMarkers" else 0)
        return await serve(self, context, request, handler)

    monkeypatch.setattr(Interceptor, "serve", serve_markers_late)  # Faults are only for clients.
    producer.commit_transaction()
    assert len(cluster.read("t")) == 3


@pytest.mark.slow
def test_aiokafka_keeps_its_coordinator_for_the_commit_that_it_makes_as_it_stops(tmp_path):
    source = """
        import aiokafka, asyncio, pytest

        async def read(servers):
            async with aiokafka.AIOKafkaConsumer(
                "t", bootstrap_servers=servers, group_id="g", auto_offset_reset="earliest"
            ) as consumer:
                return (await consumer.getone()).value

        @pytest.mark.timeout(20, method="thread")
        def test_it(kafka):
            kafka.produce("t", "a")
            assert asyncio.run(read(kafka.bootstrap_servers)) == b"a"
    """
    assert "test_it: passed 2 schedules." in run_pytest(tmp_path, source, "--kafka-chaos=2")


TRAFFIC = Traffic(
    [Stream("Produce", [0, 1, 2, 3, 4]), Stream("Fetch", [0]), Stream("OffsetCommit", [0, 1])], True
)


def test_every_kind_comes_before_any_is_repeated():
    schedules = [plan(TRAFFIC, seed, has_brokers=True) for seed in range(1, 300)]
    assert len({each.kind for each in schedules[:10]}) == 10
    assert [(each.api, each.after) for each in schedules[0].faults] == [
        *(("Produce", 2), ("OffsetCommit", 0), ("Fetch", 0), ("Produce", 0))
    ]
    errors = {each.error for s in schedules for each in s.faults if each.api == "Produce"}
    assert errors == {None, "NOT_LEADER_OR_FOLLOWER"}  # The rest need acks=all.
    assert schedules[-1] == plan(TRAFFIC, 299, has_brokers=True)
    assert not any("move" in plan(TRAFFIC, seed, has_brokers=False).kind for seed in range(1, 50))


def test_a_producer_that_commits_offsets_loses_replies_only_among_several_brokers():
    traffic = TRAFFIC._replace(streams=[*TRAFFIC.streams, Stream("TxnOffsetCommit", [0])])
    schedules = [plan(traffic, seed, has_brokers=has) for seed in range(1, 99) for has in (0, 1)]
    assert {s.needs_brokers for s in schedules if any(each.drop for each in s.faults)} == {True}
    assert not any(each.needs_brokers for each in schedules[::2])
    assert not plan(TRAFFIC, 1, has_brokers=True).needs_brokers
    assert not any(each.action == "rolling-restart" for s in schedules for each in s.faults)


def test_aiokafka_gets_no_restart_and_no_rebalance_beside_a_leader_move():
    def kinds(traffic):
        return {plan(traffic, seed, has_brokers=True).kind for seed in range(1, 999)}

    left_out = kinds(TRAFFIC) - kinds(TRAFFIC._replace(has_aiokafka_consumer=True))
    assert {"rolling restart", "leader move and evicted member"} <= left_out
    assert not {"leader move", "evicted member"} & left_out


def searched(has_failed):
    faults = [FaultSpec("Produce", delay_ms=1, after=n, times=3) for n in range(4)]
    schedules = [Schedule(1, "a", faults), Schedule(2, "b", faults[:1])]
    return search(
        schedules, lambda trial: Outcome(has_failed(trial.faults), trial.faults, object())
    )


def test_shrinking_keeps_the_faults_that_are_needed_together():
    failure = searched(lambda faults: {1, 3} <= {each.after for each in faults}).failure
    assert [(each.after, each.times) for each in failure.shrunk.faults] == [(1, 1), (3, 1)]


def test_a_failure_that_no_fault_preceded_is_not_counted_as_a_repeat():
    faults = [FaultSpec("Produce", delay_ms=1, times=1)]
    outcomes = iter([Outcome(True, faults, "first"), Outcome(False, [], "calm")])
    result = search([Schedule(1, "a", faults)], lambda _: next(outcomes, Outcome(True, [], "")))
    assert result.failure is None
    assert [schedule.seed for schedule, _ in result.unrepeated] == [1]


def test_a_failure_that_does_not_come_again_is_only_noted():
    results = iter([True])
    result = searched(lambda _: next(results, False))
    assert (result.schedules, result.failure) == (2, None)
    assert [schedule.seed for schedule, _ in result.unrepeated] == [1]
    assert searched(lambda _: True).failure.fails_calmly


@pytest.mark.slow
def test_a_soak_goes_on_until_it_is_stopped_and_loses_nothing(start):
    cluster = start(topics={"t": 1})
    producer, sent = producer_of(cluster, enable_idempotence=True), []
    cluster.start_chaos(seed=7, interval_ms=50)
    while len(cluster.chaos_status().events) < 3:
        sent.append(b"%d" % len(sent))
        assert send(producer, "t", sent[-1]) is None
    assert not cluster.stop_chaos().is_on
    assert values_of(cluster, "t") == sent


@pytest.mark.slow
def test_http_plans_from_a_calm_run_and_doctor_names_the_cause(tmp_path):
    with Site(tmp_path, flags=["--chaos", "5"]) as site:
        assert site.get("chaos")["seed"] == 5
        doctor = "doctor", "--url", site.url
        assert command(*doctor).succeeded() == "No findings.\n"
        site.post("chaos/schedule", faults=[])
        send(site.producer(), "t", b"a")
        site.post("cluster/reset")
        site.post("chaos/schedule", faults=site.get("chaos/schedule", seed=1)["faults"])
        send(site.producer(), "t", b"a")
        assert (
            "its reply was lost" in settled(lambda: site.get("chaos")["events"])[0]["description"]
        )
        said = command(*doctor, "--json", "--ignore", "no-idempotence")
        assert (said.status, [each["code"] for each in json.loads(said.out)]) == (
            1,
            ["stored-twice"],
        )
        assert site.get("groups/history") == site.get("transactions/history") == []
