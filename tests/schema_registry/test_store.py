"""The state is the topic `_schemas`, so it lasts exactly as long as that does."""

import json
import re
import subprocess
import sys
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest
import trio

from tests.devtools.web.site import Site, request
from tests.schema_registry.api import Api, record
from wirebroker.client.client import Client
from wirebroker.client.credentials import credentials_of
from wirebroker.client.socket_transport import SocketTransport
from wirebroker.schema_registry.client.local_transport import registry_of
from wirebroker.schema_registry.models import Definition
from wirebroker.testing import Cluster, ClusterError

A, B = record("a"), record("b")


def test_a_reset_empties_it_and_a_snapshot_holds_it(cluster, api, tmp_path):
    api.register("s", A)
    cluster.snapshot(tmp_path / "file")
    cluster.reset()
    assert (api.get("/subjects"), api.register("other", B)) == ([], 1)
    with Cluster(snapshot=tmp_path / "file", schema_registry=True) as copy:
        loaded = Api(copy.schema_registry_url)
        assert loaded.register("other", B) == 2
        copy.reset()
        assert loaded.get("/subjects") == ["s"]


def test_an_id_is_not_given_again_after_deletion_and_compaction(tmp_path):
    with Cluster(data_dir=tmp_path, schema_registry=True) as cluster:
        api = Api(cluster.schema_registry_url)
        assert api.register("s", A) == 1
        api.call("DELETE", "/subjects/s")
        api.call("DELETE", "/subjects/s?permanent=true")
        cluster.compact("_schemas")
        assert not any(b'"id":1' in (each.value or b"") for each in cluster.read("_schemas"))
    with Cluster(data_dir=tmp_path, schema_registry=True) as cluster:
        assert Api(cluster.schema_registry_url).register("s", B) == 2


def test_ids_stay_distinct_under_concurrent_writers_and_a_change_of_leader():
    with Cluster(3, schema_registry=True) as cluster, ThreadPoolExecutor(4) as threads:
        api = Api(cluster.schema_registry_url)
        api.register("first", A)
        ids = threads.map(lambda n: api.register(f"s{n}", record(f"f{n}")), range(30))
        cluster.stop_broker(cluster.leader("_schemas"), hand_over=False)
        assert sorted(ids) == list(range(2, 32))


def with_second_writer(cluster, story, run_in_thread=trio.to_thread.run_sync):
    """Another process's registry, on the same topic."""

    async def run():
        async with SocketTransport(cluster.bootstrap_servers, credentials_of({}), 5) as transport:
            return await story(registry_of(Client(transport), run_in_thread))

    return trio.run(run)


@pytest.mark.parametrize("has_foreign_record", [False, True])
def test_a_writer_that_was_overtaken_decides_again(cluster, api, has_foreign_record):
    api.register("first", '"int"')
    interruptions = [lambda: api.register("rival", A)]

    async def decide_then_pause(work):
        decided = work()
        if interruptions and has_foreign_record:
            cluster.produce("_schemas", None, key={"keytype": "NOOP", "magic": 0})
        while interruptions:
            assert interruptions.pop()() == 2
        return decided

    def story(registry):
        return registry.register("slow", Definition("AVRO", B))

    assert with_second_writer(cluster, story, decide_then_pause).id == 3
    assert [each["id"] for each in api.get("/schemas")] == [1, 2, 3]


def test_an_idle_registry_learns_of_a_deletion_whose_tombstone_is_gone(cluster, api):
    async def story(idle):
        api.register("s", A)
        assert await idle.subjects() == ["s"]
        api.call("DELETE", "/subjects/s")
        api.call("DELETE", "/subjects/s?permanent=true")
        api.register("kept", B)
        cluster.compact("_schemas")
        cluster.advance_clock(timedelta(days=2))
        cluster.compact("_schemas")
        assert await idle.subjects() == ["kept"]

    with_second_writer(cluster, story)


def test_a_slow_query_holds_up_no_change(cluster, api):
    api.register("first", A)

    async def story(registry):
        async with trio.open_nursery() as tasks:
            tasks.start_soon(registry.subjects)
            await has_begun.wait()
            assert (await registry.register("second", Definition("AVRO", B))).id == 2
            may_end.set()

    async def hold_the_first(work):
        if not has_begun.is_set():
            has_begun.set()
            await may_end.wait()
            assert work() == ["first"]  # Its state has not changed under it.
        return work()

    has_begun, may_end = trio.Event(), trio.Event()
    with_second_writer(cluster, story, hold_the_first)


def test_an_auto_created_topic_is_made_compacted_and_foreign_keys_are_deleted(tmp_path):
    with Cluster(topics={"_schemas": 1}, data_dir=tmp_path, schema_registry=True) as cluster:
        key = {"keytype": "CONFIG", "subject": None, "magic": 0}
        cluster.produce("_schemas", {"compatibilityLevel": "NONE"}, key=key)
        cluster.produce("_schemas", '{"id": 1e999}', key={"keytype": "SCHEMA", "version": 1})
        api = Api(cluster.schema_registry_url)
        api.call("DELETE", "/config")
        api.register("s", A)
        for _ in range(2):
            cluster.compact("_schemas")
            cluster.advance_clock(timedelta(days=8))
    with Cluster(data_dir=tmp_path, schema_registry=True) as cluster:
        api = Api(cluster.schema_registry_url)
        assert (api.get("/subjects"), api.get("/config")["compatibilityLevel"]) == (
            ["s"],
            "BACKWARD",
        )


def test_it_answers_reads_while_the_brokers_are_down(cluster, api):
    api.register("s", A)
    cluster.stop_broker(1)
    assert api.get("/subjects") == ["s"]


def test_an_outage_does_not_bring_back_what_a_reset_removed(cluster, api):
    api.register("s", A)
    cluster.reset()
    cluster.stop_broker(1)
    with ThreadPoolExecutor() as threads:
        subjects = threads.submit(api.get, "/subjects")
        with suppress(TimeoutError):
            subjects.result(0.7)  # Long enough for it to answer from a cache.
        cluster.start_broker(1)
        assert subjects.result() == []


def test_records_in_confluents_format_are_loaded_and_others_are_skipped(cluster, api):
    def schema(subject, version, id):
        key = {"keytype": "SCHEMA", "subject": subject, "version": version, "magic": 1}
        return key, {"subject": subject, "version": version, "id": id, "schema": f"{A} "}

    for key, value in (
        ({"keytype": "NOOP", "magic": 0}, None),
        schema("kept", 1, 100),
        schema("gone", 1, 101),
        ("not JSON", "at all"),
        ({"keytype": "SCHEMA", "subject": "broken", "version": 1}, {}),
        ({"keytype": "DELETE_SUBJECT", "subject": "gone", "magic": 0}, {"version": 1}),
        ({"keytype": "CONFIG", "subject": None, "magic": 0}, {"compatibilityLevel": "FULL"}),
    ):
        cluster.produce("_schemas", value, key=key)
    assert (api.get("/subjects"), api.get("/config")) == (["kept"], {"compatibilityLevel": "FULL"})
    assert (api.register("kept", f"{A} "), api.register("new", B)) == (100, 102)


@pytest.mark.slow
def test_serve_keeps_a_registration_across_a_kill_and_asks_for_the_token(tmp_path, monkeypatch):
    monkeypatch.setenv("WIREBROKER_HTTP_TOKEN", "sesame")
    signed = {"Authorization": "Basic " + b64encode(b"anyone:sesame").decode()}
    site = Site(tmp_path, flags=["--registry-port", "0", "--ready-file", str(tmp_path / "ready")])

    def call(method, path, body=None, headers=signed):
        url = json.loads((tmp_path / "ready").read_text())["schema_registry_url"]
        return request(Api(url).port, method, path, body, headers).json

    with site:
        assert call("GET", "/subjects", headers={})["error_code"] == 401
        assert call("POST", "/subjects/s/versions", json.dumps({"schema": A}))["id"] == 1
        site.kill()
        site.start()
        assert call("GET", "/subjects/s/versions") == [1]


@pytest.mark.slow
def test_nothing_of_it_is_loaded_unless_it_is_asked_for():
    program = (
        "import sys\nfrom wirebroker.testing import Cluster\nwith Cluster(): print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert re.findall(r"schema_registry|starlette|avro|jsonschema", loaded) == []
    with Cluster() as cluster, pytest.raises(ClusterError, match="schema_registry=True"):
        _ = cluster.schema_registry_url
