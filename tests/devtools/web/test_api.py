"""The helpers and faults over JSON, seen from real clients."""

import inspect
import json
import re
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from openapi_spec_validator import validate

from compat_tests.harness.toolchains import require, run
from compat_tests.harness.waiting import settled
from tests.devtools.web.site import Site
from wirebroker.devtools.control.operations import OPERATIONS
from wirebroker.testing import Cluster
from wirebroker.testing.faults import Faults

DAY_MS = 86_400_000


def values(records):
    return [record["value"] for record in records]


def test_the_description_is_valid_openapi(site):
    validate(site.description)
    assert site.description["security"] == []


def test_the_docs_list_each_operation_with_its_fields():
    page = (Path(__file__).parents[3] / "docs" / "use" / "http.md").read_text()
    rows = re.findall(r"^\| `(GET|POST|DELETE) (/\S+)` \|(.*?)\|", page, re.M)
    listed = [(method, f"/api{path}", re.findall(r"\w+", names)) for method, path, names in rows]
    assert listed == [(each.method, each.path, list(each.other_fields)) for each in OPERATIONS]


def test_a_fault_takes_the_fields_that_it_takes_in_python(site):
    body = site.description["paths"]["/api/faults"]["post"]["requestBody"]
    fields = body["content"]["application/json"]["schema"]["properties"]
    assert ["self", *fields] == list(inspect.signature(Faults.add).parameters)


def test_a_topic_is_created_described_and_deleted(site):
    name = site.topic(partitions=2, config={"retention.ms": 5000})
    assert [each["leader"] for each in site.get(f"topics/{name}")["partitions"]] == [1, 1]
    assert name in [topic["name"] for topic in site.get("topics")]
    setting = site.get(f"topics/{name}/config")["retention.ms"]
    assert setting == {"value": "5000", "is_default": False}
    assert site.attempt("POST", "topics", name=name).status == 409
    site.call("DELETE", f"topics/{name}")
    assert site.attempt("GET", f"topics/{name}").status == 404


def test_a_record_reaches_a_consumer_and_comes_back_unchanged(site):
    record = {
        "key": {"base64": "/wA="},
        "value": '{"n": 18446744073709551615, "é": "\u2028"}',
        "headers": [["twice", "a"], ["twice", None]],
        "timestamp": 2**62 + 1,
    }
    topic = site.topic([record])
    with site.consumer(topic) as consumer:
        consumer.subscribe([topic])
        message = consumer.poll(30)
    assert (message.key(), message.value()) == (b"\xff\0", record["value"].encode())
    assert message.headers() == [("twice", b"a"), ("twice", None)]
    place = {"topic": topic, "partition": 0, "offset": 0, "state": "committed"}
    assert site.get(f"topics/{topic}/records") == [record | place]


def test_a_topic_is_altered_and_truncated_and_a_group_is_reset(site):
    topic = site.topic([{"value": "a"}, {"value": "b"}, {"value": "c"}])
    altered = site.post(f"topics/{topic}/alter", config={"retention.ms": -1}, partitions=2)
    assert len(altered["partitions"]) == 2
    truncated = site.post(f"topics/{topic}/delete-records", partition=0, before="1")
    assert truncated["partitions"][0]["start_offset"] == 1
    resets = site.post("groups/reset-offsets", group=topic, topic=topic, to="earliest")
    assert [(each["before"], each["after"]) for each in resets] == [(None, 1), (None, 0)]
    assert [each["offset"] for each in site.get("groups/offsets", group=topic)] == [1, 0]
    assert site.get("groups/lag", group=topic) == {"lag": 2}
    assert len(site.get(f"topics/{topic}/records", since="1h")) == 2


def test_a_read_waits_for_its_count(site):
    path = f"topics/{site.topic([{'value': 'a'}])}/records"
    late = site.attempt("GET", path, count=2, timeout_s=0.01)
    assert late.status == 504
    assert "1 of 2 records" in late.json["message"]
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(site.get, path, count=2, timeout_s=30)
        site.post(path, records=[{"value": "b"}])
        assert values(waiting.result()) == ["a", "b"]


def test_transactions_show_as_open_and_their_records_by_fate(site):
    topic = site.topic()
    producer = site.transact(topic)
    (found,) = (each for each in site.get("transactions") if each["id"] == topic)
    assert found["partitions"] == [{"topic": topic, "partition": 0}]
    everything = site.get(f"topics/{topic}/records", committed=False)
    assert [record["state"] for record in everything] == ["committed", "aborted", "open"]
    page = site.post(f"topics/{topic}/search", committed=True)
    assert values(page["records"]) == ["kept"]

    producer.commit_transaction()
    site.get(f"topics/{topic}/records", count=2)
    since = site.post(f"topics/{topic}/search", committed=True, stop=page["ends"])
    assert values(since["records"]) == ["pending"]


def test_a_group_of_any_name_shows_its_lag_and_is_awaited(site):
    topic, group = site.topic([{"value": "x"}] * 3), "../a b/%2F?#\n"
    site.commit(group, topic, 1)
    assert site.get("groups", group=group)[0]["lag"] == 2
    assert site.attempt("POST", "groups/wait", group=group, timeout_s=0).status == 504
    site.commit(group, topic, 3)
    site.post("groups/wait", group=group)
    site.call("DELETE", "groups", group=group)
    assert site.attempt("GET", "groups", group=group).status == 404


def test_a_group_is_awaited_on_the_topics_named(site):
    first, second, behind = (site.topic([{"value": "x"}] * 3) for _ in range(3))
    for topic, offset in {first: 3, second: 3, behind: 1}.items():
        site.commit(first, topic, offset)
    site.post("groups/wait", group=first, topic=second)
    site.post("groups/wait", group=first, topics=[first, second])
    late = site.attempt("POST", "groups/wait", group=first, topics=[first, behind], timeout_s=0)
    assert late.status == 504
    assert late.json["message"].endswith(f": it is at 1 in {behind}-0, which ends at 3 (lag 2).")
    assert site.attempt("POST", "groups/wait", group=first, topics=[]).status == 400


def test_a_forced_rebalance_assigns_a_consumer_anew(site):
    topic, assignments = site.topic(), []
    with site.consumer(topic, heartbeat_interval_ms=20) as consumer:
        consumer.subscribe([topic], on_assign=lambda *_: assignments.append(1))

        def await_assignments(count):
            deadline = time.monotonic() + 30
            while len(assignments) < count:
                assert time.monotonic() < deadline
                consumer.poll(0.01)

        await_assignments(1)
        assert site.attempt("DELETE", "groups", group=topic).status == 409
        site.post("groups/rebalance", group=topic)
        await_assignments(2)


def test_a_fault_strikes_a_real_producer_and_counts_its_hits(site):
    topic, error = site.topic(), "NOT_ENOUGH_REPLICAS"
    fault = site.post("faults", api="Produce", error=error, times=2, topic=topic)
    producer = site.producer(client_id="struck")
    producer.list_topics(topic)
    producer.produce(topic, b"third time")
    assert producer.flush(30) == 0

    assert site.get(f"faults/{fault['id']}")["hits"] == 2
    failures = site.get("requests", errors_only=True, text=topic.upper())
    assert [(each["client_id"], each["errors"]) for each in failures] == [("struck", [error])] * 2
    assert site.get("requests", text=topic, limit=1)[0]["errors"] == []
    assert site.get("requests", fault=fault["id"]) == failures
    assert site.get("requests", text=f"{error} struck {topic}") == failures
    assert error in site.get("fault-choices")["errors"]
    site.call("DELETE", f"faults/{fault['id']}")
    assert site.attempt("GET", f"faults/{fault['id']}").status == 404


@pytest.mark.parametrize(
    ("narrowing", "warning"),
    [
        ({"topic": "Warned"}, "There is no topic 'Warned' yet. Did you mean 'warned'?"),
        ({"partition": 9999}, "No topic has a partition 9999."),
        ({"client_id": "unseen"}, "No recent request had the client id 'unseen'."),
        ({"group": "unseen"}, "No recent request had the group 'unseen'."),
        ({"topic": "warned", "partition": 0}, None),
    ],
)
def test_a_fault_has_a_warning_if_it_names_what_does_not_exist(site, narrowing, warning):
    site.attempt("POST", "topics", name="warned")
    fault = site.post("faults", api="OffsetCommit", delay_ms=1, **narrowing)
    site.call("DELETE", f"faults/{fault['id']}")
    assert fault["warnings"] == ([warning] if warning else [])


def test_progress_counts_no_marker_and_no_aborted_record_at_the_end(site):
    topic = site.topic()
    site.transact(topic).abort_transaction()
    settled(lambda: site.get(f"topics/{topic}")["partitions"][0]["end_offset"] == 6)
    site.post(f"topics/{topic}/alter", partitions=2)
    site.post(f"topics/{topic}/records", records=[{"value": "x", "partition": 1}] * 2)
    for offset in 0, 1:
        site.commit(f"{topic}-{offset}", topic, offset)
    groups = [each for each in site.get("groups/progress") if each["id"].startswith(topic)]
    assert [[each["lag"] for each in group["offsets"]] for group in groups] == [[6, 2], [0, 2]]
    assert [site.get("groups/lag", group=each["id"])["lag"] for each in groups] == [8, 2]


@pytest.mark.parametrize("protocol", ["--http1.1", "--http2-prior-knowledge"])
def test_a_snapshot_is_downloaded(site, tmp_path, protocol):
    written = [f"{n}" * 300_000 for n in range(3)]
    topic, path = site.topic([{"value": each} for each in written]), tmp_path / "saved"
    address = f"{site.url}api/snapshot?topics={topic}"
    run([require("curl"), "--fail", "--noproxy", "*", protocol, "--output", path, address])
    with Cluster(snapshot=path) as copy:
        assert [each.value.decode() for each in copy.read(topic)] == written
    assert site.attempt("GET", "snapshot", topics=f"{topic}, absent*").status == 404


def test_a_change_can_ask_to_be_dropped_if_its_client_has_gone(site):
    group = topic = site.topic([{"value": "kept"}])
    site.commit(group, topic, 0)
    for path, fields in (
        (f"topics/{topic}/records", {"records": [{"value": "dropped"}]}),
        ("groups/reset-offsets", {"group": group, "to": "latest"}),
        ("cluster/reset", {}),
    ):
        body = json.dumps(fields | {"cancel_on_disconnect": True})
        head = f"POST /api/{path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}"
        with socket.create_connection(("127.0.0.1", site.http_port)) as client:
            with site.frozen():
                client.sendall(f"{head}\r\n\r\n{body}".encode())
                client.shutdown(socket.SHUT_WR)
            assert client.recv(12) == b"HTTP/1.1 504"
    assert values(site.get(f"topics/{topic}/records")) == ["kept"]
    assert site.get("groups/lag", group=group) == {"lag": 1}


def test_a_topic_is_compacted_on_demand(site):
    records = [{"key": "k", "value": value} for value in "abc"]
    topic = site.topic(records, config={"cleanup.policy": "compact"})
    site.post(f"topics/{topic}/compact")
    assert values(site.get(f"topics/{topic}/records")) == ["c"]


@pytest.mark.slow
class TestThreeBrokers:
    @pytest.fixture(scope="class")
    @staticmethod
    def three(tmp_path_factory):
        with Site(tmp_path_factory.mktemp("three"), brokers=3) as started:
            yield started

    @pytest.fixture
    def site(self, three):
        yield three
        three.post("cluster/reset")

    def test_a_broker_leaves_the_isr_and_comes_back(self, site):
        topic = site.topic(replication_factor=3)
        for away, back, state in (
            ("stop", "start", "stopped"),
            ("cut-off", "reconnect", "cut off"),
        ):
            site.post(f"brokers/2/{away}")
            assert site.get("cluster")["brokers"][1]["state"] == state
            assert sorted(site.get(f"topics/{topic}")["partitions"][0]["isr"]) == [1, 3]
            metrics = site.request("GET", "/metrics").text
            assert "\nwirebroker_under_replicated_partitions 1.0\n" in metrics
            site.post(f"brokers/2/{back}")
            assert sorted(site.get(f"topics/{topic}")["partitions"][0]["isr"]) == [1, 2, 3]

    def test_a_leader_is_moved(self, site):
        topic = site.topic(replication_factor=3)
        heir = site.get(f"topics/{topic}")["partitions"][0]["leader"] % 3 + 1
        assert site.post(f"topics/{topic}/partitions/0/move-leader", to=heir) == {"leader": heir}
        assert site.get(f"topics/{topic}")["partitions"][0]["leader"] == heir

    def test_a_search_says_which_partitions_it_left_out(self, site):
        records = [{"value": str(index), "partition": index} for index in range(3)]
        topic = site.topic(records, partitions=3, replication_factor=1)
        site.post(f"brokers/{site.get(f'topics/{topic}')['partitions'][1]['leader']}/stop")
        page = site.post(f"topics/{topic}/search")
        assert (sorted(values(page["records"])), page["unavailable"]) == (["0", "2"], [1])

    def test_records_outlive_a_restart_but_not_their_retention(self, site):
        topic = site.topic([{"value": "old"}], config={"retention.ms": str(DAY_MS)})
        site.post(f"topics/{topic}/roll")
        assert len(list(site.log_dir.glob(f"*/{topic}-0/*.log"))) >= 2
        site.post("cluster/restart")
        assert values(site.get(f"topics/{topic}/records")) == ["old"]
        site.post("cluster/advance-clock", ms=2 * DAY_MS)
        assert site.get("cluster")["clock_shift_ms"] == 2 * DAY_MS
        assert site.get(f"topics/{topic}/records") == []

    def test_it_is_not_ready_without_a_broker_and_a_reset_mends_all(self, site):
        site.topic()
        site.post("faults", api="*", delay_ms=5)
        for broker in (1, 2, 3):
            assert site.request("GET", "/ready").status == 200
            site.post(f"brokers/{broker}/stop", hand_over=False)
        assert site.request("GET", "/ready").status == 503
        assert "\nwirebroker_scrape_complete 0.0\n" in site.request("GET", "/metrics").text
        site.post("cluster/reset")
        assert site.request("GET", "/ready").status == 200
        assert site.get("topics") == site.get("faults") == []
